/* Questions to the cluster. It holds a connection and threads only while in use and shortly after.
 * Each call copies its arguments, and ends within about the admin's timeout. Errors name the cause
 * and the remedy: ERROR_REFUSED for a denied ACL or a broker's refusal, ERROR_UNAVAILABLE if Kafka
 * cannot be reached or logged in to. Loop thread only. No callback runs
 * from within a call; its result is NULL after an error, and lasts only for the callback. */
#pragma once

#include <uv.h>

#include "base/bytes.h"
#include "sidecar/kafka/client.h"

struct kafka_admin;

struct kafka_admin *kafka_admin_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                    uint64_t timeout_ms);

struct kafka_cluster {
    size_t brokers;
    uint64_t id;        /* A hash of the cluster's id, from 1 to INT64_MAX. */
    uint64_t addresses; /* A hash of where its brokers listen. */
};

/* Connects and logs in. A refused login or a failed TLS handshake ends it early. */
typedef void kafka_cluster_fn(void *context, const struct kafka_cluster *cluster,
                              const struct error *err);
void kafka_admin_reach(struct kafka_admin *admin, kafka_cluster_fn *done, void *context);

struct kafka_topic {
    int32_t partitions;
    /* False without the DescribeConfigs ACL; the fields below then mean nothing. */
    bool config_known;
    bool compacts;        /* cleanup.policy has "compact". */
    bool deletes;         /* cleanup.policy has "delete", so the two limits apply. */
    int64_t retention_ms; /* -1 for no limit. */
    int64_t retention_bytes;
    int64_t max_message_bytes;
};

static inline bool kafka_topic_expires(const struct kafka_topic *topic)
{
    return topic->config_known && topic->deletes &&
           (topic->retention_ms >= 0 || topic->retention_bytes >= 0);
}

/* ERROR_NOT_FOUND if it does not exist. Asking never makes a real broker create it. */
typedef void kafka_topic_fn(void *context, const struct kafka_topic *topic,
                            const struct error *err);
void kafka_admin_describe_topic(struct kafka_admin *admin, const char *topic, kafka_topic_fn *done,
                                void *context);

/* With cleanup.policy=compact and the cluster's default replication. A topic that exists already
 * counts as success. */
void kafka_admin_create_compacted_topic(struct kafka_admin *admin, const char *topic,
                                        int32_t partitions, result_fn *done, void *context);

/* The ids of a group's members. There are none to be seen without Describe on the group. */
typedef void kafka_members_fn(void *context, struct texts members, const struct error *err);
void kafka_admin_list_members(struct kafka_admin *admin, const char *group, kafka_members_fn *done,
                              void *context);

struct kafka_commit {
    int64_t offset; /* -1 if the group has none. */
    struct bytes metadata;
};

/* Does not join the group. Needs Describe, which Read implies, on the group and the topic. */
typedef void kafka_commit_fn(void *context, const struct kafka_commit *commit,
                             const struct error *err);
void kafka_admin_read_commit(struct kafka_admin *admin, const char *group, const char *topic,
                             int32_t partition, kafka_commit_fn *done, void *context);
