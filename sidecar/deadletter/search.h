/* Questions to the catalog, under its rules: they block, and run one at a time. Results start out
 * zeroed, and the caller frees them whatever the outcome. */
#pragma once

#include "sidecar/deadletter/catalog.h"
#include "sidecar/deadletter/filter.h"

struct letter_part_place {
    struct letter_part part;
    struct letter_place place;
};

/* All that the catalog knows of one letter. */
struct letter_entry {
    struct letter_summary summary;
    struct letter_place place;
    /* By count, then number. There are several series if it was ever cut in different ways. */
    struct letter_part_place *parts;
    size_t part_count;
    size_t part_capacity;
    struct buffer memory;
};

/* ERROR_NOT_FOUND if there is no such letter. */
int letter_search_id(struct letter_catalog *catalog, const struct letter_id *id,
                     struct letter_entry *out, struct error *err);
void letter_entry_free(struct letter_entry *entry);

/* Finds a letter whose id begins with letter_id_prefix(). Leaves `out` alone if there is none. */
int letter_search_prefix(struct letter_catalog *catalog, const struct letter_id *prefix,
                         struct letter_id *out, struct error *err);

/* A letter's place in the order of a list. It stays valid while letters come and go. */
struct letter_cursor {
    int64_t dead_at_ms;
    struct letter_place place;
};

#define LETTER_CURSOR_START ((struct letter_cursor){.dead_at_ms = INT64_MAX})

struct letter_page {
    uint64_t total;          /* That pass the filter, on all pages. */
    struct buffer summaries; /* Packed, newest first. */
    bool has_next;
    struct letter_cursor next;
};

int letter_search_page(struct letter_catalog *catalog, const struct letter_filter *filter,
                       struct letter_cursor after, size_t limit, struct letter_page *out,
                       struct error *err);

/* {"groups":[…],"total":N,"others":N}: the `limit` largest groups, and how many letters are not in
 * them. NULL after an error. */
json_t *letter_search_groups(struct letter_catalog *catalog, const struct letter_filter *filter,
                             size_t limit, struct error *err);
