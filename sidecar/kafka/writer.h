/* The one way into Kafka: send a record, then hear "confirmed" or "refused for good".
 *
 * The writer owns order, resends and the producer's life. Outages, missing topics and denied ACLs
 * are waited out, each topic by itself. Records of one partition first appear in Kafka in the order
 * sent. Loop thread only; no callback runs from within a call to the writer. */
#pragma once

#include <uv.h>

#include "base/json.h"
#include "base/list.h"
#include "base/metrics.h"
#include "sidecar/kafka/client.h"
#include "sidecar/message/message.h"

struct kafka_writer;

enum kafka_outcome {
    KAFKA_CONFIRMED,
    KAFKA_TOO_LARGE, /* For the topic, even alone. */
    KAFKA_REFUSED,   /* For another reason that no resend can mend. */
    KAFKA_WITHDRAWN, /* See kafka_writer_withdraw. */
};

struct kafka_result {
    enum kafka_outcome outcome;
    int32_t partition; /* With `offset`, where a confirmed record is. */
    int64_t offset;
    const char *reason; /* Why it is not confirmed. Lasts only for the call. */
};

/* The sender fills `message` and `done`, and keeps the struct and the message's bytes unchanged
 * until `done` is called. A null id adds no `outrider-id`; a timestamp of 0 means now. */
struct kafka_send {
    struct message message;
    /* For a copy, how many partitions its own topic has. `message.partition` then holds only if
     * this topic has as many. Otherwise the key decides, if there is one. */
    int32_t partition_among;
    void (*done)(struct kafka_send *send, const struct kafka_result *result);

    struct {
        struct list link;
        struct writer_partition *partition;
        int64_t offset;
        uint8_t stamping;
        bool careful;   /* It travels, or last travelled, on the careful producer. */
        bool confirmed; /* But not yet reported, since an earlier record has no answer. */
        bool suspect;   /* It was in a batch that Kafka refused. */
        bool looked_up; /* A lookup of its topic began after it came. */
        bool in_flight;
        bool withdrawn;
    } own; /* The writer's. */
};

struct kafka_writer *kafka_writer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                      struct error *err);

/* Never refuses. A sender that has a backlog bounds its memory with a feed: see feed.h. */
void kafka_writer_send(struct kafka_writer *writer, struct kafka_send *send);

/* Ends the topic's waiting sends as withdrawn. Those in flight end as they may, but not resent. */
void kafka_writer_withdraw(struct kafka_writer *writer, struct bytes topic);

/* The same for one send, and more thorough: if it is in flight but not on the wire, it never will
 * be. That costs the producer, so other records in flight may reach Kafka twice. */
void kafka_writer_recall(struct kafka_writer *writer, struct kafka_send *send);

/* Why the topic's records are waiting, or NULL if nothing is known to be wrong. */
const char *kafka_writer_topic_trouble(const struct kafka_writer *writer, struct bytes topic);

/* Why no broker can be reached, or NULL if that is not known to be so. */
const char *kafka_writer_outage(const struct kafka_writer *writer);

json_t *kafka_writer_status(const struct kafka_writer *writer);
void kafka_writer_metrics(const struct kafka_writer *writer, struct metrics *out);
