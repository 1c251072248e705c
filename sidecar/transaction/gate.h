/* Bounds the calls in flight and those that wait for a place, so that a participant that hangs
 * leaves room for the others: none may take more of either than stays free. It does no I/O. Any one
 * thread. */
#pragma once

#include "base/bytes.h"
#include "base/list.h"

struct gate {
    uint64_t calls_each; /* In flight to one participant. */
    uint64_t calls_max;
    uint64_t weight_max; /* Of all tickets together. */

    uint64_t calls;
    uint64_t weight;
    struct participant *participants;
    struct list in_line; /* The participants whose tickets wait. */
};

/* One call's place, first in line and then in flight. */
struct ticket {
    struct participant *participant;
    uint64_t weight; /* The memory that the call keeps in use. */
    struct list link;
    int64_t started_ms;
};

void gate_init(struct gate *gate, uint64_t calls_each, uint64_t weight_max);

/* Puts the ticket in line and returns 0, or says in how many milliseconds to come back. */
uint64_t gate_enter(struct gate *gate, struct bytes origin, struct ticket *ticket, int64_t now_ms);
/* A ticket whose call may start now, or NULL. */
struct ticket *gate_next(struct gate *gate, int64_t now_ms);
/* For a ticket in line or in flight. */
void gate_leave(struct gate *gate, struct ticket *ticket, int64_t now_ms);
