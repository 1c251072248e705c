#include "sidecar/transaction/gate.h"

#include <math.h>

#include "base/hash.h"

enum {
    PARTICIPANTS_AT_FULL_SPEED = 7,
    TURN_AWAY_MIN_MS = 100,
    TURN_AWAY_MAX_MS = 30000,
    CALLS_AVERAGED = 16,
};

struct participant {
    UT_hash_handle hh;
    uint64_t calls;
    uint64_t weight;
    struct list tickets; /* That wait. */
    struct list link;
    double call_ms;   /* A moving average. */
    int64_t moved_ms; /* When a call last started. */
    double booked_ms; /* When all that were turned away are expected to be through. */
    char origin[];
};

void gate_init(struct gate *gate, uint64_t calls_each, uint64_t weight_max)
{
    *gate = (struct gate){calls_each, (PARTICIPANTS_AT_FULL_SPEED + 1) * calls_each, weight_max};
    list_init(&gate->in_line);
}

static struct participant *add_participant(struct gate *gate, struct bytes origin, int64_t now_ms)
{
    struct participant *participant = memory_zeroed(1, sizeof(*participant) + origin.size);

    memcpy(participant->origin, origin.data, origin.size);
    participant->moved_ms = now_ms;
    list_init(&participant->tickets);
    list_init(&participant->link);
    HASH_ADD(hh, gate->participants, origin, origin.size, participant);
    return participant;
}

/* Spreads those that are turned away over the time that the participant will need for them. */
static uint64_t book(const struct gate *gate, struct participant *participant, int64_t now_ms)
{
    double now = (double)now_ms;
    double call_ms = fmax(participant->call_ms, now - (double)participant->moved_ms);

    participant->booked_ms = fmax(participant->booked_ms, now) + call_ms / (double)gate->calls_each;
    participant->booked_ms = fmin(participant->booked_ms, now + TURN_AWAY_MAX_MS);
    return (uint64_t)fmax(participant->booked_ms - now, TURN_AWAY_MIN_MS);
}

uint64_t gate_enter(struct gate *gate, struct bytes origin, struct ticket *ticket, int64_t now_ms)
{
    uint64_t room = gate->weight_max - MIN(gate->weight, gate->weight_max);
    struct participant *participant = NULL;

    HASH_FIND(hh, gate->participants, origin.data, origin.size, participant);
    if (participant == NULL && room == 0)
        return TURN_AWAY_MIN_MS;
    if (participant == NULL)
        participant = add_participant(gate, origin, now_ms);
    else if (participant->weight + 2 * ticket->weight > room)
        return book(gate, participant, now_ms);
    ticket->participant = participant;
    participant->weight += ticket->weight;
    gate->weight += ticket->weight;
    list_append(&participant->tickets, &ticket->link);
    if (list_is_empty(&participant->link))
        list_append(&gate->in_line, &participant->link);
    return 0;
}

struct ticket *gate_next(struct gate *gate, int64_t now_ms)
{
    LIST_EACH (link, &gate->in_line) {
        struct participant *participant = CONTAINER_OF(link, struct participant, link);

        if (participant->calls >= MIN(gate->calls_each, gate->calls_max - gate->calls))
            continue;
        struct ticket *ticket = LIST_FIRST(&participant->tickets, struct ticket, link);

        list_remove(&ticket->link);
        list_remove(link);
        if (!list_is_empty(&participant->tickets))
            list_append(&gate->in_line, link);
        participant->calls++;
        gate->calls++;
        ticket->started_ms = participant->moved_ms = now_ms;
        return ticket;
    }
    return NULL;
}

void gate_leave(struct gate *gate, struct ticket *ticket, int64_t now_ms)
{
    struct participant *participant = ticket->participant;

    if (list_is_empty(&ticket->link)) {
        participant->calls--;
        gate->calls--;
        participant->call_ms +=
            ((double)(now_ms - ticket->started_ms) - participant->call_ms) / CALLS_AVERAGED;
    }
    list_remove(&ticket->link);
    participant->weight -= ticket->weight;
    gate->weight -= ticket->weight;
    if (!list_is_empty(&participant->tickets))
        return;
    list_remove(&participant->link);
    if (participant->calls == 0) {
        HASH_DEL(gate->participants, participant);
        free(participant);
    }
}
