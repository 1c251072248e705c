/* The outbox's status and metrics. */
#include "base/clock.h"
#include "sidecar/outbox/lane.h"
#include "sidecar/outbox/outbox_parts.h"

enum {
    TOPICS_SHOWN_MAX = 100
};

static const char *const state_names[] = {
    [OUTBOX_CONNECTING] = "connecting", [OUTBOX_STANDBY] = "standby",
    [OUTBOX_RELAYING] = "relaying",     [OUTBOX_YIELDING] = "connecting",
    [OUTBOX_STOPPED] = "stopped",
};

static const struct metric connected = {"outrider_outbox_connected", METRIC_GAUGE,
                                        "1 while the outbox table can be used, and otherwise 0."};
static const struct metric relaying = {"outrider_outbox_relaying", METRIC_GAUGE,
                                       "1 in the pod that holds the outbox's lock."};
static const struct metric oldest = {"outrider_outbox_oldest_seconds", METRIC_GAUGE,
                                     "The age of the oldest row that this pod has yet to relay."};
static const struct metric waiting = {"outrider_outbox_waiting_topics", METRIC_GAUGE,
                                      "Topics whose rows Kafka does not take, counted up to 100."};
static const struct metric rows = {"outrider_outbox_rows_total", METRIC_COUNTER,
                                   "Rows that reached Kafka, or the dead letters.", "outcome"};
static const struct metric takeovers = {"outrider_outbox_takeovers_total", METRIC_COUNTER,
                                        "Times that this pod has won the outbox's lock."};

static int64_t oldest_ms_of(const struct lane *lane)
{
    if (!list_is_empty(&lane->sent))
        return LIST_FIRST(&lane->sent, struct row, link)->stub.created_us / 1000;
    return list_is_empty(&lane->link) ? 0 : lane_next(lane)->created_us / 1000;
}

/* When the oldest row that is known to wait was made, or 0 if there is none. */
static int64_t oldest_ms_of_all(const struct lanes *lanes)
{
    int64_t oldest_ms = 0;

    for (const struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        int64_t ms = oldest_ms_of(lane);

        if (ms != 0 && (oldest_ms == 0 || ms < oldest_ms))
            oldest_ms = ms;
    }
    return oldest_ms;
}

static json_t *waiting_topics(const struct lanes *lanes)
{
    json_t *topics = json_array();

    for (const struct lane *lane = lanes->by_topic;
         lane != NULL && json_array_size(topics) < TOPICS_SHOWN_MAX; lane = lane->hh.next) {
        if (lane_trouble(lane) == NULL || oldest_ms_of(lane) == 0)
            continue;
        json_array_append_new(topics, json_pack("{so so so}", "topic", json_readable(lane->topic),
                                                "oldest_at", json_time(oldest_ms_of(lane)), "error",
                                                json_readable(bytes_of(lane_trouble(lane)))));
    }
    return topics;
}

struct report {
    struct lanes_tally tally;
    int64_t oldest_ms;
    json_t *topics;
};

static struct report report_of(const struct outbox *outbox)
{
    const struct lanes *lanes = outbox->lanes;

    if (lanes == NULL)
        return (struct report){.topics = json_array()};
    return (struct report){lanes->tally, oldest_ms_of_all(lanes), waiting_topics(lanes)};
}

json_t *outbox_status(const struct outbox *outbox)
{
    if (outbox == NULL)
        return json_null();
    struct report report = report_of(outbox);
    const char *error = outbox->error;

    if (error == NULL && report.tally.is_crowded)
        error = "rows wait for too many topics at once, so those of further topics wait too";
    return json_pack(
        "{ss so ss so sI sI sI so so}", "database",
        outbox_dialect_name(outbox_dialect_of(outbox->settings)), "table",
        json_readable(bytes_of(outbox->settings->table)), "state", state_names[outbox->state],
        "error", json_readable(bytes_of(error)), "in_flight",
        (json_int_t)report.tally.sending + (json_int_t)report.tally.parking, "relayed",
        (json_int_t)report.tally.relayed_total, "dead_lettered",
        (json_int_t)report.tally.parked_total, "oldest_at",
        report.oldest_ms != 0 ? json_time(report.oldest_ms) : json_null(), "topics", report.topics);
}

void outbox_metrics(const struct outbox *outbox, struct metrics *out)
{
    if (outbox == NULL)
        return;
    struct report report = report_of(outbox);
    int64_t age_ms = report.oldest_ms != 0 ? clock_wall_ms() - report.oldest_ms : 0;

    metrics_add(out, &connected, NULL,
                outbox->state == OUTBOX_STANDBY || outbox->state == OUTBOX_RELAYING);
    metrics_add(out, &relaying, NULL, outbox->state == OUTBOX_RELAYING);
    metrics_add(out, &oldest, NULL, (double)MAX(age_ms, 0) / 1000);
    metrics_add(out, &waiting, NULL, (double)json_array_size(report.topics));
    metrics_add(out, &rows, "relayed", (double)report.tally.relayed_total);
    metrics_add(out, &rows, "dead_lettered", (double)report.tally.parked_total);
    metrics_add(out, &takeovers, NULL, (double)outbox->takeovers_total);
    json_decref(report.topics);
}
