#include "sidecar/publish/publisher_parts.h"

#include "base/clock.h"
#include "base/timer.h"

enum {
    DRAIN_POLL_MS = 10
};

static const struct setting settings_rows[] = {
    {.name = "idempotency_window",
     .type = SETTING_DURATION,
     .at = offsetof(struct publisher_settings, idempotency_window_ms),
     .preset = "10m",
     .min = "1s",
     .max = "7d",
     .help = "How long an Idempotency-Key is remembered at least."},
    {.name = "tracking_size",
     .type = SETTING_SIZE,
     .at = offsetof(struct publisher_settings, tracking_size),
     .preset = "32MiB",
     .min = "64KiB",
     .help = "Disk for remembering what became of recent messages."},
    {.name = "max_topics",
     .type = SETTING_COUNT,
     .at = offsetof(struct publisher_settings, max_topics),
     .preset = "10000",
     .min = "1",
     .max = "1000000",
     .help = "Topics that may have a backlog or recent messages at one time."},
    {0},
};

const struct setting_table publisher_setting_table = {settings_rows,
                                                      sizeof(struct publisher_settings)};

struct publisher *publisher_new(const struct publisher_settings *settings,
                                const struct publisher_parts *parts)
{
    struct publisher *publisher = NEW(struct publisher);

    publisher->parts = *parts;
    publisher->ledger = ledger_open(parts->store, settings->tracking_size);
    publisher->keys = idempotency_open(parts->store, parts->app, settings->idempotency_window_ms);
    publisher->relay = relay_new(&(struct relay_parts){
        .loop = parts->loop,
        .store = parts->store,
        .writer = parts->writer,
        .ledger = publisher->ledger,
        .watches = &publisher->watches,
        .park = parts->park,
        .max_topics = settings->max_topics,
    });
    publisher->delays = delays_open(parts->store, publisher->relay);
    return publisher;
}

bool publisher_is_ephemeral(const struct publisher *publisher)
{
    return publisher->parts.ephemeral;
}

uint64_t publisher_abandon(struct publisher *publisher, struct bytes topic)
{
    return relay_abandon(publisher->relay, topic);
}

/* Follows a message's own course (delays, queue, ledger), so it cannot slip past the search. */
struct search {
    struct publisher *publisher;
    struct id id;
    standing_fn *done;
    void *context;
};

static void on_place(void *context, const struct place *place, const struct error *err)
{
    CLEANUP(release_memory) struct search *search = context;

    if (err != NULL)
        search->done(search->context, NULL, err);
    else
        relay_find(search->publisher->relay, *place, search->done, search->context);
}

static void on_delay(void *context, const struct standing *standing, const struct error *err)
{
    struct search *search = context;

    if (err == NULL && standing->state == STATE_UNKNOWN) {
        ledger_find_place(search->publisher->ledger, search->id, on_place, search);
        return;
    }
    search->done(search->context, standing, err);
    free(search);
}

void publisher_find(struct publisher *publisher, struct id id, standing_fn *done, void *context)
{
    struct search *search = NEW(struct search);

    *search = (struct search){publisher, id, done, context};
    delays_find(publisher->delays, id, on_delay, search);
}

struct publisher_backlog publisher_backlog(const struct publisher *publisher)
{
    return (struct publisher_backlog){relay_depth(publisher->relay).records,
                                      delays_count(publisher->delays)};
}

struct drain {
    const struct publisher *publisher;
    struct timer *timer;
    uint64_t deadline_ms;
    done_fn *done;
    void *context;
};

static void check_drained(void *context)
{
    struct drain *drain = context;

    if (publisher_backlog(drain->publisher).journaled > 0 &&
        clock_steady_ms() < drain->deadline_ms) {
        timer_start(drain->timer, DRAIN_POLL_MS);
        return;
    }
    timer_free(drain->timer);
    drain->done(drain->context);
    free(drain);
}

void publisher_drain(struct publisher *publisher, uint64_t timeout_ms, done_fn *done, void *context)
{
    struct drain *drain = NEW(struct drain);

    *drain = (struct drain){publisher, timer_new(publisher->parts.loop, check_drained, drain),
                            clock_steady_ms() + timeout_ms, done, context};
    timer_soon(drain->timer);
}

static double age_seconds(struct queue_depth depth)
{
    return depth.records > 0 ? (double)MAX(clock_wall_ms() - depth.oldest_ms, 0) / 1000 : 0;
}

json_t *publisher_status(const struct publisher *publisher)
{
    struct queue_depth depth = relay_depth(publisher->relay);
    int64_t next_due_ms = delays_next_ms(publisher->delays);

    return json_pack("{sI sI sf sI so so}", "accepted", (json_int_t)publisher->accepted_total,
                     "journaled", (json_int_t)depth.records, "oldest_seconds", age_seconds(depth),
                     "scheduled", (json_int_t)delays_count(publisher->delays), "next_due_at",
                     next_due_ms != 0 ? json_time(next_due_ms) : json_null(), "topics",
                     relay_status(publisher->relay));
}

void publisher_metrics(const struct publisher *publisher, struct metrics *out)
{
    static const struct metric journaled = {"outrider_journal_messages", METRIC_GAUGE,
                                            "Messages in the journal that wait for Kafka."};
    static const struct metric oldest = {"outrider_journal_oldest_seconds", METRIC_GAUGE,
                                         "Age of the oldest message that waits for Kafka."};
    static const struct metric scheduled = {"outrider_journal_scheduled_messages", METRIC_GAUGE,
                                            "Delayed messages that are not due yet."};
    static const struct metric accepted = {"outrider_publish_messages_total", METRIC_COUNTER,
                                           "Messages accepted into the journal."};
    static const struct metric repeats = {"outrider_publish_repeats_total", METRIC_COUNTER,
                                          "Requests that repeated an Idempotency-Key."};
    static const struct metric storing = {"outrider_publish_seconds", METRIC_HISTOGRAM,
                                          "Time from reading a request until it is synced."};
    struct queue_depth depth = relay_depth(publisher->relay);

    metrics_add(out, &journaled, NULL, (double)depth.records);
    metrics_add(out, &oldest, NULL, age_seconds(depth));
    metrics_add(out, &scheduled, NULL, (double)delays_count(publisher->delays));
    metrics_add(out, &accepted, NULL, (double)publisher->accepted_total);
    metrics_add(out, &repeats, NULL, (double)publisher->repeats_total);
    metrics_add_histogram(out, &storing, NULL, &publisher->storing);
}
