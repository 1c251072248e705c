/* What the writer's files share. Private to them.
 *
 *   writer.c            the producers, and whether Kafka can be reached
 *   writer_topic.c      a topic's lookups and troubles, and the choice of partition
 *   writer_partition.c  order, resends and blame
 *   feed.c              memory budgets */
#pragma once

#include "base/hash.h"
#include "base/timer.h"
#include "sidecar/kafka/producer.h"

struct kafka_writer {
    uv_loop_t *loop;
    const struct kafka_settings *settings;
    char *log_prefix;
    struct writer_topic *topics;

    struct producer *producers[PRODUCER_KINDS]; /* Each made when it is needed. */
    struct list lookup_queue;                   /* Of topics. */
    struct list recheck_queue;                  /* Of those that failed, which come second. */
    uint64_t next_recheck_ms;
    size_t lookups;
    struct timer *lookup_timer;

    uint64_t deaths; /* Of producers, since Kafka last confirmed or refused a record. */
    uint64_t rebirth_ms;
    /* Topics that the fast producer died of. They come in crowds, as when an ACL is taken away, so
     * after each the others go carefully until Kafka has confirmed a record of theirs. */
    uint64_t denials;
    char *cause_of_death;
    bool probing;
    char *outage;

    size_t total_size; /* Held by all feeds. */
    size_t held_size;  /* By the feeds of topics that are not in trouble. */
    struct list starved_feeds;
    struct timer *feed_timer;
    size_t failing_size;       /* Held by feeds that can unload, for topics that fail. */
    struct list failing_feeds; /* That wait for their turn. */

    uint64_t confirmed_total;
    uint64_t refused_total;
    uint64_t rebuilds_total;
};

/* What to give a record as its time. Kafka refuses one that is far from its own clock. */
enum stamping {
    STAMP_ORIGINAL,
    STAMP_NOW,
    STAMP_NONE,
};

struct writer_topic {
    struct kafka_writer *writer;
    char *name;
    UT_hash_handle hh;
    struct timer *timer;
    struct kafka_feed *feed;

    struct list unrouted; /* Sends that wait to learn their partition. */
    struct writer_partition **partitions;
    size_t partitions_made;
    int32_t partition_count; /* 0 while unknown. */
    struct list stirred;     /* Partitions that may be able to send. */
    size_t unanswered;
    uint64_t progress_ms; /* When a send last ended, or came to an idle topic. */

    struct outlet *outlets[PRODUCER_KINDS];
    struct list lookup_link;
    enum producer_kind lookup_kind;
    bool looking_up; /* Queued or under way. */
    uint64_t looked_up_ms;

    char *trouble;
    uint64_t trouble_logged_ms;
    uint64_t failures;
    uint64_t retry_ms;
    bool on_probation; /* Kafka failed the topic as a whole, and has confirmed nothing since. */
    uint64_t denials_outlived;
    bool withdrawing;

    /* Learnt from refusals, and forgotten at `lessons_end_ms` in case the topic has changed. */
    size_t flight_size_max;
    enum stamping stamping;
    uint64_t lessons_end_ms;
};

/* writer.c */
void writer_queue_lookup(struct writer_topic *topic, enum producer_kind kind);
void writer_retire(struct kafka_writer *writer, enum producer_kind kind, uint64_t producer_id);
void writer_note_verdict(struct kafka_writer *writer, enum kafka_outcome outcome);

/* writer_topic.c */
struct writer_topic *topic_find(const struct kafka_writer *writer, struct bytes name);
struct writer_topic *topic_obtain(struct kafka_writer *writer, struct bytes name);
void topic_add(struct writer_topic *topic, struct kafka_send *send);
void topic_begin_lookup(struct writer_topic *topic);
void topic_end_lookup(struct writer_topic *topic, const struct lookup *lookup);
void topic_drop_outlet(struct writer_topic *topic, enum producer_kind kind);
void topic_fail(struct writer_topic *topic, const char *why);
void topic_finish(struct writer_topic *topic, struct kafka_send *send,
                  const struct kafka_result *result);
void topic_withdraw(struct writer_topic *topic);
void topic_finish_withdrawn(struct writer_topic *topic, struct list *sends);
void sends_mark_withdrawn(struct list *sends);

/* writer_partition.c */
struct writer_partition *partition_new(struct writer_topic *topic, int32_t number);
void partition_add(struct writer_partition *partition, struct kafka_send *send);
void partition_advance_stirred(struct writer_topic *topic);
void partition_on_report(struct kafka_send *send, rd_kafka_resp_err_t code, int64_t offset);
void partition_recall(const struct kafka_send *send);
void partition_withdraw(struct writer_partition *partition);
void partition_end_withdrawn(struct writer_partition *partition);

/* feed.c */
bool feed_awaits_topic(const struct kafka_feed *feed); /* Takes NULL too. */
void feed_on_topic_change(struct kafka_feed *feed);
void feed_wake_starved(void *context);
