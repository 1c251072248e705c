#include "sidecar/kafka/producer.h"

#include "base/memory.h"
#include "base/random.h"
#include "base/timer.h"
#include "base/worker.h"
#include "sidecar/kafka/record.h"
#include "sidecar/kafka/watch.h"

enum {
    /* How long a retired producer waits for answers that would spare it from sending twice. */
    RETIREMENT_GRACE_MS = 5000,
    PURGE_INTERVAL_MS = 100,
};

struct producer {
    uv_loop_t *loop;
    uint64_t id;
    struct kafka_handle *handle;
    rd_kafka_queue_t *queue;
    struct kafka_watch *watch;
    struct producer_events events;
    size_t users; /* Sends in flight, lookups, outlets and a flush. */
    size_t batch_size;
    size_t in_flight;
    struct timer *hurry;
    bool flushing;
    struct timer *retirement;
    uint64_t grace_end_ms;
};

struct outlet {
    struct producer *producer;
    rd_kafka_topic_t *topic;
};

static const struct property defaults[] = {
    /* Just long enough for what is handed over at one time to travel together. */
    {"linger.ms", "1"},
    /* Values are sent from where they lie, unless they are too small to be worth an iovec. */
    {"message.copy.max.bytes", "4096"},
    {0},
};

static bool is_retired(const struct producer *producer)
{
    return producer->retirement != NULL;
}

static void release(struct producer *producer)
{
    if (--producer->users == 0 && is_retired(producer))
        timer_soon(producer->retirement);
}

static void take_reports(struct producer *producer, rd_kafka_event_t *event)
{
    for (const rd_kafka_message_t *record; (record = rd_kafka_event_message_next(event)) != NULL;) {
        producer->in_flight--;
        producer->events.reported(record->_private, record->err, record->offset);
        release(producer);
    }
}

static void on_error(void *context, rd_kafka_resp_err_t code, const char *words)
{
    struct producer *producer = context;

    if (is_retired(producer))
        return;
    if (code == RD_KAFKA_RESP_ERR__FATAL)
        producer->events.died(producer->events.context, producer, words);
    else if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        producer->events.lost_brokers(producer->events.context);
}

/* With events in place of callbacks, a flush on another thread runs none of our code. */
static void configure(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
}

static void poll_events(void *context)
{
    struct producer *producer = context;

    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(producer->queue, 0)) != NULL;) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR)
            take_reports(producer, event);
        else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            kafka_handle_report(producer->handle, kafka_error_event_code(event),
                                rd_kafka_event_error_string(event));
        rd_kafka_event_destroy(event);
    }
}

/* A flush ends the lingering only while it lasts, so it must block. */
static void flush(void *context)
{
    const struct producer *producer = context;

    rd_kafka_flush(kafka_handle_client(producer->handle), 1);
}

static void on_flushed(void *context)
{
    struct producer *producer = context;

    producer->flushing = false;
    release(producer);
}

/* A lone record would linger for others that are not coming. */
static void hurry(void *context)
{
    struct producer *producer = context;

    if (producer->in_flight != 1 || producer->flushing)
        return;
    producer->flushing = true;
    producer->users++;
    worker_run(producer->loop, flush, on_flushed, producer);
}

struct producer *producer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                              enum producer_kind kind, const struct producer_events *events,
                              struct error *err)
{
    /* Nothing expires or is refused locally: only Kafka decides, and feeds bound the memory. */
    const struct property fixed[] = {
        {"enable.idempotence", "true"},
        {"enable.gapless.guarantee", kind == PRODUCER_FAST ? "true" : "false"},
        {"acks", "all"},
        {"message.timeout.ms", "0"},
        {"message.max.bytes", "1000000000"},
        {"queue.buffering.max.messages", "10000000"},
        {"queue.buffering.max.kbytes", "2147483647"},
        {0},
    };
    struct producer *producer = NEW(struct producer);
    struct kafka_handle_options options = {
        .role = KAFKA_ROLE_PRODUCER,
        .defaults = defaults,
        .fixed = fixed,
        .configure = configure,
        .on_error = on_error,
        .context = producer,
    };

    *producer = (struct producer){.loop = loop, .id = random_seed(), .events = *events};
    producer->handle = kafka_handle_new(settings, &options, err);
    if (producer->handle == NULL) {
        free(producer);
        return NULL;
    }
    producer->hurry = timer_new(loop, hurry, producer);
    producer->batch_size = kafka_handle_number(producer->handle, "batch.size");
    producer->queue = rd_kafka_queue_get_main(kafka_handle_client(producer->handle));
    producer->watch = kafka_watch_new(loop, producer->queue, poll_events, producer);
    return producer;
}

uint64_t producer_id(const struct producer *producer)
{
    return producer->id;
}

size_t producer_batch_size(const struct producer *producer)
{
    return producer->batch_size;
}

static void free_handle(void *context)
{
    struct producer *producer = context;

    rd_kafka_queue_destroy(producer->queue);
    kafka_handle_free(producer->handle);
}

static void continue_retirement(void *context)
{
    struct producer *producer = context;

    if (producer->users == 0) {
        timer_free(producer->retirement);
        timer_free(producer->hurry);
        kafka_watch_free(producer->watch);
        worker_run_alone(producer->loop, free_handle, free, producer);
        return;
    }
    /* Purged again and again, since librdkafka puts a request that failed back in its queue. */
    int in_flight =
        uv_now(producer->loop) >= producer->grace_end_ms ? RD_KAFKA_PURGE_F_INFLIGHT : 0;
    rd_kafka_purge(kafka_handle_client(producer->handle),
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_NON_BLOCKING | in_flight);
    timer_start(producer->retirement, PURGE_INTERVAL_MS);
}

void producer_retire(struct producer *producer)
{
    producer->grace_end_ms = uv_now(producer->loop) + RETIREMENT_GRACE_MS;
    producer->retirement = timer_new(producer->loop, continue_retirement, producer);
    timer_soon(producer->retirement);
}

struct lookup_job {
    struct outlet *outlet; /* Without a topic if none was asked for. */
    int timeout_ms;
    lookup_fn *done;
    void *context;
    struct lookup result;
};

static void look_up(void *context)
{
    struct lookup_job *job = context;
    struct lookup *result = &job->result;
    const struct rd_kafka_metadata *metadata = NULL;

    result->code = rd_kafka_metadata(kafka_handle_client(job->outlet->producer->handle), 0,
                                     job->outlet->topic, &metadata, job->timeout_ms);
    if (result->code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return;
    result->answered = true;
    kafka_handle_note_answer(job->outlet->producer->handle);
    if (job->outlet->topic != NULL && metadata->topic_cnt == 1) {
        result->code = metadata->topics[0].err;
        result->partitions = metadata->topics[0].partition_cnt;
    }
    if (job->outlet->topic != NULL && result->code == RD_KAFKA_RESP_ERR_NO_ERROR &&
        result->partitions == 0)
        result->code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    rd_kafka_metadata_destroy(metadata);
}

static void end_lookup(void *context)
{
    CLEANUP(release_memory) struct lookup_job *job = context;
    struct outlet *outlet = job->outlet;
    const char *topic = outlet->topic != NULL ? rd_kafka_topic_name(outlet->topic) : NULL;
    struct kafka_words why = {0};

    if (job->result.code != RD_KAFKA_RESP_ERR_NO_ERROR)
        why = kafka_handle_explain(outlet->producer->handle, job->result.code,
                                   (struct kafka_subject){"Write", topic});
    job->result.why = why.text;
    if (job->result.partitions > 0 && job->result.code == RD_KAFKA_RESP_ERR_NO_ERROR &&
        !is_retired(outlet->producer))
        job->result.outlet = outlet;
    else
        outlet_close(outlet);
    job->done(job->context, &job->result);
}

void producer_look_up(struct producer *producer, const char *topic, int timeout_ms, lookup_fn *done,
                      void *context)
{
    struct lookup_job *job = NEW(struct lookup_job);

    *job = (struct lookup_job){NEW(struct outlet), timeout_ms, done, context};
    job->outlet->producer = producer;
    producer->users++;
    if (topic != NULL) {
        job->outlet->topic = rd_kafka_topic_new(kafka_handle_client(producer->handle), topic, NULL);
        INVARIANT(job->outlet->topic != NULL);
    }
    worker_run_alone(producer->loop, look_up, end_lookup, job);
}

static void add_header(rd_kafka_headers_t *headers, struct bytes name, struct bytes value)
{
    rd_kafka_header_add(headers, name.data, (ssize_t)name.size, value.data, (ssize_t)value.size);
}

static rd_kafka_headers_t *headers_of(const struct message *message)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    struct bytes rest = message->headers;

    for (struct header header; headers_next(&rest, &header);)
        add_header(headers, header.name, header.value);
    if (!bytes_is_null(message->id))
        add_header(headers, BYTES(KAFKA_ID_HEADER), message->id);
    return headers;
}

rd_kafka_resp_err_t outlet_send(struct outlet *outlet, struct kafka_send *send, int32_t partition,
                                int64_t timestamp_ms)
{
    const struct message *message = &send->message;
    rd_kafka_headers_t *headers = headers_of(message);
    rd_kafka_resp_err_t code = rd_kafka_producev(
        kafka_handle_client(outlet->producer->handle), RD_KAFKA_V_RKT(outlet->topic),
        RD_KAFKA_V_PARTITION(partition), RD_KAFKA_V_KEY(message->key.data, message->key.size),
        RD_KAFKA_V_VALUE((void *)message->value.data, message->value.size),
        RD_KAFKA_V_TIMESTAMP(timestamp_ms), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(send),
        RD_KAFKA_V_END);

    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        rd_kafka_headers_destroy(headers);
        return code;
    }
    outlet->producer->users++;
    if (outlet->producer->in_flight++ == 0)
        timer_soon(outlet->producer->hurry);
    return code;
}

struct producer *outlet_producer(const struct outlet *outlet)
{
    return outlet->producer;
}

void outlet_close(struct outlet *outlet)
{
    if (outlet == NULL)
        return;
    if (outlet->topic != NULL)
        rd_kafka_topic_destroy(outlet->topic);
    release(outlet->producer);
    free(outlet);
}
