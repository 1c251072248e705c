/* One librdkafka producer, from its start until it is retired. Private to the writer. Loop thread
 * only; no callback runs from within a call. */
#pragma once

#include "sidecar/kafka/handle.h"
#include "sidecar/kafka/writer.h"

struct producer;

/* A topic that a producer has looked up, and so can send to without waiting. */
struct outlet;

enum producer_kind {
    /* Pipelines batches, and dies at its first failure rather than let a later one overtake. */
    PRODUCER_FAST,
    /* Survives failures. It keeps order only for one record a partition at a time. */
    PRODUCER_CAREFUL,
    PRODUCER_KINDS,
};

struct producer_events {
    /* Ends each send that outlet_send took, also after the producer is retired. */
    void (*reported)(struct kafka_send *send, rd_kafka_resp_err_t code, int64_t offset);
    /* Neither is called once the producer is retired. */
    void (*lost_brokers)(void *context);
    void (*died)(void *context, struct producer *producer, const char *why);
    void *context;
};

struct producer *producer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                              enum producer_kind kind, const struct producer_events *events,
                              struct error *err);

/* Differs for every producer that this process has had. */
uint64_t producer_id(const struct producer *producer);

/* The most bytes that it puts in one request for a partition. */
size_t producer_batch_size(const struct producer *producer);

/* Fails what is not on the wire yet, and after a short wait the rest. The producer frees itself
 * once its sends, lookups and outlets are gone. */
void producer_retire(struct producer *producer);

struct lookup {
    rd_kafka_resp_err_t code;
    const char *why; /* In words, if `code` is an error. */
    bool answered;   /* By a broker, so that any error is the topic's own. */
    int32_t partitions;
    struct outlet *outlet; /* For the receiver to close. NULL after an error, or if retired. */
};

typedef void lookup_fn(void *context, const struct lookup *lookup);

/* With a NULL topic it only finds out whether a broker answers. */
void producer_look_up(struct producer *producer, const char *topic, int timeout_ms, lookup_fn *done,
                      void *context);

/* A `timestamp_ms` of 0 means now, and -1 none. */
rd_kafka_resp_err_t outlet_send(struct outlet *outlet, struct kafka_send *send, int32_t partition,
                                int64_t timestamp_ms);
struct producer *outlet_producer(const struct outlet *outlet);
void outlet_close(struct outlet *outlet); /* Takes NULL too. */
