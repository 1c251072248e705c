#include "sidecar/deadletter/dead_letters.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/deadletter/jobs.h"

static int check_topic(const char *name, const char *value, struct error *err)
{
    (void)name;
    return topic_check(bytes_of(value), err);
}

static const struct setting SETTINGS[] = {
    {"topic", SETTING_TEXT, offsetof(struct dead_letter_settings, topic), .check = check_topic,
     .help = "The topic that holds the dead letters. The default is <app>.dead-letters."},
    {"refresh", SETTING_DURATION, offsetof(struct dead_letter_settings, refresh_ms),
     .preset = "10s", .min = "100ms", .max = "1h",
     .help = "How often the metric and the status learn of other pods' dead letters."},
    {0},
};

const struct setting_table dead_letter_setting_table = {SETTINGS,
                                                        sizeof(struct dead_letter_settings)};

struct dead_letters {
    const struct dead_letter_settings *settings;
    uv_loop_t *loop;
    const struct kafka_settings *kafka;
    char *topic;
    char *index_path;
    struct letter_writer *writer;
    struct letter_tasks *tasks; /* This and the services are zero until the start. */
    struct dead_letter_services services;
    struct timer *stop_timer;
    uint64_t parked;
};

char *dead_letter_topic_name(const struct dead_letter_settings *settings, const char *app)
{
    return settings->topic != NULL ? text_copy(settings->topic)
                                   : text_format("%s.dead-letters", app);
}

static void on_written(void *context)
{
    const struct dead_letters *letters = context;

    if (letters->services.follower != NULL)
        letter_follower_nudge(letters->services.follower);
}

struct dead_letters *dead_letters_new(const struct dead_letter_settings *settings,
                                      const struct dead_letter_parts *parts)
{
    struct dead_letters *letters = NEW(struct dead_letters);

    *letters = (struct dead_letters){
        .settings = settings,
        .loop = parts->loop,
        .kafka = parts->kafka,
        .topic = dead_letter_topic_name(settings, parts->kafka->app),
        .index_path = text_copy(parts->index_path),
    };
    letters->writer = letter_writer_new(&(struct letter_writer_parts){
        .loop = parts->loop,
        .kafka = parts->kafka,
        .writer = parts->writer,
        .topic = letters->topic,
        .on_written = on_written,
        .context = letters,
    });
    return letters;
}

static void park(void *context, const struct failure *failure, done_fn *done, void *done_context)
{
    struct dead_letters *letters = context;
    struct letter *letter = letter_of_failure(letters->kafka->app, failure, clock_wall_ms());

    letters->parked++;
    letter_writer_put(letters->writer, letter, PARTITION_ANY, done, done_context);
}

struct park dead_letters_park(struct dead_letters *letters)
{
    return (struct park){park, letters};
}

static void on_topic_missing(void *context)
{
    letter_writer_check_topic(context);
}

void dead_letters_start(struct dead_letters *letters, struct publisher *publisher,
                        struct subscriptions *subscriptions)
{
    struct dead_letter_services *services = &letters->services;

    letter_writer_check_topic(letters->writer);
    letters->tasks = letter_tasks_new(letters->loop, letters->index_path);
    services->indexer = letter_indexer_new(&(struct letter_indexer_parts){
        .loop = letters->loop,
        .kafka = letters->kafka,
        .topic = letters->topic,
        .tasks = letters->tasks,
        .on_topic_missing = on_topic_missing,
        .context = letters->writer,
    });
    services->follower = letter_follower_new(&(struct letter_follower_parts){
        .loop = letters->loop,
        .indexer = services->indexer,
        .tasks = letters->tasks,
        .refresh_ms = letters->settings->refresh_ms,
    });
    services->desk = letter_desk_new(&(struct letter_desk_parts){
        .loop = letters->loop,
        .app = letters->kafka->app,
        .follower = services->follower,
        .reader = letter_indexer_reader(services->indexer),
        .writer = letters->writer,
        .publisher = publisher,
        .subscriptions = subscriptions,
    });
    services->jobs = letter_jobs_new(
        &(struct letter_job_parts){letters->loop, services->follower, services->desk});
}

void dead_letters_stop(struct dead_letters *letters, uint64_t timeout_ms, done_fn *done,
                       void *context)
{
    if (letters->services.desk == NULL) {
        letters->stop_timer = timer_new(letters->loop, done, context);
        timer_soon(letters->stop_timer);
        return;
    }
    letter_jobs_cancel_all(letters->services.jobs);
    letter_desk_stop(letters->services.desk, timeout_ms, done, context);
}

struct dead_letter_services *dead_letters_services(struct dead_letters *letters)
{
    return &letters->services;
}

struct finding {
    struct letter_task task;
    struct letter_id prefix;
    struct letter_id found;
    dead_letter_found_fn *done;
    void *context;
};

static int run_finding(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct finding *finding = CONTAINER_OF(task, struct finding, task);

    return letter_search_prefix(catalog, &finding->prefix, &finding->found, err);
}

static void on_found(struct letter_task *task, const struct error *err)
{
    struct finding *finding = CONTAINER_OF(task, struct finding, task);
    const char *id = finding->found.text;

    finding->done(finding->context, err == NULL && id[0] != '\0' ? id : NULL, err);
    free(finding);
}

void dead_letters_find_at(struct dead_letters *letters, const char *subscription,
                          struct bytes topic, int32_t partition, int64_t offset,
                          dead_letter_found_fn *done, void *context)
{
    struct letter_position position = {bytes_of(letters->kafka->app), bytes_of(subscription), topic,
                                       partition, offset};
    struct finding *finding = NEW(struct finding);

    *finding = (struct finding){
        {run_finding, on_found}, letter_id_prefix(&position), .done = done, .context = context};
    letter_follower_ask(letters->services.follower, &finding->task);
}

json_t *dead_letters_status(const struct dead_letters *letters)
{
    const struct dead_letter_services *services = &letters->services;

    return json_pack("{s:s, s:b, s:I, s:I, s:I, s:o, s:o}", "topic", letters->topic, "expiring",
                     letter_writer_topic_expires(letters->writer), "total",
                     (json_int_t)letter_tasks_total(letters->tasks), "waiting",
                     (json_int_t)letter_writer_backlog(letters->writer), "replaying",
                     (json_int_t)letter_desk_counts(services->desk).replaying, "trouble",
                     json_readable(bytes_of(letter_writer_trouble(letters->writer))), "index",
                     letter_indexer_status(services->indexer));
}

static const struct metric TOTAL = {"outrider_dead_letters", METRIC_GAUGE,
                                    "Dead letters of the whole application."};
static const struct metric WAITING = {"outrider_dead_letters_waiting", METRIC_GAUGE,
                                      "Dead letters of this pod that Kafka has yet to confirm."};
static const struct metric BLOCKED = {"outrider_dead_letters_blocked", METRIC_GAUGE,
                                      "1 while the dead-letter topic cannot be written."};
static const struct metric EXPIRING = {
    "outrider_dead_letters_expiring", METRIC_GAUGE,
    "1 while the dead-letter topic's retention will delete letters."};
static const struct metric PARKED = {"outrider_dead_letters_parked_total", METRIC_COUNTER,
                                     "Messages that this pod gave up on."};
static const struct metric REPLAYS = {"outrider_dead_letter_replays_total", METRIC_COUNTER,
                                      "Replays through this pod that ended.", "outcome"};
static const struct metric DISCARDS = {"outrider_dead_letter_discards_total", METRIC_COUNTER,
                                       "Dead letters discarded through this pod."};

void dead_letters_metrics(const struct dead_letters *letters, struct metrics *out)
{
    struct letter_desk_counts counts = letter_desk_counts(letters->services.desk);

    metrics_add(out, &TOTAL, NULL, (double)letter_tasks_total(letters->tasks));
    metrics_add(out, &WAITING, NULL, (double)letter_writer_backlog(letters->writer));
    metrics_add(out, &BLOCKED, NULL, letter_writer_trouble(letters->writer) != NULL);
    metrics_add(out, &EXPIRING, NULL, letter_writer_topic_expires(letters->writer));
    metrics_add(out, &PARKED, NULL, (double)letters->parked);
    metrics_add(out, &REPLAYS, "succeeded", (double)counts.replayed);
    metrics_add(out, &REPLAYS, "failed", (double)counts.failed_again);
    metrics_add(out, &DISCARDS, NULL, (double)counts.discarded);
}
