/* The letters that passed a filter at one moment, kept as the offsets that they lie between. What
 * is written later, such as a failed replay, lies beyond. Under the catalog's rules: the calls
 * block, and run one at a time. */
#pragma once

#include "sidecar/deadletter/catalog.h"
#include "sidecar/deadletter/filter.h"

struct letter_span {
    int32_t partition;
    int64_t next_offset;
    int64_t last_offset;
};

/* It owns its filter. Set that and zero the rest. */
struct letter_selection {
    struct letter_filter filter;
    uint64_t total;
    uint64_t clearings; /* The catalog's, when the letters were selected. */
    struct letter_span *spans;
    size_t span_count;
    size_t span_capacity;
};

int letter_selection_make(struct letter_selection *selection, struct letter_catalog *catalog,
                          struct error *err);

/* Takes up to `limit` letters off the selection, in the topic's order, and appends their packed
 * summaries. It appends none once the selection is used up. ERROR_CONFLICT if the catalog has been
 * cleared meanwhile. */
int letter_selection_take(struct letter_selection *selection, struct letter_catalog *catalog,
                          size_t limit, struct buffer *summaries, struct error *err);

void letter_selection_free(struct letter_selection *selection);
