/* Remembers what became of recent messages, within a budget of its own. Loop thread only. */
#pragma once

#include "base/buffer.h"
#include "sidecar/message/id.h"
#include "sidecar/publish/standing.h"
#include "store/table.h"

struct ledger;

struct ledger *ledger_open(struct store *store, uint64_t max_size);

/* The outcomes of one chunk of the journal, which cost one entry together. Add them in order. */
struct ledger_page {
    struct bytes topic;
    uint64_t first_serial;
    uint64_t origin; /* Of the ids that name their own serial. */
    size_t count;
    struct buffer outcomes;
};

void ledger_page_add(struct ledger_page *page, const struct standing *standing);
/* Frees the page. */
void ledger_write(struct ledger *ledger, struct store_batch *batch, struct ledger_page *page);

/* Where in the journal a message is or was. */
struct place {
    struct id id;
    uint64_t serial;
    bool aliased; /* The serial is not the one in the id. */
};

/* What a stored page says of the message at `place`. It points into the page. */
struct standing ledger_page_read(struct bytes page, struct place place);

/* Notes the serial of a message whose id was made before it had one. */
void ledger_write_alias(struct ledger *ledger, struct store_batch *batch, struct id id,
                        uint64_t serial);

/* `place` is NULL after an error. */
typedef void place_fn(void *context, const struct place *place, const struct error *err);
void ledger_find_place(struct ledger *ledger, struct id id, place_fn *done, void *context);

/* STATE_JOURNALED says that the message went to its topic's siding, which it may have left since.
 */
void ledger_find_outcome(struct ledger *ledger, struct place place, standing_fn *done,
                         void *context);
