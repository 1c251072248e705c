/* Which message is called next: the untried ones, the retries that are due, and the timers of those
 * that are not. It holds only the first message of each lane. No I/O. */
#pragma once

#include "sidecar/deliver/delivery.h"

struct agenda {
    struct heap untried; /* Oldest first, which keeps the acks above the commit few. */
    struct heap waiting;
    struct list due;
    bool retry_has_turn;   /* New and retried work take turns, so that neither starves the other. */
    uint64_t good_arrival; /* Of the last probe that succeeded. */
};

void agenda_init(struct agenda *agenda);
void agenda_free(struct agenda *agenda);

/* Both go by the delivery's state: untried, waiting or due. */
void agenda_add(struct agenda *agenda, struct delivery *delivery);
void agenda_remove(struct agenda *agenda, struct delivery *delivery);

/* These leave the delivery on the agenda, and return NULL if there is none. */
struct delivery *agenda_first_waiting(const struct agenda *agenda);
struct delivery *agenda_next(const struct agenda *agenda);
/* For probe number `probe`, from 0. A run of bad messages lies at the front, so it looks elsewhere:
 * where the last good one was, at the newest, and at random. */
struct delivery *agenda_next_probe(const struct agenda *agenda, uint64_t probe, uint64_t random);
