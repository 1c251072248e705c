/* Pausing the consumer leaves records in librdkafka's queue, which stops fetching once that is
 * full. Only a single partition's pause uses librdkafka's own, which throws fetched records away.
 */
#include "base/log.h"
#include "base/memory.h"
#include "sidecar/kafka/member.h"
#include "sidecar/kafka/record.h"

enum {
    RECORDS_A_TURN = 1024,
    QUEUE_BACKOFF_VERSION = 0x02020000
};

static void report_missed(struct member_partition *partition, int64_t offset)
{
    struct kafka_consumer *consumer = partition->consumer;
    int64_t first = -1;
    int64_t end = -1;

    rd_kafka_get_watermark_offsets(consumer->client->kafka, partition->public.topic,
                                   partition->public.number, &first, &end);
    int64_t missed = MIN(first, offset) - partition->next_offset;

    if (missed <= 0 || partition->start_is_guessed)
        return;
    consumer->totals.missed_records += (uint64_t)missed;
    log_error("subscription %s: missed %jd records of %s partition %d, from offset %jd: Kafka "
              "deleted them before they were read. Raise the topic's retention",
              consumer->options.name, (intmax_t)missed, partition->public.topic,
              partition->public.number, (intmax_t)partition->next_offset);
}

void fetch_end_trouble(const struct member_partition *partition)
{
    struct kafka_consumer *consumer = partition->consumer;

    if (consumer->fetch.troubled != partition)
        return;
    consumer->fetch.troubled = NULL;
    member_set_trouble(consumer, TROUBLE_FETCH, NULL);
}

/* Takes note that fetching has come to `offset`. Returns the partition or its successor. */
static struct member_partition *arrive_at(struct member_partition *partition, int64_t offset)
{
    struct kafka_consumer *consumer = partition->consumer;

    fetch_end_trouble(partition);
    if (offset < partition->next_offset) {
        log_error("subscription %s: %s partition %d no longer reaches offset %jd, so it was "
                  "truncated or made anew. Reading on from offset %jd",
                  consumer->options.name, partition->public.topic, partition->public.number,
                  (intmax_t)partition->next_offset, (intmax_t)offset);
        return group_restart_partition(partition, offset);
    }
    if (offset > partition->next_offset)
        report_missed(partition, offset);
    partition->start_is_guessed = false;
    return partition;
}

static void on_record(struct member_partition *partition, const rd_kafka_message_t *record)
{
    struct kafka_consumer *consumer = partition->consumer;
    struct bytes topic = bytes_at(partition->topic->name, partition->topic->name_size);
    struct message message = kafka_record_view(record, topic, &consumer->fetch.headers);

    partition = arrive_at(partition, record->offset);
    partition->next_offset = record->offset + 1;
    turns_note(partition, record->key_len + record->len);
    consumer->options.handlers->record(consumer->options.context, &partition->public, &message,
                                       record->offset);
}

static void on_end(struct member_partition *partition, int64_t offset)
{
    const struct kafka_consumer_options *options = &partition->consumer->options;

    partition = arrive_at(partition, offset);
    if (offset == partition->next_offset)
        return;
    partition->next_offset = offset;
    options->handlers->advanced(options->context, &partition->public, offset);
}

static void on_failure(struct member_partition *partition, const rd_kafka_message_t *failure)
{
    struct kafka_consumer *consumer = partition->consumer;
    const struct kafka_subject subject = {"Read", partition->public.topic};
    struct kafka_words words =
        kafka_explain(consumer->settings, failure->err, rd_kafka_message_errstr(failure), subject);

    consumer->fetch.troubled = partition;
    member_set_trouble(consumer, TROUBLE_FETCH, words.text);
}

static void take(struct kafka_consumer *consumer, const rd_kafka_message_t *record)
{
    struct member_partition *partition =
        record->rkt != NULL
            ? group_find(consumer, rd_kafka_topic_name(record->rkt), record->partition)
            : NULL;

    haul_add(&consumer->fetch.taken, record->len);
    if (partition == NULL || partition->state != PARTITION_FLOWING || partition->pauses != 0)
        return;
    if (record->err == RD_KAFKA_RESP_ERR_NO_ERROR)
        on_record(partition, record);
    else if (record->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        on_end(partition, record->offset);
    else
        on_failure(partition, record);
}

/* Before 2.2, a fetcher that found the queue full sleeps for a second. The one call that wakes it
 * without discarding a fetch is the one that sets the credentials, here to what they are. */
static void wake_fetchers(const struct kafka_consumer *consumer)
{
    if (rd_kafka_version() >= QUEUE_BACKOFF_VERSION)
        return;
    const char *user = kafka_property(consumer->settings, "sasl.username");
    const char *password = kafka_property(consumer->settings, "sasl.password");

    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(
        consumer->client->kafka, user != NULL ? user : "", password != NULL ? password : ""));
}

static void on_emptied(struct kafka_consumer *consumer)
{
    if (haul_fills(consumer->fetch.taken, consumer->client, 1))
        wake_fetchers(consumer);
    consumer->fetch.taken = (struct haul){0};
}

void fetch_serve(void *context)
{
    struct kafka_consumer *consumer = context;

    for (int i = 0; i < RECORDS_A_TURN; i++) {
        if (consumer->fetch.paused || consumer->phase != MEMBER_ACTIVE)
            return;
        rd_kafka_message_t *record = rd_kafka_consume_queue(consumer->client->records, 0);

        if (record == NULL) {
            on_emptied(consumer);
            return;
        }
        take(consumer, record);
        rd_kafka_message_destroy(record);
    }
    timer_soon(consumer->fetch.more);
}

void kafka_consumer_pause(struct kafka_consumer *consumer)
{
    if (consumer->fetch.paused)
        return;
    consumer->fetch.paused = true;
    survey_ends_soon(consumer);
}

void kafka_consumer_resume(struct kafka_consumer *consumer)
{
    if (!consumer->fetch.paused)
        return;
    consumer->fetch.paused = false;
    timer_soon(consumer->fetch.more);
}

static partition_list *list_of(const struct member_partition *partition)
{
    partition_list *list = rd_kafka_topic_partition_list_new(1);

    rd_kafka_topic_partition_list_add(list, partition->public.topic, partition->public.number)
        ->offset = partition->next_offset;
    return list;
}

void fetch_set_pause(struct member_partition *partition, unsigned reasons, bool applies)
{
    struct kafka_consumer *consumer = partition->consumer;
    bool was_paused = partition->pauses != 0;

    partition->pauses = applies ? partition->pauses | reasons : partition->pauses & ~reasons;
    /* Resuming a partition that is not paused would rewind it. */
    if (was_paused == (partition->pauses != 0))
        return;
    CLEANUP(release_partition_list) partition_list *list = list_of(partition);

    if (was_paused) {
        consumer->fetch.paused_partitions--;
        rd_kafka_resume_partitions(consumer->client->kafka, list);
        /* Without a seek, the fetcher would sleep on for up to a second. */
        rd_kafka_error_destroy(rd_kafka_seek_partitions(consumer->client->kafka, list, 0));
        return;
    }
    consumer->fetch.paused_partitions++;
    /* What is thrown away may have filled the queue. */
    consumer->fetch.taken = consumer->client->queue_max;
    rd_kafka_pause_partitions(consumer->client->kafka, list);
    survey_ends_soon(consumer);
}

void kafka_partition_pause(struct kafka_partition *partition)
{
    fetch_set_pause(member_partition_of(partition), PAUSE_FOR_USER, true);
}

void kafka_partition_resume(struct kafka_partition *partition)
{
    fetch_set_pause(member_partition_of(partition), PAUSE_FOR_USER, false);
}

int64_t kafka_partition_end(const struct kafka_partition *partition)
{
    const struct member_partition *own = member_partition_of(partition);
    int64_t first = -1;
    int64_t end = -1;

    rd_kafka_get_watermark_offsets(own->consumer->client->kafka, partition->topic,
                                   partition->number, &first, &end);
    end = MAX(end, own->surveyed_end);
    return end < 0 ? -1 : MAX(end, own->next_offset);
}
