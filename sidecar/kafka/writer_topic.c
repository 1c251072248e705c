#include "sidecar/kafka/writer_parts.h"

#include "base/backoff.h"
#include "base/log.h"
#include "base/random.h"

enum {
    TICK_MS = 5000,
    STALL_MS = 10000,
    REFRESH_MS = 30000, /* How soon added partitions are used. */
    LOG_REPEAT_MS = 60000,
    IDLE_MS = 60000,
    /* Brokers that create a topic on demand first answer that it is missing. */
    QUIET_FAILURES = 3,
};

static const struct backoff retry_backoff = {25, 2, 2000};

static uint64_t now_ms(const struct writer_topic *topic)
{
    return uv_now(topic->writer->loop);
}

static void set_trouble(struct writer_topic *topic, const char *why)
{
    if (why == NULL && topic->trouble_logged_ms != 0) {
        log_info("%stopic %s: Kafka takes its messages again", topic->writer->log_prefix,
                 topic->name);
        topic->trouble_logged_ms = 0;
    }
    text_replace(&topic->trouble, why);
    if (topic->feed != NULL)
        feed_on_topic_change(topic->feed);
}

static void log_trouble(struct writer_topic *topic)
{
    if (topic->trouble_logged_ms != 0 && now_ms(topic) - topic->trouble_logged_ms < LOG_REPEAT_MS)
        return;
    topic->trouble_logged_ms = now_ms(topic);
    log_warning("%stopic %s: its messages wait: %s", topic->writer->log_prefix, topic->name,
                topic->trouble);
}

void topic_fail(struct writer_topic *topic, const char *why)
{
    if (now_ms(topic) < topic->retry_ms)
        return; /* One more record of the same failed round. */
    topic->retry_ms =
        now_ms(topic) + backoff_delay_ms(&retry_backoff, ++topic->failures, random_seed());
    set_trouble(topic, why);
    if (topic->failures > QUIET_FAILURES)
        log_trouble(topic);
    /* A lookup is also what makes librdkafka forget the topic's error. */
    for (int kind = 0; kind < PRODUCER_KINDS; kind++)
        topic_drop_outlet(topic, kind);
}

static void recover(struct writer_topic *topic)
{
    topic->on_probation = false;
    topic->failures = 0;
    topic->retry_ms = 0;
    set_trouble(topic, NULL);
}

void topic_finish(struct writer_topic *topic, struct kafka_send *send,
                  const struct kafka_result *result)
{
    list_remove(&send->own.link);
    topic->unanswered--;
    topic->progress_ms = now_ms(topic);
    if (result->outcome != KAFKA_WITHDRAWN)
        writer_note_verdict(topic->writer, result->outcome);
    if (result->outcome == KAFKA_CONFIRMED)
        topic->denials_outlived = topic->writer->denials;
    if (result->outcome == KAFKA_CONFIRMED && (topic->trouble != NULL || topic->on_probation))
        recover(topic);
    send->done(send, result);
}

void topic_drop_outlet(struct writer_topic *topic, enum producer_kind kind)
{
    outlet_close(topic->outlets[kind]);
    topic->outlets[kind] = NULL;
    timer_soon(topic->timer);
}

void topic_begin_lookup(struct writer_topic *topic)
{
    LIST_EACH (link, &topic->unrouted)
        CONTAINER_OF(link, struct kafka_send, own.link)->own.looked_up = true;
}

void topic_end_lookup(struct writer_topic *topic, const struct lookup *lookup)
{
    topic->looking_up = false;
    topic->looked_up_ms = now_ms(topic);
    timer_soon(topic->timer);
    if (lookup->outlet == NULL) {
        /* Without a fresh count, no record may be refused for its partition. */
        LIST_EACH (link, &topic->unrouted)
            CONTAINER_OF(link, struct kafka_send, own.link)->own.looked_up = false;
        if (lookup->answered && lookup->code != RD_KAFKA_RESP_ERR_NO_ERROR) {
            topic->partition_count = 0;
            topic_fail(topic, lookup->why);
        } else if (topic->outlets[topic->lookup_kind] == NULL) {
            topic->retry_ms = now_ms(topic) + retry_backoff.delay_ms;
        }
        return;
    }
    outlet_close(topic->outlets[topic->lookup_kind]);
    topic->outlets[topic->lookup_kind] = lookup->outlet;
    topic->partition_count = lookup->partitions;
    /* Being found ends only the trouble of being missing. */
    if (topic->failures > 0 && !topic->on_probation)
        recover(topic);
    else if (topic->feed != NULL)
        feed_on_topic_change(topic->feed);
}

/* As the Java client does, with the id standing in for a missing key. */
static int32_t choose_partition(const struct kafka_send *send, int32_t count)
{
    const struct message *message = &send->message;
    struct bytes key = bytes_is_null(message->key) ? message->id : message->key;

    if (send->partition_among > 0 && bytes_is_null(message->key) &&
        message->partition != PARTITION_ANY)
        return message->partition % count;
    if (message->partition != PARTITION_ANY &&
        (send->partition_among == 0 || send->partition_among == count))
        return message->partition;
    return rd_kafka_msg_partitioner_murmur2(NULL, key.size > 0 ? key.data : "", key.size, count,
                                            NULL, NULL);
}

static struct writer_partition *obtain_partition(struct writer_topic *topic, int32_t number)
{
    if ((size_t)number >= topic->partitions_made) {
        size_t count = (size_t)topic->partition_count;

        topic->partitions =
            memory_resize(topic->partitions, count, sizeof(struct writer_partition *));
        for (; topic->partitions_made < count; topic->partitions_made++)
            topic->partitions[topic->partitions_made] =
                partition_new(topic, (int32_t)topic->partitions_made);
    }
    return topic->partitions[number];
}

static void refuse_partition(struct writer_topic *topic, struct kafka_send *send)
{
    CLEANUP(release_memory)
    char *reason = text_format("topic %s has no partition %d: its partitions are 0 to %d",
                               topic->name, send->message.partition, topic->partition_count - 1);

    topic_finish(topic, send, &(struct kafka_result){KAFKA_REFUSED, .reason = reason});
}

/* False if it needs a lookup to go on. */
static bool route(struct writer_topic *topic)
{
    if (topic->partition_count == 0)
        return false;
    while (!list_is_empty(&topic->unrouted)) {
        struct kafka_send *send = LIST_FIRST(&topic->unrouted, struct kafka_send, own.link);
        int32_t number = choose_partition(send, topic->partition_count);

        if (number < topic->partition_count) {
            list_remove(&send->own.link);
            partition_add(obtain_partition(topic, number), send);
        } else if (send->own.looked_up && !topic->looking_up) {
            refuse_partition(topic, send);
        } else {
            return false;
        }
    }
    return true;
}

static void end_withdrawn(struct writer_topic *topic)
{
    topic->withdrawing = false;
    for (size_t i = 0; i < topic->partitions_made; i++)
        partition_end_withdrawn(topic->partitions[i]);
    topic_finish_withdrawn(topic, &topic->unrouted);
}

void topic_finish_withdrawn(struct writer_topic *topic, struct list *sends)
{
    static const struct kafka_result withdrawn = {KAFKA_WITHDRAWN, .reason = "it was withdrawn"};

    LIST_EACH (link, sends) {
        struct kafka_send *send = CONTAINER_OF(link, struct kafka_send, own.link);

        if (send->own.withdrawn)
            topic_finish(topic, send, &withdrawn);
    }
}

void sends_mark_withdrawn(struct list *sends)
{
    LIST_EACH (link, sends)
        CONTAINER_OF(link, struct kafka_send, own.link)->own.withdrawn = true;
}

void topic_withdraw(struct writer_topic *topic)
{
    sends_mark_withdrawn(&topic->unrouted);
    for (size_t i = 0; i < topic->partitions_made; i++)
        partition_withdraw(topic->partitions[i]);
    topic->withdrawing = true;
    timer_soon(topic->timer);
}

static bool has_stopped_failing(const struct writer_topic *topic)
{
    return topic->failures > 0 && !topic->looking_up && now_ms(topic) >= topic->retry_ms + STALL_MS;
}

/* librdkafka retries in silence, as when a partition has no leader. */
static void watch_for_stall(struct writer_topic *topic)
{
    if (topic->unanswered == 0 || now_ms(topic) - topic->progress_ms < STALL_MS ||
        topic->writer->outage != NULL)
        return;
    if (topic->trouble == NULL || has_stopped_failing(topic)) {
        topic->failures = 0; /* Or its turn among the failing topics would never end. */
        set_trouble(topic, "Kafka does not confirm them: a broker may be stuck, or a partition may "
                           "lack a leader or enough in-sync replicas");
    }
    log_trouble(topic);
}

static void topic_free(struct writer_topic *topic)
{
    HASH_DEL(topic->writer->topics, topic);
    for (int kind = 0; kind < PRODUCER_KINDS; kind++)
        outlet_close(topic->outlets[kind]);
    for (size_t i = 0; i < topic->partitions_made; i++)
        free(topic->partitions[i]);
    timer_free(topic->timer);
    free(topic->partitions);
    free(topic->trouble);
    free(topic->name);
    free(topic);
}

static void send_what_can_go(struct writer_topic *topic)
{
    if (now_ms(topic) >= topic->lessons_end_ms) {
        topic->flight_size_max = SIZE_MAX;
        topic->stamping = STAMP_ORIGINAL;
    }
    bool routed = route(topic);

    partition_advance_stirred(topic);
    if (!routed || now_ms(topic) - topic->looked_up_ms >= REFRESH_MS)
        writer_queue_lookup(topic, topic->on_probation ? PRODUCER_CAREFUL : PRODUCER_FAST);
}

static void advance(void *context)
{
    struct writer_topic *topic = context;

    if (topic->withdrawing)
        end_withdrawn(topic);
    if (topic->unanswered == 0 && !feed_awaits_topic(topic->feed)) {
        if (topic->feed == NULL && !topic->looking_up &&
            now_ms(topic) - topic->progress_ms >= IDLE_MS)
            topic_free(topic);
        else
            timer_start_by(topic->timer, IDLE_MS);
        return;
    }
    watch_for_stall(topic);
    if (now_ms(topic) >= topic->retry_ms)
        send_what_can_go(topic);
    timer_start_by(topic->timer,
                   topic->retry_ms > now_ms(topic) ? topic->retry_ms - now_ms(topic) : TICK_MS);
}

struct writer_topic *topic_find(const struct kafka_writer *writer, struct bytes name)
{
    struct writer_topic *topic = NULL;

    HASH_FIND(hh, writer->topics, name.data, name.size, topic);
    return topic;
}

struct writer_topic *topic_obtain(struct kafka_writer *writer, struct bytes name)
{
    struct writer_topic *topic = topic_find(writer, name);

    if (topic != NULL)
        return topic;
    topic = NEW(struct writer_topic);
    topic->writer = writer;
    topic->name = bytes_to_text(name);
    topic->timer = timer_new(writer->loop, advance, topic);
    list_init(&topic->unrouted);
    list_init(&topic->stirred);
    HASH_ADD_KEYPTR(hh, writer->topics, topic->name, name.size, topic);
    timer_soon(topic->timer);
    return topic;
}

void topic_add(struct writer_topic *topic, struct kafka_send *send)
{
    memset(&send->own, 0, sizeof(send->own));
    list_append(&topic->unrouted, &send->own.link);
    if (topic->unanswered++ == 0)
        topic->progress_ms = now_ms(topic);
    timer_soon(topic->timer);
}
