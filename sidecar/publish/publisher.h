/* Publishing: accepts messages into the journal (submission.h), and relays them to Kafka. Loop
 * thread only; no callback runs from within a call to the publisher. */
#pragma once

#include "sidecar/kafka/writer.h"
#include "sidecar/message/id.h"
#include "sidecar/message/park.h"
#include "sidecar/message/publication.h"
#include "sidecar/publish/standing.h"
#include "store/store.h"

struct publisher_settings {
    uint64_t idempotency_window_ms;
    uint64_t tracking_size;
    uint64_t max_topics;
};

extern const struct setting_table publisher_setting_table;

struct publisher_parts {
    uv_loop_t *loop;
    const char *app;
    struct store *store;
    struct kafka_writer *writer;
    struct park park;
    bool ephemeral; /* The journal dies with the pod. */
};

struct publisher;

/* Starts to relay what the journal holds, once the loop runs. */
struct publisher *publisher_new(const struct publisher_settings *settings,
                                const struct publisher_parts *parts);

/* If so, only Kafka's word counts: every submission must wait for it. */
bool publisher_is_ephemeral(const struct publisher *publisher);

/* Adds a message to the caller's batch, so that it is stored with a decision or not at all. It is
 * never refused: ask publisher_admit before promising it. */
struct id publisher_add(struct publisher *publisher, struct store_batch *batch,
                        const struct publication_entry *entry);
int publisher_admit(struct publisher *publisher, struct bytes topic, size_t size,
                    struct error *err);

/* Publishes a copy of a dead letter's message under its old id. `done` gets NULL once Kafka has it,
 * ERROR_REFUSED if Kafka refuses it again, which parks nothing, and otherwise why it cannot go now.
 */
void publisher_republish(struct publisher *publisher, const struct message *message,
                         result_fn *done, void *context);

/* Turns what the journal now holds for `topic` into dead letters, and returns how many that is. */
uint64_t publisher_abandon(struct publisher *publisher, struct bytes topic);

void publisher_find(struct publisher *publisher, struct id id, standing_fn *done, void *context);

/* What the journal holds that Kafka does not have yet. */
struct publisher_backlog {
    uint64_t journaled;
    uint64_t scheduled;
};

struct publisher_backlog publisher_backlog(const struct publisher *publisher);

/* Calls `done` once no journaled message is left, or after `timeout_ms`. Publishing stays open. */
void publisher_drain(struct publisher *publisher, uint64_t timeout_ms, done_fn *done,
                     void *context);

json_t *publisher_status(const struct publisher *publisher);
void publisher_metrics(const struct publisher *publisher, struct metrics *out);
