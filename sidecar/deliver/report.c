#include "sidecar/deliver/report.h"

#include "base/clock.h"

#define LABEL "subscription"

enum figure {
    BACKLOG,
    IN_FLIGHT,
    RETRYING,
    PARKING,
    OLDEST_UNACKED,
    WINDOW,
    ACKED,
    FAILED,
    DEFERRED,
    REJECTED,
    DEAD_LETTERED,
    REPEATS_DROPPED,
    FILTERED,
    BREAKER_OPENINGS,
    BREAKER_OPEN,
    PAUSED,
    FIGURE_COUNT,
};

/* Each is a member of the status and a metric. */
static const struct {
    const char *member;
    struct metric metric;
} FIGURES[] = {
    [BACKLOG] = {"backlog",
                 {"outrider_subscription_backlog", METRIC_GAUGE,
                  "Unfinished messages in this pod's partitions, fetched or not.", LABEL}},
    [IN_FLIGHT] = {"in_flight",
                   {"outrider_subscription_in_flight", METRIC_GAUGE,
                    "Push calls and pull leases in progress.", LABEL}},
    [RETRYING] = {"retrying",
                  {"outrider_subscription_retrying", METRIC_GAUGE,
                   "Messages that have failed and will be tried again.", LABEL}},
    [PARKING] = {"parking",
                 {"outrider_subscription_parking", METRIC_GAUGE,
                  "Messages whose dead letter Kafka has not confirmed yet.", LABEL}},
    [OLDEST_UNACKED] = {"oldest_unacked_seconds",
                        {"outrider_subscription_oldest_unacked_seconds", METRIC_GAUGE,
                         "The age of the oldest unfinished message.", LABEL}},
    [WINDOW] = {"window_bytes",
                {"outrider_subscription_window_bytes", METRIC_GAUGE,
                 "The memory that unfinished messages take.", LABEL}},
    [ACKED] = {"acked",
               {"outrider_subscription_acked_total", METRIC_COUNTER, "Deliveries that were acked.",
                LABEL}},
    [FAILED] = {"failed",
                {"outrider_subscription_failed_total", METRIC_COUNTER,
                 "Deliveries that failed, timed out or were reset.", LABEL}},
    [DEFERRED] = {"deferred",
                  {"outrider_subscription_deferred_total", METRIC_COUNTER,
                   "Deliveries that were answered with 'not now' or found nobody.", LABEL}},
    [REJECTED] = {"rejected",
                  {"outrider_subscription_rejected_total", METRIC_COUNTER,
                   "Deliveries that the application rejected.", LABEL}},
    [DEAD_LETTERED] = {"dead_lettered",
                       {"outrider_subscription_dead_lettered_total", METRIC_COUNTER,
                        "Messages that became dead letters.", LABEL}},
    [REPEATS_DROPPED] = {"repeats_dropped",
                         {"outrider_subscription_repeats_dropped_total", METRIC_COUNTER,
                          "Records dropped as copies of an earlier one.", LABEL}},
    [FILTERED] = {"filtered",
                  {"outrider_subscription_filtered_total", METRIC_COUNTER,
                   "Records that the filter left out.", LABEL}},
    [BREAKER_OPENINGS] = {"breaker_openings",
                          {"outrider_subscription_breaker_openings_total", METRIC_COUNTER,
                           "Times that the breaker has opened.", LABEL}},
    [BREAKER_OPEN] = {"breaker_open",
                      {"outrider_subscription_breaker_open", METRIC_GAUGE,
                       "1 while the application fails as a whole.", LABEL}},
    [PAUSED] = {"paused",
                {"outrider_subscription_paused", METRIC_GAUGE,
                 "1 while the subscription is paused on this pod.", LABEL}},
};

static const struct metric CALL_DURATIONS = {
    "outrider_subscription_delivery_seconds", METRIC_HISTOGRAM,
    "From the start of a push call or a pull lease to its end.", LABEL};

static uint64_t backlog_of(const struct owned_partition *partition)
{
    const struct assignment *assignment = &partition->assignment;

    return assignment->count +
           ack_window_unfetched(&assignment->window, kafka_partition_end(partition->kafka));
}

static uint64_t backlog(const struct subscription *subscription)
{
    uint64_t count = 0;

    LIST_EACH (link, &subscription->membership.partitions)
        count += backlog_of(CONTAINER_OF(link, struct owned_partition, link));
    return count;
}

static const struct delivery *oldest_unacked(const struct subscription *subscription)
{
    const struct delivery *oldest = NULL;

    LIST_EACH (link, &subscription->membership.partitions) {
        const struct delivery *first =
            ack_window_oldest(&CONTAINER_OF(link, struct owned_partition, link)->assignment.window);

        /* Unsigned, so that a record without a timestamp counts as the newest. */
        if (first != NULL && (oldest == NULL || (uint64_t)first->message.timestamp_ms <
                                                    (uint64_t)oldest->message.timestamp_ms))
            oldest = first;
    }
    return oldest;
}

static double age_seconds(const struct delivery *delivery)
{
    if (delivery == NULL || delivery->message.timestamp_ms < 0)
        return 0;
    return (double)MAX(clock_wall_ms() - delivery->message.timestamp_ms, 0) / (double)SECOND_MS;
}

struct figures {
    double values[FIGURE_COUNT];
};

static struct figures measure(const struct subscription *subscription)
{
    const struct engine *engine = &subscription->engine;
    const uint64_t *outcomes = subscription->outcomes;
    size_t parking = engine->counts[DELIVERY_GIVEN_UP] + engine->counts[DELIVERY_PARKING];

    return (struct figures){{
        [BACKLOG] = (double)backlog(subscription),
        [IN_FLIGHT] = (double)engine->counts[DELIVERY_IN_FLIGHT],
        [RETRYING] = (double)(engine->failed_count - parking),
        [PARKING] = (double)parking,
        [OLDEST_UNACKED] = age_seconds(oldest_unacked(subscription)),
        [WINDOW] = (double)engine_size(engine),
        [ACKED] = (double)outcomes[OUTCOME_ACKED],
        [FAILED] = (double)(outcomes[OUTCOME_FAILED] + outcomes[OUTCOME_RESET]),
        [DEFERRED] = (double)outcomes[OUTCOME_DEFERRED],
        [REJECTED] = (double)outcomes[OUTCOME_REJECTED],
        [DEAD_LETTERED] = (double)subscription->parking.confirmed,
        [REPEATS_DROPPED] = (double)engine->repeats_dropped,
        [FILTERED] = (double)subscription->membership.filtered,
        [BREAKER_OPENINGS] = engine->breaker.enabled ? (double)engine->breaker.openings : 0,
        /* A pod that has lost all its messages has nothing to probe with, and no cause for alarm.
         */
        [BREAKER_OPEN] =
            breaker_shields(&engine->breaker) && engine->size + engine->replays.size > 0,
        [PAUSED] = subscription->paused,
    }};
}

static json_t *figure_json(enum figure figure, double value)
{
    if (figure == BREAKER_OPEN || figure == PAUSED)
        return json_boolean(value != 0);
    return figure == OLDEST_UNACKED ? json_real(value) : json_integer((json_int_t)value);
}

static json_t *message_status(const struct delivery *delivery)
{
    if (delivery == NULL)
        return json_null();
    const struct message *message = &delivery->message;

    return json_pack("{so so si sI sI si}", "id", json_readable(message->id), "topic",
                     json_readable(message->topic), "partition", (int)message->partition, "offset",
                     (json_int_t)delivery->offset, "timestamp", (json_int_t)message->timestamp_ms,
                     "attempts", (int)delivery->retry.attempts);
}

static json_t *partitions_status(const struct subscription *subscription)
{
    json_t *partitions = json_array();

    LIST_EACH (link, &subscription->membership.partitions) {
        const struct owned_partition *partition = CONTAINER_OF(link, struct owned_partition, link);

        json_array_append_new(partitions, json_pack("{ss si sI}", "topic", partition->kafka->topic,
                                                    "partition", (int)partition->kafka->number,
                                                    "backlog", (json_int_t)backlog_of(partition)));
    }
    return partitions;
}

static const char *state_of(const struct subscription *subscription)
{
    if (subscription->quiescing)
        return subscription->left_group ? "quiesced" : "quiescing";
    return subscription->paused ? "paused" : "running";
}

static const char *mode_of(const struct subscription_settings *settings)
{
    if (subscription_is_mirror(settings))
        return "mirror";
    return settings->push != NULL ? "push" : "pull";
}

json_t *subscription_status(const struct subscription *subscription)
{
    const struct subscription_settings *settings = subscription->settings;
    struct figures figures = measure(subscription);
    const struct sink *sink = subscription->sink;
    json_t *topics = json_array();

    for (size_t i = 0; i < settings->topics.count; i++)
        json_array_append_new(topics, json_string(settings->topics.items[i]));
    json_t *status =
        json_pack("{ss so ss ss ss}", "name", settings->name, "topics", topics, "group",
                  subscription->group, "mode", mode_of(settings), "state", state_of(subscription));

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        json_object_set_new(status, FIGURES[figure].member,
                            figure_json(figure, figures.values[figure]));
    json_object_set_new(status, "oldest_unacked", message_status(oldest_unacked(subscription)));
    json_object_set_new(status, "partitions", partitions_status(subscription));
    json_object_set_new(status, "consumer",
                        kafka_consumer_status(subscription->membership.consumer));
    if (sink->operations->status != NULL)
        json_object_set_new(status, mode_of(settings),
                            sink->operations->status(sink, figures.values[OLDEST_UNACKED]));
    return status;
}

void subscription_metrics(const struct subscription *subscription, struct metrics *out)
{
    const char *name = subscription->settings->name;
    const struct sink *sink = subscription->sink;
    struct figures figures = measure(subscription);

    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        metrics_add(out, &FIGURES[figure].metric, name, figures.values[figure]);
    metrics_add_histogram(out, &CALL_DURATIONS, name, &subscription->call_durations);
    kafka_consumer_metrics(subscription->membership.consumer, out);
    if (sink->operations->metrics != NULL)
        sink->operations->metrics(sink, figures.values[OLDEST_UNACKED], out);
}
