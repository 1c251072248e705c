/* Baseline: a direct librdkafka consumer, which reads `count` records of the comma-separated
 * `topics`. Time counts from the first record, so joining the group is left out. */
#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/kafka_client.h"
#include "tests/bench/tools/tool.h"

static void subscribe(rd_kafka_t *consumer, struct bytes names)
{
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);

    while (!bytes_is_null(names)) {
        CLEANUP(release_memory) char *name = bytes_to_text(bytes_split(&names, ','));

        rd_kafka_topic_partition_list_add(topics, name, RD_KAFKA_PARTITION_UA);
    }
    kafka_client_check(rd_kafka_subscribe(consumer, topics), "subscribe");
    rd_kafka_topic_partition_list_destroy(topics);
}

static void consume_one(rd_kafka_t *consumer)
{
    rd_kafka_message_t *record = rd_kafka_consumer_poll(consumer, 60000);

    if (record == NULL)
        tool_fail("no record came for a minute");
    kafka_client_check(record->err, "consume");
    rd_kafka_message_destroy(record);
}

int main(int count, char **arguments)
{
    rd_kafka_t *consumer = kafka_client_consumer(arguments);
    uint64_t wanted = tool_number(arguments, "count");
    uint64_t started_cpu_us = tool_cpu_us();

    (void)count;
    rd_kafka_poll_set_consumer(consumer);
    subscribe(consumer, bytes_of(tool_text(arguments, "topics")));
    consume_one(consumer);

    uint64_t started_us = clock_steady_us();
    for (uint64_t read = 1; read < wanted; read++)
        consume_one(consumer);
    tool_report(tool_work_done(wanted, started_us, started_cpu_us));

    rd_kafka_consumer_close(consumer);
    rd_kafka_destroy(consumer);
    return 0;
}
