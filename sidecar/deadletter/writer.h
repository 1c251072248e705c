/* Writes letters and their tombstones to the dead-letter topic. Loop thread only; no callback runs
 * from within a call. */
#pragma once

#include "sidecar/deadletter/search.h"
#include "sidecar/kafka/writer.h"

struct letter_writer_parts {
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    struct kafka_writer *writer;
    const char *topic;
    done_fn *on_written; /* After each letter or tombstone that Kafka confirms. */
    void *context;
};

struct letter_writer;

struct letter_writer *letter_writer_new(const struct letter_writer_parts *parts);

/* See letter_topic_check. */
void letter_writer_check_topic(struct letter_writer *writer);

/* Takes `letter`, and calls `done` once Kafka has all of it, however long that takes. A letter that
 * replaces another names that one's partition, since the topic may have gained partitions. */
void letter_writer_put(struct letter_writer *writer, struct letter *letter, int32_t partition,
                       done_fn *done, void *context);

/* Writes a tombstone for the head and for every part. It waits out an outage. */
void letter_writer_erase(struct letter_writer *writer, const struct letter_entry *entry,
                         result_fn *done, void *context);

/* How many letters Kafka has yet to confirm. */
size_t letter_writer_backlog(const struct letter_writer *writer);

bool letter_writer_topic_expires(const struct letter_writer *writer);

/* Why letters cannot be written now, or NULL. */
const char *letter_writer_trouble(const struct letter_writer *writer);
