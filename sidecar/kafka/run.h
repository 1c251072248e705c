/* The records that one fetch brings from one partition, read without a group. Private to this
 * folder. */
#pragma once

#include "sidecar/kafka/query.h"
#include "sidecar/kafka/reader.h"

/* For the client that reads runs. */
extern const struct kafka_handle_options kafka_run_client;

struct kafka_run {
    const char *topic;
    int32_t partition;
    int64_t next_offset; /* Reading moves it on. */
    int64_t end_offset;  /* Nothing from here on is wanted. */
    bool exhausted;      /* The partition has nothing from `next_offset` on. */

    rd_kafka_message_t **records;
    size_t count;
    size_t capacity;
};

/* Blocks. Unless it fails, it moves `next_offset` or sets `exhausted`. */
int kafka_run_read(struct kafka_run *run, struct kafka_query *query);

/* Hands the records to `record`, if there is one, and releases them. Call it after every read,
 * while the client lives. */
void kafka_run_give(struct kafka_run *run, kafka_record_fn *record, void *context);
