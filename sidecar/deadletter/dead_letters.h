/* Dead letters: parks failed messages in the dead-letter topic, and lets people find, replay and
 * discard them. This header is what the rest of the sidecar needs. Loop thread only; no callback
 * runs from within the call that asked for it. */
#pragma once

#include "sidecar/kafka/writer.h"
#include "sidecar/message/park.h"

struct publisher;
struct subscriptions;

struct dead_letter_settings {
    const char *topic; /* NULL for the default. */
    uint64_t refresh_ms;
};

/* The settings under `dead_letters`. */
extern const struct setting_table dead_letter_setting_table;

/* The topic that the settings name, or the application's default. The caller frees it. */
char *dead_letter_topic_name(const struct dead_letter_settings *settings, const char *app);

struct dead_letter_parts {
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    struct kafka_writer *writer;
    const char *index_path; /* A folder for the index alone, inside the journal's. */
};

struct dead_letters;

/* Enough for parking, which is all that `outrider drain` needs. */
struct dead_letters *dead_letters_new(const struct dead_letter_settings *settings,
                                      const struct dead_letter_parts *parts);

struct park dead_letters_park(struct dead_letters *letters);

/* Starts to follow the topic, and opens replay. This is a second step because the publisher and
 * the subscriptions are made with the park. Every call below needs it, except stop. */
void dead_letters_start(struct dead_letters *letters, struct publisher *publisher,
                        struct subscriptions *subscriptions);

/* Ends bulk work, and calls `done` once Kafka has the tombstones of the replays that were acked, or
 * after `timeout_ms`. Call it after the subscriptions have quiesced. Parking stays open. */
void dead_letters_stop(struct dead_letters *letters, uint64_t timeout_ms, done_fn *done,
                       void *context);

/* `letter_id` is NULL if there is no such letter, or after an error. It lasts only for the call. */
typedef void dead_letter_found_fn(void *context, const char *letter_id, const struct error *err);

/* Whether `subscription` has a letter for the record at this position. Copies its arguments, and
 * answers within a few seconds: ERROR_UNAVAILABLE if the index cannot catch up by then. */
void dead_letters_find_at(struct dead_letters *letters, const char *subscription,
                          struct bytes topic, int32_t partition, int64_t offset,
                          dead_letter_found_fn *done, void *context);

/* The parts that the API works with. */
struct dead_letter_services {
    struct letter_indexer *indexer;
    struct letter_follower *follower;
    struct letter_desk *desk;
    struct letter_jobs *jobs;
};

struct dead_letter_services *dead_letters_services(struct dead_letters *letters);

json_t *dead_letters_status(const struct dead_letters *letters);
void dead_letters_metrics(const struct dead_letters *letters, struct metrics *out);
