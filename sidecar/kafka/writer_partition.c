/* Why a partition keeps its order:
 *
 * - Its records in flight all travel on one producer.
 * - On the fast producer, the broker refuses a batch whose predecessor is missing. It can tell only
 *   once it has had a record from that producer, so the first one goes alone.
 * - After a failure nothing is sent until all in flight is answered. Then everything from the first
 *   failed record on is sent again, so a key never ends on a stale value.
 * - A batch fails as a whole, so a record is blamed only if it fails alone. */
#include "sidecar/kafka/writer_parts.h"

#include "base/log.h"

enum {
    RECORD_OVERHEAD = 128, /* More than Kafka's framing and the id header take. */
    /* Brokers forget a producer that has been silent for long. */
    PROOF_MS = 60000,
    STAMPING_LESSON_MS = 60000,
    SIZE_LESSON_MS = 600000,
    /* Refusals come in runs, and replacing the fast producer takes about as long as these do. */
    CAREFUL_AFTER_REFUSAL = 32,
    /* With this many records of a partition on the wire, librdkafka sends no more of them. If it
     * has any, it spins until the answer comes, so they wait here instead. */
    PIPELINED_MAX = 5,
};

struct writer_partition {
    struct writer_topic *topic;
    int32_t number;
    struct list stirred_link;
    struct list sent; /* In flight, or answered out of turn. All are older than `waiting`. */
    struct list waiting;
    size_t in_flight;
    size_t flight_size;
    bool failed;         /* Something in `sent` has. */
    size_t careful_left; /* Confirmations until the fast producer is used again. */
    uint64_t producer_id;
    uint64_t proven_until_ms; /* Until then, the broker is known to remember that producer. */
};

enum fault {
    FAULT_PRODUCER, /* It died, or was retired for another record's sake. */
    FAULT_SIZE,
    FAULT_RECORD,
    FAULT_TIMESTAMP,
    FAULT_TOPIC,
};

static enum fault fault_of(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR__PURGE_QUEUE:
    case RD_KAFKA_RESP_ERR__PURGE_INFLIGHT:
    case RD_KAFKA_RESP_ERR__FATAL:
    case RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE:
    case RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER:
    case RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID:
    case RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH:
        return FAULT_PRODUCER;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return FAULT_SIZE;
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        return FAULT_RECORD;
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        return FAULT_TIMESTAMP;
    default:
        return FAULT_TOPIC; /* What is not understood is waited out, never given up. */
    }
}

static size_t wire_size(const struct kafka_send *send)
{
    return message_size(&send->message) + RECORD_OVERHEAD;
}

static uint64_t now_ms(const struct writer_partition *partition)
{
    return uv_now(partition->topic->writer->loop);
}

static void stir(struct writer_partition *partition)
{
    if (list_is_empty(&partition->stirred_link))
        list_append(&partition->topic->stirred, &partition->stirred_link);
}

static void refuse(struct writer_partition *partition, struct kafka_send *send,
                   rd_kafka_resp_err_t code)
{
    struct writer_topic *topic = partition->topic;
    bool too_large = fault_of(code) == FAULT_SIZE;
    const char *hint = bytes_is_null(send->message.key) && code == RD_KAFKA_RESP_ERR_INVALID_RECORD
                           ? " (a compacted topic needs a key)"
                           : "";
    CLEANUP(release_memory) char *reason = NULL;

    if (too_large)
        reason = text_format("the record is too large for the max.message.bytes of topic %s",
                             topic->name);
    else
        reason = text_format("Kafka refuses the record for topic %s: %s%s", topic->name,
                             rd_kafka_err2str(code), hint);
    topic_finish(
        topic, send,
        &(struct kafka_result){too_large ? KAFKA_TOO_LARGE : KAFKA_REFUSED, .reason = reason});
}

static void learn_stamping(struct writer_topic *topic, const struct kafka_send *send)
{
    if (send->own.stamping < topic->stamping)
        return;
    topic->stamping = send->own.stamping + 1;
    log_warning("topic %s: Kafka refuses a timestamp as too far from its clock, so records go %s "
                "for a while. Check this machine's clock",
                topic->name,
                topic->stamping == STAMP_NOW ? "with the time of sending" : "without one");
}

static void retire_producer_of(const struct kafka_send *send)
{
    const struct writer_partition *partition = send->own.partition;

    writer_retire(partition->topic->writer, send->own.careful ? PRODUCER_CAREFUL : PRODUCER_FAST,
                  partition->producer_id);
}

static void on_failure(struct writer_partition *partition, struct kafka_send *send,
                       rd_kafka_resp_err_t code)
{
    struct writer_topic *topic = partition->topic;
    enum fault fault = fault_of(code);
    bool first = !partition->failed;

    partition->failed = true;
    if (!send->own.careful || fault == FAULT_PRODUCER)
        retire_producer_of(send);
    if (fault == FAULT_TIMESTAMP && send->own.stamping == STAMP_NONE)
        fault = FAULT_RECORD;

    switch (fault) {
    case FAULT_PRODUCER:
        return;
    case FAULT_TIMESTAMP:
        learn_stamping(topic, send);
        topic->lessons_end_ms = now_ms(partition) + STAMPING_LESSON_MS;
        return;
    case FAULT_SIZE:
    case FAULT_RECORD:
        if (send->own.careful) {
            partition->careful_left = CAREFUL_AFTER_REFUSAL;
            refuse(partition, send, code);
            return;
        }
        send->own.suspect = true;
        if (fault == FAULT_SIZE && first) {
            /* librdkafka never splits a batch, but cannot make one of more than it is given. */
            topic->flight_size_max = MIN(topic->flight_size_max, partition->flight_size / 2);
            topic->lessons_end_ms = now_ms(partition) + SIZE_LESSON_MS;
        }
        return;
    case FAULT_TOPIC:
        topic->writer->denials += first && !send->own.careful;
        topic->on_probation = true;
        topic_fail(topic, kafka_explain(topic->writer->settings, code, NULL,
                                        (struct kafka_subject){"Write", topic->name})
                              .text);
        return;
    }
}

static void finish_confirmed(struct writer_partition *partition)
{
    while (!list_is_empty(&partition->sent)) {
        struct kafka_send *send = LIST_FIRST(&partition->sent, struct kafka_send, own.link);

        if (!send->own.confirmed)
            return;
        topic_finish(partition->topic, send,
                     &(struct kafka_result){KAFKA_CONFIRMED, partition->number, send->own.offset});
    }
}

static void rewind_after_failure(struct writer_partition *partition)
{
    list_prepend_all(&partition->waiting, &partition->sent);
    partition->failed = false;
    partition->proven_until_ms = 0;
    partition_end_withdrawn(partition);
}

void partition_on_report(struct kafka_send *send, rd_kafka_resp_err_t code, int64_t offset)
{
    struct writer_partition *partition = send->own.partition;
    size_t size = wire_size(send);

    send->own.in_flight = false;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        send->own.confirmed = true;
        send->own.offset = offset;
        partition->proven_until_ms = now_ms(partition) + PROOF_MS;
        partition->careful_left -= partition->careful_left > 0;
        finish_confirmed(partition);
    } else {
        on_failure(partition, send, code);
    }
    partition->flight_size -= size;
    if (--partition->in_flight == 0 && partition->failed)
        rewind_after_failure(partition);
    if (!list_is_empty(&partition->waiting)) {
        stir(partition);
        timer_soon(partition->topic->timer);
    }
}

static bool needs_care(const struct writer_partition *partition, const struct kafka_send *send)
{
    const struct writer_topic *topic = partition->topic;

    return send->own.suspect || partition->careful_left > 0 || topic->on_probation ||
           topic->denials_outlived < topic->writer->denials ||
           wire_size(send) > topic->flight_size_max;
}

static bool may_join_flight(const struct writer_partition *partition, const struct kafka_send *send,
                            const struct outlet *outlet)
{
    return !partition->failed && !needs_care(partition, send) &&
           partition->producer_id == producer_id(outlet_producer(outlet)) &&
           now_ms(partition) < partition->proven_until_ms &&
           partition->flight_size + wire_size(send) <= partition->topic->flight_size_max;
}

/* What is launched at one time makes one batch, as long as it fits. */
static bool is_sent_soon(const struct writer_partition *partition, const struct kafka_send *send,
                         const struct outlet *outlet)
{
    return partition->in_flight < PIPELINED_MAX ||
           partition->flight_size + wire_size(send) <= producer_batch_size(outlet_producer(outlet));
}

static void launch(struct writer_partition *partition, struct kafka_send *send,
                   struct outlet *outlet)
{
    struct writer_topic *topic = partition->topic;
    const int64_t timestamps_ms[] = {
        [STAMP_ORIGINAL] = send->message.timestamp_ms, [STAMP_NOW] = 0, [STAMP_NONE] = -1};
    uint64_t id = producer_id(outlet_producer(outlet));

    if (partition->producer_id != id) {
        partition->producer_id = id;
        partition->proven_until_ms = 0;
    }
    send->own.careful = outlet == topic->outlets[PRODUCER_CAREFUL];
    send->own.confirmed = false;
    send->own.in_flight = true;
    send->own.stamping = (uint8_t)topic->stamping;
    list_remove(&send->own.link);
    list_append(&partition->sent, &send->own.link);
    partition->in_flight++;
    partition->flight_size += wire_size(send);

    rd_kafka_resp_err_t code =
        outlet_send(outlet, send, partition->number, timestamps_ms[topic->stamping]);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        partition_on_report(send, code, 0);
}

/* False if it waits for a lookup. An answer from Kafka stirs the partition again. */
static bool advance(struct writer_partition *partition)
{
    struct writer_topic *topic = partition->topic;

    if (topic->partition_count == 0)
        return false;
    if (partition->in_flight >= PIPELINED_MAX)
        return true;
    if (partition->number >= topic->partition_count && partition->in_flight == 0) {
        /* The topic was made anew with fewer partitions. */
        list_prepend_all(&topic->unrouted, &partition->waiting);
        timer_soon(topic->timer);
    }
    while (!list_is_empty(&partition->waiting)) {
        struct kafka_send *send = LIST_FIRST(&partition->waiting, struct kafka_send, own.link);
        enum producer_kind kind = needs_care(partition, send) ? PRODUCER_CAREFUL : PRODUCER_FAST;
        struct outlet *outlet = topic->outlets[kind];

        if (outlet == NULL) {
            if (now_ms(partition) >= topic->retry_ms)
                writer_queue_lookup(topic, kind);
            return false;
        }
        if (partition->in_flight > 0 &&
            !(may_join_flight(partition, send, outlet) && is_sent_soon(partition, send, outlet)))
            break;
        launch(partition, send, outlet);
    }
    return true;
}

void partition_advance_stirred(struct writer_topic *topic)
{
    LIST_EACH (link, &topic->stirred)
        if (advance(CONTAINER_OF(link, struct writer_partition, stirred_link)))
            list_remove(link);
}

struct writer_partition *partition_new(struct writer_topic *topic, int32_t number)
{
    struct writer_partition *partition = NEW(struct writer_partition);

    partition->topic = topic;
    partition->number = number;
    list_init(&partition->stirred_link);
    list_init(&partition->sent);
    list_init(&partition->waiting);
    return partition;
}

void partition_add(struct writer_partition *partition, struct kafka_send *send)
{
    send->own.partition = partition;
    list_append(&partition->waiting, &send->own.link);
    stir(partition);
}

void partition_recall(const struct kafka_send *send)
{
    if (send->own.in_flight)
        retire_producer_of(send);
}

void partition_withdraw(struct writer_partition *partition)
{
    sends_mark_withdrawn(&partition->sent);
    sends_mark_withdrawn(&partition->waiting);
}

void partition_end_withdrawn(struct writer_partition *partition)
{
    topic_finish_withdrawn(partition->topic, &partition->waiting);
}
