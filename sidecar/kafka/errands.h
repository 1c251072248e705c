/* Blocking work with a Kafka client, done in turn on a worker. The client is made when needed and
 * dropped when idle. Private to this folder. Loop thread only. */
#pragma once

#include "base/list.h"
#include "sidecar/kafka/query.h"

struct kafka_errands;

/* The sender fills the first three fields, and keeps the struct until `done`. */
struct kafka_errand {
    /* On the worker. Returns -1 after filling the query's error. Not called if time is up. */
    int (*work)(struct kafka_errand *errand, struct kafka_query *query);
    /* On the loop, while the client still lives. `err` is NULL on success. */
    void (*done)(struct kafka_errand *errand, const struct error *err);
    /* Optional. The group that the client must be configured for; it does not join. */
    const char *group;

    struct list link;
    uint64_t sent_ms;
};

/* What the options point to must last. An errand has `timeout_ms` from when it was sent or, if that
 * is later, from Kafka's last answer. So a long line fails together in an outage, and only then. */
struct kafka_errands *kafka_errands_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                        const struct kafka_handle_options *options,
                                        uint64_t timeout_ms);

void kafka_errands_send(struct kafka_errands *errands, struct kafka_errand *errand);
