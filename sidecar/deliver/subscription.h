/* One subscription at work: it joins the engine to the clock, the consumer group, a sink and the
 * dead letters. Loop thread only. */
#pragma once

#include "sidecar/deliver/membership.h"
#include "sidecar/deliver/parking.h"
#include "sidecar/deliver/pull.h"
#include "sidecar/deliver/subscriptions.h"

/* Others may read it. */
struct subscription {
    const struct subscription_settings *settings;
    char *group;
    struct engine engine;
    struct membership membership;
    struct parking parking;
    struct sink *sink;
    struct pull *pull;   /* NULL unless it is pulled. */
    uint64_t settled_us; /* 0 if nothing was settled in this loop turn. */
    struct timer *wake;

    bool paused;
    bool breaker_logged_open;
    bool quiescing;
    bool left_group;
    done_fn *quiesced; /* NULL once it has been called. */
    void *quiesced_context;

    uint64_t outcomes[OUTCOME_KIND_COUNT];
    struct histogram call_durations;
};

int subscription_start(struct subscription *subscription,
                       const struct subscription_settings *settings,
                       const struct subscriptions_parts *parts, struct error *err);

/* A pause starts no deliveries on this pod, which keeps its partitions. Resuming also closes the
 * breaker: that is how a person says that the application is well. */
void subscription_pause(struct subscription *subscription);
void subscription_resume(struct subscription *subscription);

/* As subscriptions_replay. */
int subscription_replay(struct subscription *subscription, const struct message *message,
                        int64_t offset, replay_done_fn *done, void *context, struct error *err);

/* `done` is called once. Calling this again can only bring the deadline nearer. */
void subscription_quiesce(struct subscription *subscription, uint64_t timeout_ms, done_fn *done,
                          void *context);
