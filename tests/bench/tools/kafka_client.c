#include "tests/bench/tools/kafka_client.h"

#include "base/memory.h"
#include "tests/bench/tools/tool.h"

void kafka_client_check(rd_kafka_resp_err_t code, const char *what)
{
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        tool_fail("%s: %s", what, rd_kafka_err2str(code));
}

static void set(rd_kafka_conf_t *settings, const char *name, const char *value)
{
    char why[512];

    if (rd_kafka_conf_set(settings, name, value, why, sizeof why) != RD_KAFKA_CONF_OK)
        tool_fail("%s", why);
}

static rd_kafka_t *start(rd_kafka_type_t type, rd_kafka_conf_t *settings, char **arguments)
{
    char why[512];

    set(settings, "bootstrap.servers", tool_text(arguments, "brokers"));
    set(settings, "socket.nagle.disable", "true");

    rd_kafka_t *client = rd_kafka_new(type, settings, why, sizeof why);
    if (client == NULL)
        tool_fail("%s", why);
    return client;
}

static void on_failure(rd_kafka_t *producer, const rd_kafka_message_t *record, void *context)
{
    (void)producer;
    (void)context;
    kafka_client_check(record->err, "produce");
}

rd_kafka_t *kafka_client_producer(char **arguments)
{
    rd_kafka_conf_t *settings = rd_kafka_conf_new();

    set(settings, "enable.idempotence", "true");
    set(settings, "partitioner", "murmur2_random");
    set(settings, "queue.buffering.max.kbytes", "65536");
    set(settings, "delivery.report.only.error", "true");
    rd_kafka_conf_set_dr_msg_cb(settings, on_failure);
    return start(RD_KAFKA_PRODUCER, settings, arguments);
}

rd_kafka_t *kafka_client_consumer(char **arguments)
{
    rd_kafka_conf_t *settings = rd_kafka_conf_new();

    set(settings, "group.id", tool_text(arguments, "group"));
    set(settings, "auto.offset.reset", "earliest");
    /* A full prefetch queue would idle the fetcher for a second, and make this an easy baseline. */
    set(settings, "queued.min.messages", "10000000");
    set(settings, "queued.max.messages.kbytes", "1048576");
    set(settings, "fetch.wait.max.ms", "10");
    return start(RD_KAFKA_CONSUMER, settings, arguments);
}

rd_kafka_topic_t *kafka_client_topic(rd_kafka_t *producer, struct bytes name)
{
    CLEANUP(release_memory) char *text = bytes_to_text(name);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, text, NULL);
    const rd_kafka_metadata_t *metadata = NULL;

    if (topic == NULL)
        tool_fail("topic %s: %s", text, rd_kafka_err2str(rd_kafka_last_error()));
    kafka_client_check(rd_kafka_metadata(producer, 0, topic, &metadata, 60000), "find a topic");
    rd_kafka_metadata_destroy(metadata);
    return topic;
}

void kafka_client_produce(rd_kafka_t *producer, rd_kafka_topic_t *topic, struct bytes key,
                          struct bytes value)
{
    while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, (void *)value.data,
                            value.size, key.data, key.size, NULL) < 0) {
        if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            kafka_client_check(rd_kafka_last_error(), "produce");
        rd_kafka_poll(producer, 1);
    }
}
