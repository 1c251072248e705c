/* The relay keeps a journal queue for each topic, and moves its messages to Kafka in order. A
 * message leaves the journal only once Kafka has it or its dead letter. Loop thread only. */
#pragma once

#include "sidecar/publish/flight.h"

struct relay;

struct relay_parts {
    uv_loop_t *loop;
    struct store *store;
    struct kafka_writer *writer;
    struct ledger *ledger;
    struct watches *watches;
    struct park park;
    uint64_t max_topics;
};

struct relay *relay_new(const struct relay_parts *parts);

/* Whether `size` more bytes for `topic` may be stored: 0 or ERROR_UNAVAILABLE. */
int relay_admit(struct relay *relay, struct bytes topic, size_t size, struct error *err);

/* Adds a message to the journal, and says where. It gets an id unless it has one of Outrider's. */
struct place relay_append(struct relay *relay, struct store_batch *batch,
                          const struct message *message);

/* Turns what the journal now holds for `topic` into dead letters, and returns how many that is. */
uint64_t relay_abandon(struct relay *relay, struct bytes topic);

void relay_find(struct relay *relay, struct place place, standing_fn *done, void *context);

/* Of all topics together. */
struct queue_depth relay_depth(const struct relay *relay);

/* An array of the topics that have a backlog, with what holds each up. */
json_t *relay_status(const struct relay *relay);
