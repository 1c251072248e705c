/* A member of a consumer group. It reads committed records only, and waits out outages, missing
 * topics, denied ACLs and fatal client errors by itself.
 *
 * A partition's life:  assigned, then records and advances, then either
 *   revoking   the user finishes, commits for the last time and calls kafka_partition_release; or
 *   lost       it is gone at once. This can also follow `revoking`, until the release.
 *
 * Loop thread only. No handler runs from within a call, and handlers may make any call. */
#pragma once

#include <uv.h>

#include "base/json.h"
#include "base/metrics.h"
#include "sidecar/kafka/client.h"
#include "sidecar/message/message.h"

enum {
    KAFKA_METADATA_SIZE_MAX = 4096
};

struct kafka_consumer;

/* One assignment of one partition. The consumer owns it; the user must not touch it after `lost`
 * returns or after releasing it. */
struct kafka_partition {
    const char *topic; /* One of the options' `topics`: the same pointer. */
    int32_t number;
    void *user; /* The user's own. */
};

struct kafka_consumer_handlers {
    /* Records will come from `offset` on, which is never negative. `metadata` was committed with
     * that offset, by anyone, and lasts only for the call. It is empty if there was no commit. */
    void (*assigned)(void *context, struct kafka_partition *partition, int64_t offset,
                     struct bytes metadata);

    /* Offsets rise, with gaps. The message lasts only for the call. Its id is null if the record
     * has no `outrider-id`, and its timestamp is -1 if it has none. */
    void (*record)(void *context, struct kafka_partition *partition, const struct message *message,
                   int64_t offset);

    /* No record below `next_offset` is still to come: the rest were transaction markers, aborted,
     * compacted away or deleted by retention. A commit may now reach it. */
    void (*advanced)(void *context, struct kafka_partition *partition, int64_t next_offset);

    /* No more records come. The whole group waits for the release, so bound that wait. */
    void (*revoking)(void *context, struct kafka_partition *partition);

    /* Another member may own it already, so nothing can be committed. A log that was truncated or
     * made anew also shows as lost and then assigned, since its offsets have a new meaning. */
    void (*lost)(void *context, struct kafka_partition *partition);
};

/* The struct is copied; what it points to must last. */
struct kafka_consumer_options {
    const char *name; /* The subscription, for logs and metrics. */
    const char *group;
    struct texts topics;
    /* For a group without any commit. The ends are committed before anything is assigned, and a
     * partition that appears later is read from its start. */
    bool start_at_latest;
    const struct kafka_consumer_handlers *handlers;
    void *context;
};

/* Joins in the background. Fails only for bad settings. */
struct kafka_consumer *kafka_consumer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                          const struct kafka_consumer_options *options,
                                          struct error *err);

/* Stops or restarts `record` and `advanced` for all partitions, with effect from the very next
 * record. Both cost next to nothing and may be repeated. The member stays in its group. */
void kafka_consumer_pause(struct kafka_consumer *consumer);
void kafka_consumer_resume(struct kafka_consumer *consumer);

/* The same for one partition, until its assignment ends. What was fetched ahead is fetched again,
 * so this suits the rare pause only. */
void kafka_partition_pause(struct kafka_partition *partition);
void kafka_partition_resume(struct kafka_partition *partition);

/* Asks for a commit, and copies `metadata`: printable ASCII, at most KAFKA_METADATA_SIZE_MAX.
 * The requests of one loop turn go out together, and one commit is in flight at a time. A newer
 * request replaces one that has not gone out; a failed one is repeated until it is replaced. */
void kafka_partition_commit(struct kafka_partition *partition, int64_t offset,
                            struct bytes metadata);

/* Ends a revocation, and may be called from `revoking`. The partition is handed over once its last
 * commit has landed, or has failed for some seconds. */
void kafka_partition_release(struct kafka_partition *partition);

/* The offset after the last record that can be read, as last heard, or -1. Never blocks. It stays
 * fresh to within a few seconds while paused too. */
int64_t kafka_partition_end(const struct kafka_partition *partition);

/* Revokes every partition and leaves the group for good. What is not released after `timeout_ms`
 * is lost, and `done` is called by then at the latest. Call it once. The consumer's status and
 * metrics can still be read afterwards. */
void kafka_consumer_leave(struct kafka_consumer *consumer, uint64_t timeout_ms, done_fn *done,
                          void *context);

/* {"state", "protocol", "rebalances", "missed_records", "error"}. The error says why records may
 * not be coming or commits not landing, and is null if nothing is known to be wrong. */
json_t *kafka_consumer_status(const struct kafka_consumer *consumer);
/* Rebalances, commits, failed commits and records missed, labelled with the subscription. */
void kafka_consumer_metrics(const struct kafka_consumer *consumer, struct metrics *out);
