#include "sidecar/kafka/run.h"

#include "base/memory.h"
#include "sidecar/kafka/record.h"

static const struct property fixed[] = {
    {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"},
    {"enable.partition.eof", "true"},
    {"auto.offset.reset", "earliest"},
    /* No second fetch while the first is being taken. The count leaves room for the markers that
     * librdkafka puts in the queue, which would otherwise stall the first for a second. */
    {"queued.max.messages.kbytes", "1"},
    {"queued.min.messages", "100"},
    {"fetch.wait.max.ms", "0"}, /* A waiting fetch holds up the connection's next request. */
    {0},
};

const struct kafka_handle_options kafka_run_client = {.role = KAFKA_ROLE_READER, .fixed = fixed};

/* Takes `record`, and says whether more are wanted. */
static bool take(struct kafka_run *run, rd_kafka_message_t *record)
{
    /* Asked for an offset past the end, the client starts over from the beginning. */
    run->exhausted = record->err != RD_KAFKA_RESP_ERR_NO_ERROR || record->offset < run->next_offset;
    if (run->exhausted || record->offset >= run->end_offset) {
        run->next_offset = MAX(run->next_offset, MIN(record->offset, run->end_offset));
        rd_kafka_message_destroy(record);
        return false;
    }
    run->records = memory_grow(run->records, &run->capacity, run->count + 1, sizeof *run->records);
    run->records[run->count++] = record;
    run->next_offset = record->offset + 1;
    return run->next_offset < run->end_offset;
}

static rd_kafka_resp_err_t take_all(struct kafka_run *run, rd_kafka_topic_t *topic, int wait_ms)
{
    for (size_t size = 0; size < MIB;) {
        rd_kafka_message_t *record =
            rd_kafka_consume(topic, run->partition, run->count == 0 ? wait_ms : 0);

        if (record == NULL)
            return run->count == 0 ? RD_KAFKA_RESP_ERR__TIMED_OUT : RD_KAFKA_RESP_ERR_NO_ERROR;
        rd_kafka_resp_err_t code = record->err;

        if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            rd_kafka_message_destroy(record);
            return code;
        }
        size += record->key_len + record->len;
        if (!take(run, record))
            break;
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Records left in the queue would count as a full one, and hold the next run up for a second. */
static void stop_reading(rd_kafka_topic_t *topic, int32_t partition)
{
    rd_kafka_consume_stop(topic, partition);
    for (rd_kafka_message_t *left; (left = rd_kafka_consume(topic, partition, 0)) != NULL;)
        rd_kafka_message_destroy(left);
}

int kafka_run_read(struct kafka_run *run, struct kafka_query *query)
{
    rd_kafka_topic_t *topic =
        rd_kafka_topic_new(kafka_handle_client(query->handle), run->topic, NULL);
    rd_kafka_resp_err_t code;

    run->exhausted = false;
    if (topic != NULL && rd_kafka_consume_start(topic, run->partition, run->next_offset) == 0) {
        code = take_all(run, topic, kafka_query_time_left_ms(query));
        stop_reading(topic, run->partition);
    } else {
        code = rd_kafka_last_error();
    }
    if (topic != NULL)
        rd_kafka_topic_destroy(topic);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code, (struct kafka_subject){"Read", run->topic});
    return 0;
}

void kafka_run_give(struct kafka_run *run, kafka_record_fn *record, void *context)
{
    CLEANUP(buffer_free) struct buffer headers = {0};

    for (size_t i = 0; i < run->count; i++) {
        struct message message = kafka_record_view(run->records[i], bytes_of(run->topic), &headers);

        if (record != NULL)
            record(context, &message, run->records[i]->offset);
        rd_kafka_message_destroy(run->records[i]);
    }
    free(run->records);
    run->records = NULL;
    run->count = run->capacity = 0;
}
