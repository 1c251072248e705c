/* A subscription's side of its consumer group: it feeds the engine with records, commits what the
 * engine has done, and hands partitions over. Loop thread only. */
#pragma once

#include "base/timer.h"
#include "sidecar/deliver/engine.h"
#include "sidecar/deliver/sink.h"
#include "sidecar/kafka/consumer.h"

struct owned_partition {
    struct list link;
    struct list leaving_link;
    struct kafka_partition *kafka;
    struct assignment assignment;
    bool held_back;
    uint64_t revoked_ms;
};

/* The owner fills the first three, and may read the rest. */
struct membership {
    struct engine *engine;
    struct sink *sink;
    struct timer *wake; /* Fired when the engine has news. */

    uv_loop_t *loop;
    struct kafka_consumer *consumer;
    struct list partitions;
    struct list leaving;
    struct timer *commit_timer;
    struct buffer id; /* Reused for each record that has none. */
    bool fetching;
    uint64_t filtered;
    uint64_t quit_by_ms; /* When a quiesce stops waiting for calls, or NEVER_MS. */
};

int membership_join(struct membership *membership, uv_loop_t *loop,
                    const struct kafka_settings *kafka, const char *group, struct error *err);

/* Follows the engine's latest changes. Returns when to call it again, or NEVER_MS. */
uint64_t membership_work(struct membership *membership, uint64_t now_ms);
