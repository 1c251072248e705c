/* librdkafka as the baselines set it up, for the argument `brokers`. Any error is fatal. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/bytes.h"

/* Idempotent, so with acks=all, and partitioning as Outrider does. */
rd_kafka_t *kafka_client_producer(char **arguments);

/* A member of `group`, which starts at the earliest record. */
rd_kafka_t *kafka_client_consumer(char **arguments);

/* Copies the key and the value. Waits while the producer's queue is full. */
void kafka_client_produce(rd_kafka_t *producer, rd_kafka_topic_t *topic, struct bytes key,
                          struct bytes value);

/* A handle that is ready to be produced to. */
rd_kafka_topic_t *kafka_client_topic(rd_kafka_t *producer, struct bytes name);

void kafka_client_check(rd_kafka_resp_err_t code, const char *what);
