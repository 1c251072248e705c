#include "base/log.h"
#include "base/memory.h"
#include "sidecar/kafka/member.h"

void member_set_trouble(struct kafka_consumer *consumer, enum trouble kind, const char *words)
{
    char **trouble = &consumer->troubles[kind];

    if (bytes_equal(bytes_of(*trouble), bytes_of(words)))
        return;
    /* The handle logs the connection's. */
    if (words != NULL && kind != TROUBLE_CONNECTION)
        log_warning("subscription %s: %s", consumer->options.name, words);
    text_replace(trouble, words);
}

static const char *first_trouble(const struct kafka_consumer *consumer)
{
    for (size_t kind = 0; kind < TROUBLE_COUNT; kind++)
        if (consumer->troubles[kind] != NULL)
            return consumer->troubles[kind];
    return NULL;
}

static const char *state_name(const struct kafka_consumer *consumer)
{
    if (consumer->leave.asked)
        return consumer->phase == MEMBER_CLOSED ? "left" : "leaving";
    if (consumer->group.assigning != NULL || consumer->group.revoking != NULL)
        return "rebalancing";
    return consumer->group.joined ? "joined" : "joining";
}

json_t *kafka_consumer_status(const struct kafka_consumer *consumer)
{
    return json_pack("{ss ss sI sI so}", "state", state_name(consumer), "protocol",
                     consumer->group.cooperative ? "cooperative" : "eager", "rebalances",
                     (json_int_t)consumer->totals.rebalances, "missed_records",
                     (json_int_t)consumer->totals.missed_records, "error",
                     json_readable(bytes_of(first_trouble(consumer))));
}

void kafka_consumer_metrics(const struct kafka_consumer *consumer, struct metrics *out)
{
    static const struct metric rebalances = {"outrider_subscription_rebalances_total",
                                             METRIC_COUNTER, "Assignments received from the group.",
                                             "subscription"};
    static const struct metric commits = {"outrider_subscription_commits_total", METRIC_COUNTER,
                                          "Offset commits that Kafka accepted.", "subscription"};
    static const struct metric failed = {"outrider_subscription_failed_commits_total",
                                         METRIC_COUNTER, "Offset commits that failed.",
                                         "subscription"};
    static const struct metric missed = {
        "outrider_subscription_missed_records_total", METRIC_COUNTER,
        "Records that Kafka deleted before the group had read them.", "subscription"};
    const char *name = consumer->options.name;

    metrics_add(out, &rebalances, name, (double)consumer->totals.rebalances);
    metrics_add(out, &commits, name, (double)consumer->totals.commits);
    metrics_add(out, &failed, name, (double)consumer->totals.failed_commits);
    metrics_add(out, &missed, name, (double)consumer->totals.missed_records);
}
