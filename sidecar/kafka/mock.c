#include "sidecar/kafka/mock.h"

#include "base/memory.h"
#include "sidecar/kafka/handle.h"

#include <librdkafka/rdkafka_mock.h>

static const struct property quick[] = {
    {"allow.auto.create.topics", "true"},
    /* A fetch that finds nothing waits this out, whatever arrives meanwhile. */
    {"fetch.wait.max.ms", "25"},
    /* Each rebalance but the first takes this long, less a second. */
    {"session.timeout.ms", "3000"},
    {"heartbeat.interval.ms", "500"},
};

struct kafka_mock {
    struct kafka_settings host_settings;
    struct kafka_handle *host;
    rd_kafka_mock_cluster_t *cluster;
    struct property properties[COUNT_OF(quick) + 1];
};

struct kafka_mock *kafka_mock_start(struct kafka_settings *settings, struct error *err)
{
    const struct kafka_handle_options options = {.role = KAFKA_ROLE_ADMIN};
    struct kafka_mock *mock = NEW(struct kafka_mock);

    mock->host = kafka_handle_new(&mock->host_settings, &options, err);
    if (mock->host == NULL) {
        free(mock);
        return NULL;
    }
    mock->cluster = rd_kafka_mock_cluster_new(kafka_handle_client(mock->host), 1);
    if (mock->cluster == NULL) {
        kafka_handle_free(mock->host);
        free(mock);
        error_set(err, ERROR_IO, "the in-memory broker cannot listen on a loopback port");
        return NULL;
    }
    mock->properties[0] =
        (struct property){"bootstrap.servers", rd_kafka_mock_cluster_bootstraps(mock->cluster)};
    for (size_t i = 0; i < COUNT_OF(quick); i++)
        mock->properties[i + 1] = quick[i];
    settings->properties = (struct properties){mock->properties, COUNT_OF(mock->properties)};
    settings->in_memory = true;
    return mock;
}
