/* Wakes transactions that wait on disk, a few at a time, and tells the time. Loop thread only.
 *
 * An alarm is never taken back: one for an older revision is just ignored. None outlasts the
 * process either, since a start sets one for every open transaction. */
#pragma once

#include "sidecar/transaction/shelf.h"

#define ANY_REVISION UINT64_MAX

struct alarms;

struct alarm {
    struct bytes id;
    uint64_t revision;
    uint64_t weight;        /* About the memory that the transaction takes. */
    struct counted counted; /* Known in the first alarm after a start. */
};

struct alarms_user {
    /* Once every open transaction is counted and has an alarm; with an error each time that has to
     * wait for the journal. Nothing may be saved before. */
    result_fn *started;
    /* Answer it with alarms_heard, which lets more ring. */
    void (*ring)(void *context, const struct alarm *alarm);
    void *context;
};

struct alarms *alarms_new(uv_loop_t *loop, struct shelf *shelf, struct alarms_user user);

struct instant alarms_now(const struct alarms *alarms);

/* It rings at `due_ms`, or earlier if that is far off. */
void alarms_set(struct alarms *alarms, const struct alarm *alarm, int64_t due_ms);
void alarms_heard(struct alarms *alarms, uint64_t weight);
