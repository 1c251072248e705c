#include "base/backoff.h"
#include "base/log.h"
#include "base/memory.h"
#include "sidecar/kafka/member.h"

enum {
    JOIN_POLL_MS = 10,
    SIZE_LESSON_MS = 300000, /* Brokers never say that their limit on metadata was raised. */
};

static const struct backoff retry_backoff = {.delay_ms = 50, .multiplier = 2, .max_delay_ms = 2000};

void kafka_partition_commit(struct kafka_partition *partition, int64_t offset,
                            struct bytes metadata)
{
    struct member_partition *own = member_partition_of(partition);

    INVARIANT(offset >= 0 && metadata.size <= KAFKA_METADATA_SIZE_MAX);
    own->commit_offset = offset;
    own->commit_metadata.size = 0;
    buffer_append(&own->commit_metadata, metadata);
    own->commit_wanted = true;
    if (!own->consumer->commit.backing_off)
        timer_soon(own->consumer->commit.send);
}

static void add_commit(partition_list *commits, struct member_partition *partition)
{
    rd_kafka_topic_partition_t *commit = rd_kafka_topic_partition_list_add(
        commits, partition->public.topic, partition->public.number);
    struct bytes metadata = buffer_bytes(&partition->commit_metadata);

    commit->offset = partition->commit_offset;
    if (metadata.size > 0 && metadata.size <= partition->consumer->commit.metadata_size_max) {
        commit->metadata = bytes_to_text(metadata); /* The list frees it. */
        commit->metadata_size = metadata.size;
    }
    partition->commit_wanted = false;
    partition->commit_in_flight = true;
}

static void send_commits(void *context)
{
    struct kafka_consumer *consumer = context;

    consumer->commit.backing_off = false;
    if (consumer->commit.in_flight || consumer->join.in_flight || consumer->client == NULL)
        return;
    if (join_may_be_next(consumer)) {
        timer_start_by(consumer->commit.send, JOIN_POLL_MS);
        return;
    }
    CLEANUP(release_partition_list) partition_list *commits = rd_kafka_topic_partition_list_new(0);

    LIST_EACH (link, &consumer->partitions) {
        struct member_partition *partition = partition_at(link);

        if (partition->commit_wanted)
            add_commit(commits, partition);
    }
    if (commits->cnt == 0)
        return;
    consumer->commit.in_flight = true;
    if (rd_kafka_commit_queue(consumer->client->kafka, commits, consumer->client->events, NULL,
                              NULL) != RD_KAFKA_RESP_ERR_NO_ERROR)
        member_restart(consumer);
}

void commit_on_rebalance(struct kafka_consumer *consumer)
{
    consumer->join.in_flight = false;
    consumer->join.likely_until_ms = 0;
    if (!rd_kafka_assignment_lost(consumer->client->kafka))
        send_commits(consumer);
    else
        timer_soon(consumer->commit.send); /* By then, only for the partitions that are left. */
}

/* The group has gone on without this member, so repeating the commit cannot help. */
static bool is_fenced(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
           code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
           code == RD_KAFKA_RESP_ERR_FENCED_INSTANCE_ID;
}

static void shrink_metadata(struct kafka_consumer *consumer, size_t refused_size)
{
    if (refused_size == 0 || refused_size > consumer->commit.metadata_size_max)
        return;
    consumer->commit.metadata_size_max = refused_size / 2;
    timer_start(consumer->commit.lesson_end, SIZE_LESSON_MS);
    log_warning("subscription %s: Kafka refuses commit metadata of %zu bytes, so a handover may "
                "deliver acked messages again. Set offset.metadata.max.bytes to %d on the brokers",
                consumer->options.name, refused_size, KAFKA_METADATA_SIZE_MAX);
}

static void restore_metadata(void *context)
{
    struct kafka_consumer *consumer = context;

    /* A quiet partition might not commit again before its handover. */
    LIST_EACH (link, &consumer->partitions) {
        struct member_partition *partition = partition_at(link);

        if (partition->commit_metadata.size > consumer->commit.metadata_size_max &&
            partition->state != PARTITION_RELEASED)
            partition->commit_wanted = true;
    }
    consumer->commit.metadata_size_max = KAFKA_METADATA_SIZE_MAX;
    timer_soon(consumer->commit.send);
}

static void settle(struct member_partition *partition, const rd_kafka_topic_partition_t *result,
                   rd_kafka_resp_err_t code)
{
    struct kafka_consumer *consumer = partition->consumer;
    const struct kafka_subject subject = {"Read", partition->public.topic, consumer->options.group};
    struct error err;

    partition->commit_in_flight = false;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        return;
    partition->commit_wanted = partition->state != PARTITION_RELEASED || !is_fenced(code);
    if (code == RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE) {
        shrink_metadata(consumer, result->metadata_size);
    } else if (code != RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS) {
        error_set(&err, ERROR_UNAVAILABLE, "a commit failed: %s",
                  kafka_handle_explain(consumer->client->handle, code, subject).text);
        member_set_trouble(consumer, TROUBLE_COMMIT, err.message);
    }
}

void commit_on_result(struct kafka_consumer *consumer, rd_kafka_event_t *event)
{
    const partition_list *results = rd_kafka_event_topic_partition_list(event);
    rd_kafka_resp_err_t overall = rd_kafka_event_error(event);
    bool failed = false;

    consumer->commit.in_flight = false;
    for (int i = 0; results != NULL && i < results->cnt; i++) {
        const rd_kafka_topic_partition_t *result = &results->elems[i];
        struct member_partition *partition = group_find(consumer, result->topic, result->partition);
        rd_kafka_resp_err_t code =
            result->err != RD_KAFKA_RESP_ERR_NO_ERROR ? result->err : overall;

        failed = failed || code != RD_KAFKA_RESP_ERR_NO_ERROR;
        if (partition != NULL && partition->commit_in_flight)
            settle(partition, result, code);
    }
    if (failed) {
        consumer->totals.failed_commits++;
        consumer->commit.backing_off = true;
        timer_stop(consumer->commit.send);
        timer_start(consumer->commit.send,
                    backoff_delay_ms(&retry_backoff, ++consumer->commit.failures_in_a_row, 0));
    } else {
        consumer->totals.commits++;
        consumer->commit.failures_in_a_row = 0;
        member_set_trouble(consumer, TROUBLE_COMMIT, NULL);
        timer_soon(consumer->commit.send);
    }
}

void commit_init(struct kafka_consumer *consumer)
{
    consumer->commit.send = timer_new(consumer->loop, send_commits, consumer);
    consumer->commit.lesson_end = timer_new(consumer->loop, restore_metadata, consumer);
    consumer->commit.metadata_size_max = KAFKA_METADATA_SIZE_MAX;
}
