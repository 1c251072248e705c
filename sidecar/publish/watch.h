/* Requests that wait to hear what Kafka does with a message, by its id. Loop thread only. */
#pragma once

#include "base/hash.h"
#include "sidecar/message/id.h"
#include "sidecar/publish/standing.h"
#include "store/store.h"

struct watch {
    struct id_text id;
    /* Called once, after the watch is removed. STATE_UNKNOWN says that Kafka refused the message
     * and the journal has dropped it; an error, that it may not have. */
    void (*settled)(struct watch *watch, const struct standing *standing, const struct error *err);
    /* Set while nobody has been promised the message. A refusal then makes no dead letter: the
     * message is dropped, by a batch to which this may add. */
    void (*dropping)(struct watch *watch, struct store_batch *batch);

    bool active;
    UT_hash_handle hh;
};

struct watches {
    struct watch *by_id;
};

static inline bool watches_are_empty(const struct watches *watches)
{
    return watches->by_id == NULL;
}

void watches_add(struct watches *watches, struct watch *watch);
/* Harmless on a watch that has settled. */
void watches_remove(struct watches *watches, struct watch *watch);

/* The watch that allows the message to be dropped, or NULL. */
struct watch *watches_find_dropper(const struct watches *watches, struct bytes id);

void watches_settle(struct watches *watches, struct bytes id, const struct standing *standing,
                    const struct error *err);
