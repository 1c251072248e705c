/* Where a topic's refused messages wait until Kafka has their dead letters. It is a journal queue
 * of its own, so a dead-letter topic that cannot be written holds up no message behind them. Loop
 * thread only. */
#pragma once

#include "sidecar/message/park.h"
#include "sidecar/publish/watch.h"
#include "store/queue.h"

struct siding_parts {
    struct store *store;
    struct watches *watches;
    struct park park;
    done_fn *wake; /* Asks for a call of siding_advance in a later turn of the loop. */
    void *context;
};

struct siding;

/* `topic` must outlast it. */
struct siding *siding_open(const struct siding_parts *parts, struct bytes topic);
/* It must be empty. */
void siding_close(struct siding *siding);

/* The topic that a queue of the journal belongs to, be it a siding or not. */
struct bytes siding_topic_of(struct bytes queue_name);

/* As queue_admit: a topic's refused messages must leave room for other topics too. */
int siding_admit(struct siding *siding, size_t size, struct error *err);

/* Copies both, and returns a serial for siding_holds. */
uint64_t siding_add(struct siding *siding, struct store_batch *batch, const struct message *message,
                    const char *refusal);

/* Deletes the messages whose dead letters Kafka has, tells their watches, and parks more. */
void siding_advance(struct siding *siding);

bool siding_holds(const struct siding *siding, uint64_t serial);

/* Its `records` include those that are not synced yet, since they have left the topic's queue. */
struct queue_depth siding_depth(const struct siding *siding);

/* An array of the oldest messages, with their refusals. */
json_t *siding_status(const struct siding *siding);

/* Checksums make an unreadable record all but impossible. Still, this message keeps its bytes for a
 * person to see. */
struct message siding_unreadable(struct bytes topic, struct bytes record);

#define UNREADABLE_RECORD "its record in the journal cannot be read"
