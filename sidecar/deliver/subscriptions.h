/* Consuming: all of an application's subscriptions. Loop thread only; no callback runs from within
 * the call that asked for it. */
#pragma once

#include <uv.h>

#include "base/json.h"
#include "base/metrics.h"
#include "sidecar/deliver/sink.h"
#include "sidecar/kafka/client.h"
#include "sidecar/message/park.h"

struct subscriptions;
struct subscription;

/* What the pointers point to must last as long as the process. */
struct subscriptions_parts {
    uv_loop_t *loop;
    const char *app;
    const struct kafka_settings *kafka;
    struct park park; /* Not called before the loop runs. */
    struct sink_maker mirrors;
};

/* `settings` holds `struct subscription_settings`, and may be empty. Consuming starts once the loop
 * runs, whether or not Kafka is up. */
struct subscriptions *subscriptions_new(struct groups settings,
                                        const struct subscriptions_parts *parts, struct error *err);

/* Fails with ERROR_NOT_FOUND, and names the subscriptions that there are. */
struct subscription *subscriptions_find(struct subscriptions *all, struct bytes name,
                                        struct error *err);

/* The name of this application's subscription that consumes as `group`, or NULL. */
const char *subscriptions_name_of_group(const struct subscriptions *all, struct bytes group);

/* Starts no more deliveries, lets those in flight finish, commits and leaves the groups, for good.
 * Calls `done` then, and after `timeout_ms` at the latest. It may be called again at any time, also
 * with a nearer deadline: it is both `quiesce` and the stop. */
void subscriptions_quiesce(struct subscriptions *all, uint64_t timeout_ms, done_fn *done,
                           void *context);

/* An array, with an object for each subscription. */
json_t *subscriptions_status(const struct subscriptions *all);
void subscriptions_metrics(const struct subscriptions *all, struct metrics *out);

enum replay_outcome {
    REPLAY_ACKED,
    REPLAY_FAILED,    /* Rejected, or out of attempts again. No dead letter was made. */
    REPLAY_CUT_SHORT, /* By a quiesce. */
};

/* `failure` is NULL unless it failed, has only this replay's attempts, and lasts for the call. */
typedef void replay_done_fn(void *context, enum replay_outcome outcome,
                            const struct failure *failure);

/* Copies `message` and delivers it, marked as a replay, to the subscription `name`: under its retry
 * policy, outside its order. `message->partition` and `offset` are the original position. `done` is
 * called once, unless this fails: ERROR_NOT_FOUND for an unknown name, ERROR_UNAVAILABLE after a
 * quiesce. The caller bounds how many replays wait; they do not count against `window`. */
int subscriptions_replay(struct subscriptions *all, const char *name, const struct message *message,
                         int64_t offset, replay_done_fn *done, void *context, struct error *err);
