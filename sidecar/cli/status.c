/* `outrider status`: the state of every part of the running sidecar. */
#include "sidecar/cli/client.h"
#include "sidecar/cli/table.h"

static const struct column overview[] = {
    {"App", "app"},
    {"Version", "version"},
    {"State", "state"},
    {"Started", "started_at", CELL_AGE},
    {"Kafka reachable", "kafka.reachable"},
    {"Kafka error", "kafka.error"},
    {"Journal", "journal.state"},
    {"Journal error", "journal.error"},
    {"Damaged files", "journal.damage.copy"},
    {"Journal size", "journal.size", CELL_SIZE},
    {"Journal quota", "journal.max_size", CELL_SIZE},
    {"Accepted", "publish.accepted"},
    {"Waiting for Kafka", "publish.journaled"},
    {"Delayed", "publish.scheduled"},
    {"Dead letters", "dead_letters.total"},
    {"Dead-letter trouble", "dead_letters.trouble"},
    {"Outbox", "outbox.state"},
    {"Outbox error", "outbox.error"},
    {"Outbox relayed", "outbox.relayed"},
    {"Oldest outbox row", "outbox.oldest_at", CELL_AGE},
    {"Transactions stuck", "transactions.open.stuck"},
    {"Transactions undoing", "transactions.open.undoing"},
    {"Transactions running", "transactions.open.running"},
    {"Transactions prepared", "transactions.open.prepared"},
    {0},
};

static const struct column topic_columns[] = {
    {"TOPIC", "topic"},           {"MESSAGES", "messages", CELL_NUMBER},
    {"SIZE", "bytes", CELL_SIZE}, {"OLDEST", "oldest_at", CELL_AGE},
    {"ERROR", "error"},           {0},
};

static const struct column outbox_columns[] = {
    {"TOPIC", "topic"},
    {"OLDEST", "oldest_at", CELL_AGE},
    {"ERROR", "error"},
    {0},
};

static const struct column subscription_columns[] = {
    {"NAME", "name"},
    {"MODE", "mode"},
    {"STATE", "state"},
    {"BREAKER OPEN", "breaker_open"},
    {"BACKLOG", "backlog", CELL_NUMBER},
    {"IN FLIGHT", "in_flight", CELL_NUMBER},
    {"RETRYING", "retrying", CELL_NUMBER},
    {"ACKED", "acked", CELL_NUMBER},
    {"DEAD", "dead_lettered", CELL_NUMBER},
    {"OLDEST", "oldest_unacked_seconds", CELL_SECONDS},
    {"ERROR", "consumer.error"},
    {0},
};

static const struct column mirror_columns[] = {
    {"NAME", "name"},
    {"TO", "mirror.brokers"},
    {"STATE", "mirror.state"},
    {"COPIED", "mirror.copied", CELL_NUMBER},
    {"LAG", "mirror.lag_seconds", CELL_SECONDS},
    {"ERROR", "mirror.error"},
    {0},
};

static void print_mirrors(const json_t *subscriptions)
{
    CLEANUP(release_json) json_t *mirrors = json_array();

    for (size_t i = 0; i < json_array_size(subscriptions); i++)
        if (json_object_get(json_array_get(subscriptions, i), "mirror") != NULL)
            json_array_append(mirrors, json_array_get(subscriptions, i));
    section_print("Mirrors", mirror_columns, mirrors);
}

static void print_status(const json_t *status)
{
    fields_print(overview, status);
    section_print("Waiting for Kafka", topic_columns, member_at(status, "publish.topics"));
    section_print("Waiting in the outbox", outbox_columns, member_at(status, "outbox.topics"));
    section_print("Subscriptions", subscription_columns, member_at(status, "subscriptions"));
    print_mirrors(member_at(status, "subscriptions"));
}

static int show(const struct client *client, struct error *err)
{
    return client_show(client, (struct api_call){"GET", "/v1/status"}, print_status, err);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the state of the running sidecar",
    .details = "Kafka, the journal, each subscription and the dead letters, as this pod sees them.",
    .work = show,
};
