#include "sidecar/kafka/query.h"

#include "base/clock.h"

void release_partition_list(partition_list **list)
{
    if (*list != NULL)
        rd_kafka_topic_partition_list_destroy(*list);
    *list = NULL;
}

struct bytes kafka_metadata_of(const rd_kafka_topic_partition_t *commit)
{
    return commit->metadata != NULL ? bytes_at(commit->metadata, commit->metadata_size) : BYTES("");
}

int kafka_query_time_left_ms(const struct kafka_query *query)
{
    uint64_t now_ms = clock_steady_ms();

    return query->deadline_ms > now_ms ? (int)(query->deadline_ms - now_ms) : 1;
}

static enum error_kind kind_of(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        return ERROR_NOT_FOUND;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return ERROR_REFUSED;
    default:
        return ERROR_UNAVAILABLE;
    }
}

int kafka_query_fail(struct kafka_query *query, rd_kafka_resp_err_t code,
                     struct kafka_subject subject)
{
    return error_set(&query->error, kind_of(code), "%s",
                     kafka_handle_explain(query->handle, code, subject).text);
}

/* librdkafka would wait out the whole timeout after a refused login, so this waits in steps. */
static const rd_kafka_metadata_t *ask_metadata(struct kafka_query *query, rd_kafka_topic_t *topic)
{
    rd_kafka_t *client = kafka_handle_client(query->handle);
    const rd_kafka_metadata_t *metadata = NULL;

    for (int wait_ms = KAFKA_FIRST_WAIT_MS;; wait_ms *= 2) {
        rd_kafka_resp_err_t code = rd_kafka_metadata(client, 0, topic, &metadata,
                                                     MIN(wait_ms, kafka_query_time_left_ms(query)));
        bool is_shut_out = kafka_handle_is_shut_out(query->handle);

        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
            kafka_handle_note_answer(query->handle);
            return metadata;
        }
        if (is_shut_out || !kafka_error_is_silence(code) || wait_ms > (int)MINUTE_MS ||
            clock_steady_ms() >= query->deadline_ms) {
            kafka_query_fail(query, code, (struct kafka_subject){0});
            return NULL;
        }
    }
}

const rd_kafka_metadata_t *kafka_query_metadata(struct kafka_query *query)
{
    return ask_metadata(query, NULL);
}

int kafka_query_brokers(struct kafka_query *query)
{
    const rd_kafka_metadata_t *metadata = ask_metadata(query, NULL);

    if (metadata == NULL)
        return -1;
    int count = metadata->broker_cnt;
    rd_kafka_metadata_destroy(metadata);
    return count;
}

int kafka_query_partitions(struct kafka_query *query, const char *topic, const char *operation)
{
    rd_kafka_topic_t *known = rd_kafka_topic_new(kafka_handle_client(query->handle), topic, NULL);
    const struct kafka_subject subject = {operation, topic};

    if (known == NULL)
        return kafka_query_fail(query, RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION, subject);
    const rd_kafka_metadata_t *metadata = ask_metadata(query, known);
    rd_kafka_topic_destroy(known);
    if (metadata == NULL)
        return -1;

    bool is_listed = metadata->topic_cnt == 1;
    rd_kafka_resp_err_t code =
        is_listed ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    int count = is_listed ? metadata->topics[0].partition_cnt : 0;

    rd_kafka_metadata_destroy(metadata);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ? count : kafka_query_fail(query, code, subject);
}

int kafka_query_check_partitions(struct kafka_query *query, const partition_list *partitions,
                                 struct kafka_subject subject)
{
    for (int i = 0; i < partitions->cnt; i++) {
        subject.topic = partitions->elems[i].topic;
        if (partitions->elems[i].err != RD_KAFKA_RESP_ERR_NO_ERROR)
            return kafka_query_fail(query, partitions->elems[i].err, subject);
    }
    return 0;
}

int kafka_query_edges(struct kafka_query *query, partition_list *partitions, int64_t edge)
{
    if (partitions->cnt == 0)
        return 0;
    /* In this request, the two logical offsets are the times that mean "first" and "end". */
    for (int i = 0; i < partitions->cnt; i++)
        partitions->elems[i].offset = edge;

    const struct kafka_subject subject = {"Read", partitions->elems[0].topic};
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(
        kafka_handle_client(query->handle), partitions, kafka_query_time_left_ms(query));

    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code, subject);
    if (kafka_query_check_partitions(query, partitions, subject) < 0)
        return -1;
    /* A partition without a leader is left out of the request, without an error. */
    for (int i = 0; i < partitions->cnt; i++)
        if (partitions->elems[i].offset < 0)
            return kafka_query_fail(query, RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, subject);
    return 0;
}
