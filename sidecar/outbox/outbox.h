/* The outbox relay: it moves the rows of an SQL table to Kafka, while this pod holds the database's
 * lock. Loop thread only; no callback runs from within the call that asked for it. */
#pragma once

#include "sidecar/kafka/writer.h"
#include "sidecar/message/limits.h"
#include "sidecar/message/park.h"
#include "sidecar/outbox/settings.h"

struct outbox_parts {
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    const struct message_limits *limits;
    struct park park;
};

struct outbox;

/* NULL if the settings name no database. The status and the metrics take that too. */
struct outbox *outbox_new(const struct outbox_settings *settings, const struct outbox_parts *parts);

/* Relays for a moment what was committed until now, and hands the lock over. */
void outbox_stop(struct outbox *outbox, uint64_t timeout_ms, done_fn *done, void *context);

json_t *outbox_status(const struct outbox *outbox);
void outbox_metrics(const struct outbox *outbox, struct metrics *out);

/* Connects, and tries the table without changing it or taking the lock. Blocks; any thread.
 * `*is_polled` is false if a trigger announces new rows. */
int outbox_check(const struct outbox_settings *settings, bool *is_polled, struct error *err);
