/* Questions to Kafka that block, so they belong on a worker. Private to this folder. */
#pragma once

#include "base/bytes.h"
#include "sidecar/kafka/handle.h"

/* A wait that must notice a refusal goes in steps, which double from this. */
enum {
    KAFKA_FIRST_WAIT_MS = 200
};

typedef rd_kafka_topic_partition_list_t partition_list;

/* For CLEANUP. Takes NULL too. */
void release_partition_list(partition_list **list);

/* Never null. */
struct bytes kafka_metadata_of(const rd_kafka_topic_partition_t *commit);

/* A series of questions with one deadline, on the steady clock. A failure fills `error`: with
 * ERROR_NOT_FOUND for a missing topic, ERROR_REFUSED for a denial, or else ERROR_UNAVAILABLE. */
struct kafka_query {
    struct kafka_handle *handle;
    uint64_t deadline_ms;
    struct error error;
};

int kafka_query_time_left_ms(const struct kafka_query *query);

/* Fills the error from `code`, and returns -1. */
int kafka_query_fail(struct kafka_query *query, rd_kafka_resp_err_t code,
                     struct kafka_subject subject);

/* Both return a count, or -1. They end early if the login or the TLS handshake is refused.
 * `operation` is the ACL to name if the topic is denied. */
int kafka_query_brokers(struct kafka_query *query);
int kafka_query_partitions(struct kafka_query *query, const char *topic, const char *operation);

/* Likewise, for an answer that lists the brokers. The caller destroys it. NULL after a failure. */
const rd_kafka_metadata_t *kafka_query_metadata(struct kafka_query *query);

/* Sets each partition's offset to its first or to its end, for an `edge` of
 * RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. An open transaction lies past the end. */
int kafka_query_edges(struct kafka_query *query, partition_list *partitions, int64_t edge);

/* Fails with the first error among the partitions, if there is one. */
int kafka_query_check_partitions(struct kafka_query *query, const partition_list *partitions,
                                 struct kafka_subject subject);
