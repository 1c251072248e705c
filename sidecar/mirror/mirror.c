#include "sidecar/mirror/mirror.h"

#include "base/log.h"
#include "sidecar/mirror/copier.h"
#include "sidecar/mirror/survey.h"

enum {
    ADMIN_TIMEOUT_MS = 5000,
    /* The writer does not announce every trouble, and a topic in trouble is not full. */
    RECOUNT_MS = 100,
};

struct mirrors {
    uv_loop_t *loop;
    const struct kafka_settings *near;
    struct kafka_admin *near_admin;
    struct list items;
};

struct mirror {
    struct sink sink;
    struct mirrors *all;
    struct list link;
    struct leg leg;
    struct survey survey;
    struct copiers copiers;
    struct timer *wake;

    bool open;           /* It knows enough to route. */
    const char *refusal; /* Why it copies nothing more, or NULL. */
    bool doubted_name;
    struct list skips; /* Deliveries to be acked without a copy. */
    uint64_t skipped;
};

static struct mirror *mirror_of(const struct sink *sink)
{
    return CONTAINER_OF(sink, struct mirror, sink);
}

static void refuse(struct mirror *mirror, const char *why)
{
    mirror->refusal = why;
    mirror->leg.far = (struct site){0};
    log_error("mirror %s is refused: %s", mirror->leg.settings->name, why);
}

static bool has_room(const struct sink *sink, size_t *size_max)
{
    const struct mirror *mirror = mirror_of(sink);

    *size_max = SIZE_MAX;
    return mirror->open && mirror->refusal == NULL && mirror->copiers.full_count == 0;
}

static void doubt_name(struct mirror *mirror, struct bytes other_name)
{
    if (mirror->doubted_name || bytes_is_null(other_name))
        return;
    mirror->doubted_name = true;
    log_warning("mirror %s: copies from the far cluster call it \"%.*s\", but mirror.site is %s",
                mirror->leg.settings->name, BYTES_PRINTF(bytes_first(other_name, 64)),
                mirror->leg.settings->mirror.site);
}

static void offer(struct sink *sink, struct delivery *delivery)
{
    struct mirror *mirror = mirror_of(sink);
    struct route route = route_read(&delivery->message);
    enum verdict verdict = routing_judge(&mirror->leg, route);

    delivery->handle = NULL;
    doubt_name(mirror, routing_other_name(&mirror->leg, route));
    /* Such copies stay in the topic after a site is renamed, so mirror.site overrules them. */
    if (verdict == VERDICT_NAMESAKE && mirror->leg.settings->mirror.site == NULL) {
        refuse(mirror, "a site with the same name as this one copies into this cluster: give each "
                       "site its own `site`, and put the far one's in mirror.site");
    } else if (verdict == VERDICT_COPY) {
        copiers_add(&mirror->copiers, delivery);
    } else {
        list_append(&mirror->skips, &delivery->queue_link);
        timer_soon(mirror->wake);
    }
}

static void withdraw(struct sink *sink, struct delivery *delivery)
{
    copiers_withdraw(&mirror_of(sink)->copiers, delivery);
}

static void work(void *context)
{
    struct mirror *mirror = context;
    const struct sink_owner *owner = &mirror->sink.owner;

    while (!list_is_empty(&mirror->skips)) {
        struct delivery *delivery = LIST_FIRST(&mirror->skips, struct delivery, queue_link);

        list_remove(&delivery->queue_link);
        mirror->skipped++;
        owner->settle(owner->context, delivery, &(struct outcome){OUTCOME_ACKED});
    }
    copiers_advance(&mirror->copiers);
    owner->fill(owner->context);
    if (mirror->copiers.full_count > 0)
        timer_start_by(mirror->wake, RECOUNT_MS);
}

/* A copy names the sites that the other mirrors serve, so each gets one try to learn its own. */
static void on_surveyed(void *context)
{
    struct mirror *surveyed = context;

    if (surveyed->survey.state == SURVEY_ONE_CLUSTER)
        refuse(surveyed, "mirror.kafka leads to the cluster that it reads from: point its "
                         "bootstrap.servers at the other site");
    LIST_EACH (link, &surveyed->all->items)
        if (CONTAINER_OF(link, struct mirror, link)->survey.state == SURVEY_BEGUN)
            return;
    LIST_EACH (link, &surveyed->all->items) {
        struct mirror *mirror = CONTAINER_OF(link, struct mirror, link);

        mirror->open = mirror->survey.state == SURVEY_DONE;
        timer_soon(mirror->wake);
    }
}

static const char *trouble_of(const struct mirror *mirror)
{
    if (mirror->refusal != NULL)
        return mirror->refusal;
    return mirror->open ? copiers_trouble(&mirror->copiers) : mirror->survey.trouble;
}

static const char *state_of(const struct mirror *mirror)
{
    if (mirror->refusal != NULL)
        return "refused";
    if (trouble_of(mirror) != NULL)
        return "waiting";
    return mirror->open ? "copying" : "connecting";
}

static json_t *status(const struct sink *sink, double lag_seconds)
{
    const struct mirror *mirror = mirror_of(sink);
    const struct subscription_settings *settings = mirror->leg.settings;

    return json_pack("{ss ss? so ss so sI sI sf}", "site", settings->site, "far_site",
                     settings->mirror.site, "brokers",
                     json_readable(bytes_of(kafka_brokers(&settings->mirror.kafka))), "state",
                     state_of(mirror), "error", json_readable(bytes_of(trouble_of(mirror))),
                     "copied", (json_int_t)mirror->copiers.copied, "skipped",
                     (json_int_t)mirror->skipped, "lag_seconds", lag_seconds);
}

static void metrics(const struct sink *sink, double lag_seconds, struct metrics *out)
{
    static const struct metric lag = {
        "outrider_mirror_lag_seconds", METRIC_GAUGE,
        "The age of the oldest message that the far cluster has yet to confirm.", "subscription"};
    static const struct metric reachable = {"outrider_mirror_reachable", METRIC_GAUGE,
                                            "0 while no broker of the far cluster can be reached.",
                                            "subscription"};
    static const struct metric refused = {
        "outrider_mirror_refused", METRIC_GAUGE,
        "1 if two sites have one name, or a cluster is mirrored into itself.", "subscription"};
    static const struct metric copied = {"outrider_mirror_copied_total", METRIC_COUNTER,
                                         "Copies that the far cluster confirmed.", "subscription"};
    static const struct metric skipped = {
        "outrider_mirror_skipped_total", METRIC_COUNTER,
        "Records that the far site has already, or gets another way.", "subscription"};
    const struct mirror *mirror = mirror_of(sink);
    const char *name = mirror->leg.settings->name;

    metrics_add(out, &lag, name, lag_seconds);
    metrics_add(out, &reachable, name,
                mirror->survey.state != SURVEY_DELAYED &&
                    kafka_writer_outage(mirror->copiers.writer) == NULL);
    metrics_add(out, &refused, name, mirror->refusal != NULL);
    metrics_add(out, &copied, name, (double)mirror->copiers.copied);
    metrics_add(out, &skipped, name, (double)mirror->skipped);
}

static void join(struct mirrors *all, struct mirror *mirror)
{
    mirror->all = all;
    list_append(&all->items, &mirror->link);
    mirror->leg.next = &LIST_FIRST(&all->items, struct mirror, link)->leg;
    if (mirror->link.previous != &all->items)
        CONTAINER_OF(mirror->link.previous, struct mirror, link)->leg.next = &mirror->leg;
    if (all->near_admin == NULL)
        all->near_admin = kafka_admin_new(all->loop, all->near, ADMIN_TIMEOUT_MS);
}

static struct sink *make(void *context, const struct subscription_settings *settings,
                         struct sink_owner owner, struct error *err)
{
    static const struct sink_operations OPERATIONS = {.has_room = has_room,
                                                      .offer = offer,
                                                      .withdraw = withdraw,
                                                      .status = status,
                                                      .metrics = metrics};
    struct mirrors *all = context;
    struct kafka_writer *writer = kafka_writer_new(all->loop, &settings->mirror.kafka, err);

    if (writer == NULL)
        return NULL;
    struct mirror *mirror = NEW(struct mirror);

    mirror->sink = (struct sink){&OPERATIONS, owner};
    mirror->leg =
        (struct leg){settings, {bytes_of(settings->site)}, {bytes_of(settings->mirror.site)}};
    mirror->wake = timer_new(all->loop, work, mirror);
    list_init(&mirror->skips);
    join(all, mirror);
    mirror->copiers = (struct copiers){&mirror->leg, all->near_admin, writer, owner, mirror->wake};
    mirror->survey = (struct survey){
        &mirror->leg, all->near_admin,
        kafka_admin_new(all->loop, &settings->mirror.kafka, ADMIN_TIMEOUT_MS), on_surveyed, mirror};
    survey_begin(&mirror->survey, all->loop, all->near->app);
    return &mirror->sink;
}

struct sink_maker mirror_maker(uv_loop_t *loop, const struct kafka_settings *near)
{
    struct mirrors *all = NEW(struct mirrors);

    *all = (struct mirrors){loop, near};
    list_init(&all->items);
    return (struct sink_maker){make, all};
}
