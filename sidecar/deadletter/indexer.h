/* Reads the dead-letter topic into the catalog, and builds that again whenever it can no longer be
 * trusted. Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/deadletter/tasks.h"
#include "sidecar/kafka/reader.h"

struct letter_indexer_parts {
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    const char *topic;
    struct letter_tasks *tasks;
    done_fn *on_topic_missing;
    void *context;
};

struct letter_indexer;

struct letter_indexer *letter_indexer_new(const struct letter_indexer_parts *parts);

/* Once `done` gets no error, a task that is added sees all that Kafka confirmed before this call.
 * Errors are ERROR_UNAVAILABLE. One call at a time. Without `must_be_sure` it mostly saves a fetch,
 * and may for a minute overlook a topic that was made anew with the same length. */
void letter_indexer_catch_up(struct letter_indexer *indexer, bool must_be_sure, result_fn *done,
                             void *context);

/* Why the catching up has not ended yet. */
void letter_indexer_explain_delay(const struct letter_indexer *indexer, struct error *out);

/* For fetching whole records, over the same connection. */
struct kafka_reader *letter_indexer_reader(const struct letter_indexer *indexer);

json_t *letter_indexer_status(const struct letter_indexer *indexer);
