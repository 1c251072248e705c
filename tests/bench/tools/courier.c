/* Times the way from one cluster to another, or within one. It produces `count` records to `topic`
 * at `brokers`, `rate` a second, and reads them at `far_brokers`, after `warm_up` that are not
 * timed. The stencil's patterns are "KEY VALUE". A record's time starts when it is due. */
#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/kafka_client.h"
#include "tests/bench/tools/latencies.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tally.h"
#include "tests/bench/tools/tool.h"

enum {
    PATIENCE_US = 120000000
};

struct courier {
    rd_kafka_t *producer;
    rd_kafka_t *consumer;
    rd_kafka_topic_t *topic;
    struct stencil *stencil;
    uint64_t rate;
};

static bool receive(const struct courier *courier, struct latencies *latencies)
{
    rd_kafka_message_t *record = rd_kafka_consumer_poll(courier->consumer, 1);
    uint64_t due_us = 0;

    if (record == NULL)
        return false;
    kafka_client_check(record->err, "consume");
    struct bytes value = bytes_at(record->payload, record->len);

    if (!tally_find(&value, BYTES("\"sent\":\""), STENCIL_TIME_DIGITS, &due_us))
        tool_fail("a record does not say when it was sent");
    latencies_add(latencies, clock_steady_us() - due_us);
    rd_kafka_message_destroy(record);
    return true;
}

static json_t *carry(const struct courier *courier, uint64_t count)
{
    uint64_t started_us = clock_steady_us();
    uint64_t heard_us = started_us;
    struct latencies latencies = {0};

    for (uint64_t sent = 0; latencies.count < count;) {
        uint64_t due_us = started_us + sent * 1000000 / courier->rate;
        uint64_t now_us = clock_steady_us();

        if (sent < count && due_us <= now_us) {
            struct bytes value = stencil_next(courier->stencil, due_us);
            struct bytes key = bytes_split(&value, ' ');

            kafka_client_produce(courier->producer, courier->topic, key, value);
            sent++;
        } else if (receive(courier, &latencies)) {
            heard_us = now_us;
        } else if (now_us - heard_us > PATIENCE_US) {
            tool_fail("only %zu records came", latencies.count);
        }
    }
    return latencies_move_to(&latencies, json_pack("{sI so}", "count", (json_int_t)count, "seconds",
                                                   tool_seconds(clock_steady_us() - started_us)));
}

static rd_kafka_t *start_far_consumer(char **arguments)
{
    CLEANUP(release_memory)
    char *brokers = text_format("brokers=%s", tool_text(arguments, "far_brokers"));
    char group[] = "group=courier";
    rd_kafka_t *consumer = kafka_client_consumer((char *[]){arguments[0], brokers, group, NULL});
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(1);

    for (uint64_t i = 0; i < tool_number(arguments, "partitions"); i++)
        rd_kafka_topic_partition_list_add(partitions, tool_text(arguments, "topic"), (int32_t)i)
            ->offset = RD_KAFKA_OFFSET_BEGINNING;
    rd_kafka_poll_set_consumer(consumer);
    kafka_client_check(rd_kafka_assign(consumer, partitions), "assign");
    rd_kafka_topic_partition_list_destroy(partitions);
    return consumer;
}

int main(int count, char **arguments)
{
    struct courier courier = {
        .producer = kafka_client_producer(arguments),
        .consumer = start_far_consumer(arguments),
        .stencil = stencil_open(arguments),
        .rate = tool_number(arguments, "rate"),
    };

    (void)count;
    courier.topic = kafka_client_topic(courier.producer, bytes_of(tool_text(arguments, "topic")));
    json_decref(carry(&courier, tool_number(arguments, "warm_up")));
    tool_report(carry(&courier, tool_number(arguments, "count")));

    rd_kafka_topic_destroy(courier.topic);
    rd_kafka_destroy(courier.producer);
    rd_kafka_consumer_close(courier.consumer);
    rd_kafka_destroy(courier.consumer);
    stencil_free(courier.stencil);
    return 0;
}
