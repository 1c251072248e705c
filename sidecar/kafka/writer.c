#include "sidecar/kafka/writer_parts.h"

#include "base/backoff.h"
#include "base/log.h"

enum {
    LOOKUPS_MAX = 4,
    LOOKUP_TIMEOUT_MS = 5000,
    RECHECK_INTERVAL_MS = 20, /* So thousands of missing topics cost no more than a hundred. */
    /* Brokers also close idle connections, so a lost one is an outage only if a probe fails. */
    FIRST_PROBE_TIMEOUT_MS = 500,
    PROBE_TIMEOUT_MS = 2000,
    PROBE_INTERVAL_MS = 50,
};

static const struct backoff rebirth_backoff = {100, 2, 5000};

static void end_outage(struct kafka_writer *writer)
{
    if (writer->outage == NULL)
        return;
    log_info("%sKafka can be reached again", writer->log_prefix);
    text_replace(&writer->outage, NULL);
    timer_soon(writer->lookup_timer);
}

static void on_probed(void *context, const struct lookup *lookup)
{
    struct kafka_writer *writer = context;

    writer->probing = false;
    if (lookup->code != RD_KAFKA_RESP_ERR__TRANSPORT) {
        end_outage(writer);
        return;
    }
    if (writer->outage == NULL)
        log_warning("%s%s. Messages wait in %s", writer->log_prefix, lookup->why,
                    writer->settings->mirror != NULL ? "their topics" : "the journal");
    text_replace(&writer->outage, lookup->why);
    timer_start_by(writer->lookup_timer, PROBE_INTERVAL_MS);
}

static void probe(void *context)
{
    struct kafka_writer *writer = context;
    struct producer *producer = writer->producers[PRODUCER_FAST];

    if (writer->probing || producer == NULL)
        return;
    writer->probing = true;
    producer_look_up(producer, NULL,
                     writer->outage == NULL ? FIRST_PROBE_TIMEOUT_MS : PROBE_TIMEOUT_MS, on_probed,
                     writer);
}

void writer_retire(struct kafka_writer *writer, enum producer_kind kind, uint64_t id)
{
    if (writer->producers[kind] == NULL || producer_id(writer->producers[kind]) != id)
        return;
    producer_retire(writer->producers[kind]);
    writer->producers[kind] = NULL;
    writer->rebuilds_total++;
    for (struct writer_topic *topic = writer->topics; topic != NULL; topic = topic->hh.next)
        topic_drop_outlet(topic, kind);
}

static void note_death(struct kafka_writer *writer, const char *why)
{
    /* A first death is routine: it is how the fast producer keeps order past a refusal. */
    if (writer->deaths++ == 0)
        return;
    text_replace(&writer->cause_of_death, why);
    writer->rebirth_ms =
        uv_now(writer->loop) + backoff_delay_ms(&rebirth_backoff, writer->deaths - 1, 0);
}

static void on_died(void *context, struct producer *producer, const char *why)
{
    struct kafka_writer *writer = context;

    note_death(writer, why);
    writer_retire(writer,
                  producer == writer->producers[PRODUCER_FAST] ? PRODUCER_FAST : PRODUCER_CAREFUL,
                  producer_id(producer));
}

void writer_note_verdict(struct kafka_writer *writer, enum kafka_outcome outcome)
{
    if (outcome == KAFKA_CONFIRMED)
        writer->confirmed_total++;
    else
        writer->refused_total++;
    if (writer->deaths > 0) {
        writer->deaths = 0;
        text_replace(&writer->cause_of_death, NULL);
    }
    end_outage(writer);
}

static int make_producer(struct kafka_writer *writer, enum producer_kind kind, struct error *err)
{
    struct producer_events events = {partition_on_report, probe, on_died, writer};

    writer->producers[kind] = producer_new(writer->loop, writer->settings, kind, &events, err);
    return writer->producers[kind] != NULL ? 0 : -1;
}

/* If there is none now, the lookup timer comes back when there may be. */
static struct producer *obtain_producer(struct kafka_writer *writer, enum producer_kind kind)
{
    uint64_t now_ms = uv_now(writer->loop);
    struct error err;

    if (writer->producers[kind] == NULL && now_ms >= writer->rebirth_ms &&
        make_producer(writer, kind, &err) < 0) {
        log_error("cannot make a Kafka producer: %s", err.message);
        note_death(writer, err.message);
    }
    if (writer->producers[kind] == NULL)
        timer_start_by(writer->lookup_timer, MAX(writer->rebirth_ms, now_ms) - now_ms);
    return writer->producers[kind];
}

static void on_looked_up(void *context, const struct lookup *lookup)
{
    struct writer_topic *topic = context;
    struct kafka_writer *writer = topic->writer;

    writer->lookups--;
    timer_soon(writer->lookup_timer);
    if (lookup->answered)
        end_outage(writer);
    else
        probe(writer);
    topic_end_lookup(topic, lookup);
}

/* If a topic waits for its turn, the lookup timer comes back for it. */
static struct writer_topic *next_to_look_up(struct kafka_writer *writer)
{
    uint64_t now_ms = uv_now(writer->loop);

    if (!list_is_empty(&writer->lookup_queue))
        return LIST_FIRST(&writer->lookup_queue, struct writer_topic, lookup_link);
    if (list_is_empty(&writer->recheck_queue))
        return NULL;
    if (now_ms < writer->next_recheck_ms) {
        timer_start_by(writer->lookup_timer, writer->next_recheck_ms - now_ms);
        return NULL;
    }
    writer->next_recheck_ms = now_ms + RECHECK_INTERVAL_MS;
    return LIST_FIRST(&writer->recheck_queue, struct writer_topic, lookup_link);
}

static void start_lookups(void *context)
{
    struct kafka_writer *writer = context;

    if (writer->outage != NULL) {
        obtain_producer(writer, PRODUCER_FAST);
        probe(writer);
        return;
    }
    for (struct writer_topic *topic;
         writer->lookups < LOOKUPS_MAX && (topic = next_to_look_up(writer)) != NULL;) {
        struct producer *producer = obtain_producer(writer, topic->lookup_kind);

        if (producer == NULL)
            return;
        list_remove(&topic->lookup_link);
        topic_begin_lookup(topic);
        writer->lookups++;
        producer_look_up(producer, topic->name, LOOKUP_TIMEOUT_MS, on_looked_up, topic);
    }
}

void writer_queue_lookup(struct writer_topic *topic, enum producer_kind kind)
{
    if (topic->looking_up)
        return;
    topic->looking_up = true;
    topic->lookup_kind = kind;
    list_append(topic->failures > 0 ? &topic->writer->recheck_queue : &topic->writer->lookup_queue,
                &topic->lookup_link);
    timer_soon(topic->writer->lookup_timer);
}

struct kafka_writer *kafka_writer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                      struct error *err)
{
    struct kafka_writer *writer = NEW(struct kafka_writer);

    *writer = (struct kafka_writer){.loop = loop, .settings = settings};
    list_init(&writer->lookup_queue);
    list_init(&writer->recheck_queue);
    list_init(&writer->starved_feeds);
    list_init(&writer->failing_feeds);
    if (make_producer(writer, PRODUCER_FAST, err) < 0) {
        free(writer);
        return NULL;
    }
    writer->log_prefix =
        settings->mirror != NULL ? text_format("mirror %s: ", settings->mirror) : text_copy("");
    writer->lookup_timer = timer_new(loop, start_lookups, writer);
    writer->feed_timer = timer_new(loop, feed_wake_starved, writer);
    return writer;
}

void kafka_writer_send(struct kafka_writer *writer, struct kafka_send *send)
{
    topic_add(topic_obtain(writer, send->message.topic), send);
}

void kafka_writer_withdraw(struct kafka_writer *writer, struct bytes topic)
{
    struct writer_topic *found = topic_find(writer, topic);

    if (found != NULL)
        topic_withdraw(found);
}

void kafka_writer_recall(struct kafka_writer *writer, struct kafka_send *send)
{
    struct writer_topic *topic = topic_find(writer, send->message.topic);

    send->own.withdrawn = true;
    topic->withdrawing = true;
    timer_soon(topic->timer);
    partition_recall(send);
}

const char *kafka_writer_topic_trouble(const struct kafka_writer *writer, struct bytes topic)
{
    const struct writer_topic *found = topic_find(writer, topic);

    if (writer->outage != NULL)
        return writer->outage;
    if (writer->cause_of_death != NULL && (found == NULL || found->failures == 0))
        return writer->cause_of_death;
    return found != NULL ? found->trouble : NULL;
}

const char *kafka_writer_outage(const struct kafka_writer *writer)
{
    return writer->outage;
}

json_t *kafka_writer_status(const struct kafka_writer *writer)
{
    const char *error = writer->outage != NULL ? writer->outage : writer->cause_of_death;

    return json_pack("{sb so sI sI}", "reachable", writer->outage == NULL, "error",
                     json_readable(bytes_of(error)), "confirmed",
                     (json_int_t)writer->confirmed_total, "refused",
                     (json_int_t)writer->refused_total);
}

void kafka_writer_metrics(const struct kafka_writer *writer, struct metrics *out)
{
    static const struct metric reachable = {"outrider_kafka_reachable", METRIC_GAUGE,
                                            "0 while no broker can be reached, and otherwise 1."};
    static const struct metric records = {"outrider_kafka_records_total", METRIC_COUNTER,
                                          "Records that Kafka confirmed, or refused for good.",
                                          "outcome"};
    static const struct metric rebuilds = {"outrider_kafka_producer_rebuilds_total", METRIC_COUNTER,
                                           "Producers replaced after a failure."};

    metrics_add(out, &reachable, NULL, writer->outage == NULL);
    metrics_add(out, &records, "confirmed", (double)writer->confirmed_total);
    metrics_add(out, &records, "refused", (double)writer->refused_total);
    metrics_add(out, &rebuilds, NULL, (double)writer->rebuilds_total);
}
