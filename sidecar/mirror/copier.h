/* A mirror's copiers, one for each topic. Each copies its deliveries to the far cluster, pipelined
 * and in order, within the writer's memory budget. Loop thread only. */
#pragma once

#include "sidecar/deliver/sink.h"
#include "sidecar/kafka/admin.h"
#include "sidecar/kafka/feed.h"
#include "sidecar/mirror/routing.h"

/* What a mirror's copiers share. The mirror fills the first five, and may read the rest. */
struct copiers {
    const struct leg *leg;
    struct kafka_admin *near;
    struct kafka_writer *writer;
    struct sink_owner owner;
    struct timer *wake; /* Fired when there may be room for more offers. */

    size_t full_count; /* Of topics that flow, and have more than they can send at once. */
    uint64_t copied;
    struct copier *by_topic;
    struct buffer headers;
};

/* The delivery is settled once the far cluster has confirmed its copy, or refused it for good. */
void copiers_add(struct copiers *all, struct delivery *delivery);

/* The copy is not sent, or not again. */
void copiers_withdraw(struct copiers *all, struct delivery *delivery);

/* Sends what can go, and counts the full topics anew. */
void copiers_advance(struct copiers *all);

/* Why some copies are waiting, or NULL if nothing is known to be wrong. */
const char *copiers_trouble(const struct copiers *all);
