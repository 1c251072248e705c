/* Keeps the catalog level with the dead-letter topic, builds it again whenever it can no longer be
 * trusted, and lets questions through only once it has caught up. Loop thread only; no callback
 * runs from within a call. */
#pragma once

#include "sidecar/deadletter/tasks.h"
#include "sidecar/kafka/reader.h"

struct letter_follower_parts {
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    const char *topic;
    const char *catalog_path;
    uint64_t refresh_ms;
    done_fn *on_topic_missing;
    void *context;
};

struct letter_follower;

struct letter_follower *letter_follower_new(const struct letter_follower_parts *parts);

/* Runs `question` on a catalog that has all that Kafka confirmed before this call. If that takes
 * more than a few seconds, the question ends with ERROR_UNAVAILABLE instead. */
void letter_follower_ask(struct letter_follower *follower, struct letter_task *question);

/* Says that the topic has changed, so that the total is soon right again. */
void letter_follower_nudge(struct letter_follower *follower);

/* For fetching whole records, over the same connection. */
struct kafka_reader *letter_follower_reader(const struct letter_follower *follower);

uint64_t letter_follower_total(const struct letter_follower *follower);

/* How often it has started over. Places from before then may mean other letters. */
uint64_t letter_follower_rebuilds(const struct letter_follower *follower);

json_t *letter_follower_status(const struct letter_follower *follower);
