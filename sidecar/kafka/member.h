/* What the parts of the consumer share. Private to them, and to the loop thread.
 *
 *   consumer.c         the client's life, and leaving
 *   consumer_group.c   rebalances: partitions come and go
 *   consumer_start.c   where new partitions start, found on a worker
 *   consumer_fetch.c   records and flow control
 *   consumer_turns.c   sharing the fetches among partitions
 *   consumer_commit.c  commits
 *   consumer_join.c    keeping commits clear of joins
 *   consumer_survey.c  missing topics, and ends while paused, found on a worker
 *   consumer_status.c  troubles, status and metrics */
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "base/timer.h"
#include "sidecar/kafka/consumer.h"
#include "sidecar/kafka/query.h"
#include "sidecar/kafka/watch.h"

enum partition_state {
    PARTITION_FLOWING,
    PARTITION_REVOKING,
    PARTITION_RELEASED, /* Only its last commit is awaited. */
};

enum pause_reason {
    PAUSE_FOR_USER = 1,
    PAUSE_FOR_TURNS = 2,
};

/* An amount of records. */
struct haul {
    size_t count;
    size_t size;
};

struct member_partition {
    struct kafka_partition public;
    struct kafka_consumer *consumer;
    struct member_topic *topic;
    struct list link;
    enum partition_state state;
    uint64_t released_ms;

    int64_t next_offset;
    bool start_is_guessed; /* So a gap before the first record is no loss. */
    unsigned pauses;       /* A set of reasons. */
    bool had_turn;         /* In this round. */
    size_t taken_size;     /* In this turn. */
    int64_t surveyed_end;

    int64_t commit_offset;
    struct buffer commit_metadata;
    bool commit_wanted;
    bool commit_in_flight;
};

struct member_topic {
    const char *name;
    size_t name_size;
    struct member_partition **partitions; /* By number; NULL where not assigned. */
    size_t partition_capacity;
    bool was_missing; /* So all that it holds came after the subscription began. */
    bool is_unusable; /* Missing or denied at the last survey. */
};

/* One librdkafka client. It outlives its consumer's use of it while a worker holds it. */
struct member_client {
    uv_loop_t *loop;
    struct kafka_handle *handle;
    rd_kafka_t *kafka;
    int holders;
    /* Records have a queue of their own, so that they can wait while the group is served. */
    rd_kafka_queue_t *events;
    rd_kafka_queue_t *records;
    struct kafka_watch *events_watch;
    struct kafka_watch *records_watch;
    struct haul queue_max; /* Fetching stops while `records` holds that many, or that much. */
};

/* In the order in which they are shown. */
enum trouble {
    TROUBLE_CONNECTION,
    TROUBLE_GROUP,
    TROUBLE_TOPIC,
    TROUBLE_FETCH,
    TROUBLE_COMMIT,
    TROUBLE_COUNT
};

enum member_phase {
    MEMBER_ACTIVE,
    MEMBER_FINISHING, /* Its partitions are being revoked, in order to close. */
    MEMBER_CLOSING,   /* librdkafka is leaving the group. */
    MEMBER_CLOSED,    /* There is no client; unless it is leaving, another will be made. */
};

struct kafka_consumer {
    uv_loop_t *loop;
    const struct kafka_settings *settings;
    struct kafka_consumer_options options;
    struct member_topic *topics;
    struct list partitions;
    struct member_client *client;
    enum member_phase phase;
    struct timer *step;
    struct timer *deadline; /* Of the phase. */
    bool prefers_cooperative;
    char *troubles[TROUBLE_COUNT];

    struct {
        bool asked;
        uint64_t deadline_ms;
        done_fn *done;
        void *context;
    } leave;

    struct {
        partition_list *assigning; /* librdkafka waits for the answer to one of these two. */
        partition_list *revoking;
        struct start_search *search;
        unsigned failed_searches;
        struct timer *retry;
        bool joined;
        bool cooperative;
    } group;

    struct {
        bool paused;
        size_t paused_partitions;
        struct timer *more;
        struct buffer headers;
        struct member_topic *last_topic;
        const struct member_partition *troubled;
        struct haul taken; /* Since the queue was last empty. */
    } fetch;

    struct {
        struct timer *review;
        uint64_t began_ms;
        struct haul taken;          /* In this turn, */
        struct haul taken_recently; /* since the last review, */
        struct haul unchecked;      /* and since the last look at what is left. */
        bool some_rest;
    } turns;

    struct {
        struct timer *send;
        bool in_flight;
        bool backing_off;
        uint64_t failures_in_a_row;
        size_t metadata_size_max;
        struct timer *lesson_end; /* Runs while a refusal has lowered that. */
    } commit;

    struct {
        /* Both are also set by threads of librdkafka's. */
        atomic_bool in_flight;
        _Atomic uint64_t likely_until_ms;
        uint64_t held_since_ms;
    } join;

    struct {
        struct timer *due;
        bool running;
        bool topics_wanted;
    } survey;

    struct {
        uint64_t rebalances;
        uint64_t commits;
        uint64_t failed_commits;
        uint64_t missed_records;
    } totals;
};

static inline struct member_partition *member_partition_of(const struct kafka_partition *partition)
{
    return CONTAINER_OF(partition, struct member_partition, public);
}

static inline struct member_partition *partition_at(struct list *link)
{
    return CONTAINER_OF(link, struct member_partition, link);
}

static inline void haul_add(struct haul *haul, size_t size)
{
    haul->count++;
    haul->size += size;
}

/* Half the count is enough, since transaction markers fill the queue without being taken. */
static inline bool haul_fills(struct haul haul, const struct member_client *client, size_t queues)
{
    return haul.count >= queues * client->queue_max.count / 2 ||
           haul.size >= queues * client->queue_max.size;
}

/* consumer.c */
struct member_client *member_client_hold(struct member_client *client);
void member_client_release(struct member_client *client);
/* Hands everything over, leaves the group, and joins again with a new client. */
void member_restart(struct kafka_consumer *consumer);

/* consumer_group.c */
struct member_partition *group_find(struct kafka_consumer *consumer, const char *topic,
                                    int32_t number);
void group_init(struct kafka_consumer *consumer);
void group_on_rebalance(struct kafka_consumer *consumer, rd_kafka_event_t *event);
/* Takes `starts`, which is NULL after an error. */
void group_on_starts(struct kafka_consumer *consumer, partition_list *starts,
                     const struct error *err);
/* Lets go of released partitions, and ends a revocation that waited for them. */
void group_step(struct kafka_consumer *consumer);
void group_revoke_all(struct kafka_consumer *consumer);
void group_lose_all(struct kafka_consumer *consumer);
/* Answers the rebalance that librdkafka is waiting on, if any, with nothing kept. */
void group_abandon_rebalance(struct kafka_consumer *consumer);
/* Loses the partition, and returns its successor, which starts at `offset`. */
struct member_partition *group_restart_partition(struct member_partition *partition,
                                                 int64_t offset);

/* consumer_start.c. Calls group_on_starts, unless `group.search` has changed by then. A start that
 * is not known is RD_KAFKA_OFFSET_BEGINNING. */
struct start_search *start_search_begin(struct kafka_consumer *consumer,
                                        const partition_list *partitions);

/* consumer_fetch.c */
void fetch_serve(void *context);
void fetch_set_pause(struct member_partition *partition, unsigned reasons, bool applies);
/* Ends the trouble with fetching, if it is this partition's. */
void fetch_end_trouble(const struct member_partition *partition);

/* consumer_turns.c */
void turns_init(struct kafka_consumer *consumer);
void turns_note(struct member_partition *partition, size_t size);

/* consumer_commit.c */
void commit_init(struct kafka_consumer *consumer);
/* Sends what waited for the join. Call it before answering a rebalance, which may start another. */
void commit_on_rebalance(struct kafka_consumer *consumer);
void commit_on_result(struct kafka_consumer *consumer, rd_kafka_event_t *event);

/* consumer_join.c */
void join_watch(rd_kafka_conf_t *conf);
void join_expect(struct kafka_consumer *consumer); /* Any thread. */
bool join_may_be_next(struct kafka_consumer *consumer);

/* consumer_survey.c */
void survey_init(struct kafka_consumer *consumer);
void survey_topics_soon(struct kafka_consumer *consumer);
void survey_ends_soon(struct kafka_consumer *consumer);

/* consumer_status.c */
/* Logs what is new. NULL says that the trouble is over. */
void member_set_trouble(struct kafka_consumer *consumer, enum trouble kind, const char *words);
