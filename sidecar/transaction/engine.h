/* What the parts that run transactions share. Private to this folder.
 *
 * A transaction is resident in memory only while it is read or written, or a request or a call
 * needs it. Otherwise it is on the shelf, and if it is open, an alarm for its revision is set. The
 * stand-in for a damaged one is not stored, so it stays until it is resolved. */
#pragma once

#include "base/hash.h"
#include "base/timer.h"
#include "http/client.h"
#include "sidecar/transaction/alarms.h"
#include "sidecar/transaction/gate.h"
#include "sidecar/transaction/transactions.h"

struct transactions {
    const struct transaction_settings *settings;
    struct transactions_parts parts;
    struct allow_list *allow;
    struct shelf shelf;
    struct alarms *alarms;
    struct gate gate;
    struct http_client *client;
    struct timer *dispatcher;
    uint64_t random;

    struct resident *residents;
    uint64_t resident_size;
    uint64_t writes; /* Under way. */
    uint64_t published;
    bool started;
    bool stopped;

    struct {
        struct timer *timer;
        uint64_t deadline_ms;
        done_fn *done;
        void *context;
    } stop;

    uint64_t verdicts[VERDICT_COUNT];
    struct histogram call_time;
};

struct resident {
    UT_hash_handle hh;
    struct transactions *engine;
    struct transaction *transaction; /* NULL if there is none of this id. */
    struct shelved shelved;
    size_t size; /* Its part of `resident_size`. */
    bool busy;   /* It is being read or written, so nothing acts on it. */

    struct list requests; /* Not served yet. */
    struct list served;   /* Their answers wait for a sync, or for the end. */
    struct list attempts;

    int64_t alarm_ms;       /* An alarm for this revision rings by then. */
    uint64_t rung_revision; /* The newest of the alarms that rang while it was being read. */
    uint64_t rung_weight;
    struct counted counted;
    bool loaded;

    struct bytes id;
    char id_text[];
};

/* resident.c */

/* Finds it, or begins to read it. */
struct resident *resident_obtain(struct transactions *engine, struct bytes id);
/* Does all that can be done now. That may free it. */
void resident_settle(struct resident *resident);
void residents_start(void *context, const struct error *err);
void residents_ring(void *context, const struct alarm *alarm);

/* moves.c */

int move_make(struct resident *resident, struct transaction_request *request, struct instant now,
              struct error *err);
bool move_has_its_answer(const struct transaction *transaction,
                         const struct transaction_request *request);

/* attempts.c */

/* Puts the calls that are due in line, and returns when the transaction must next be looked at. */
int64_t attempts_begin(struct resident *resident, struct instant now);
/* Cancels those that the transaction no longer awaits. */
void attempts_prune(struct resident *resident);
void attempts_cancel(struct resident *resident);
/* Starts the calls that the gate lets through. */
void attempts_dispatch(void *context);
