/* What a person does with one dead letter: read, replay or discard it. Each looks the letter up
 * afresh, and fails with ERROR_NOT_FOUND if it is gone or with ERROR_UNAVAILABLE if that cannot be
 * told. Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/deadletter/follower.h"
#include "sidecar/deadletter/loader.h"
#include "sidecar/deadletter/writer.h"
#include "sidecar/deliver/subscriptions.h"
#include "sidecar/publish/publisher.h"

struct letter_desk_parts {
    uv_loop_t *loop;
    const char *app;
    struct letter_follower *follower;
    struct kafka_reader *reader; /* Of the dead-letter topic. */
    struct letter_writer *writer;
    struct publisher *publisher;
    struct subscriptions *subscriptions;
};

struct letter_desk;

struct letter_desk *letter_desk_new(const struct letter_desk_parts *parts);

void letter_desk_read(struct letter_desk *desk, const struct letter_id *id, letter_loaded_fn *done,
                      void *context);

/* Calls `done` once Kafka has the tombstones. A replay under way cannot bring the letter back. */
void letter_desk_discard(struct letter_desk *desk, const struct letter_id *id, result_fn *done,
                         void *context);

struct letter_replay_handlers {
    /* The message was handed over, or it was not: ERROR_CONFLICT if this pod cannot replay it. */
    result_fn *started;
    /* Optional, and only after a good start. It was acked and its letter is resolved, or else the
     * letter stays: ERROR_REFUSED says that the message failed again, and ERROR_UNAVAILABLE that
     * it could not be published just now. */
    result_fn *ended;
};

/* Fails at once, with no callback, if the letter is being replayed already. */
int letter_desk_replay(struct letter_desk *desk, const struct letter_id *id,
                       struct letter_replay_handlers handlers, void *context, struct error *err);

bool letter_desk_is_replaying(const struct letter_desk *desk, const struct letter_id *id);

/* Calls `done` once the outcomes of ended replays are in Kafka, or after `timeout_ms`. */
void letter_desk_stop(struct letter_desk *desk, uint64_t timeout_ms, done_fn *done, void *context);

struct letter_desk_counts {
    uint64_t replaying;
    uint64_t replayed;
    uint64_t failed_again;
    uint64_t discarded;
};

struct letter_desk_counts letter_desk_counts(const struct letter_desk *desk);
