/* Baseline: a direct librdkafka producer, which also fills topics for consumers. The stencil's
 * patterns are "KEY VALUE". After `warm_up` messages it sends `count`, or as many as fit in
 * `duration_ms`, to each of the comma-separated `topics` in turn, and waits for Kafka's answer. */
#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/kafka_client.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tool.h"

struct source {
    rd_kafka_t *producer;
    rd_kafka_topic_t **topics;
    size_t topic_count;
    struct stencil *stencil;
};

static uint64_t produce(const struct source *source, uint64_t count_max, uint64_t deadline_us)
{
    uint64_t count = 0;

    for (uint64_t now_us = clock_steady_us(); count < count_max && now_us < deadline_us; count++) {
        struct bytes value = stencil_next(source->stencil, now_us);
        struct bytes key = bytes_split(&value, ' ');

        kafka_client_produce(source->producer, source->topics[count % source->topic_count], key,
                             value);
        now_us = clock_steady_us();
    }
    /* Only failures are reported, so no event would end one long flush early. */
    while (rd_kafka_flush(source->producer, 1) == RD_KAFKA_RESP_ERR__TIMED_OUT)
        continue;
    return count;
}

int main(int count, char **arguments)
{
    struct source source = {.producer = kafka_client_producer(arguments),
                            .stencil = stencil_open(arguments)};
    struct bytes names = bytes_of(tool_text(arguments, "topics"));
    size_t capacity = 0;

    (void)count;
    do {
        source.topics =
            memory_grow(source.topics, &capacity, source.topic_count + 1, sizeof *source.topics);
        source.topics[source.topic_count++] =
            kafka_client_topic(source.producer, bytes_split(&names, ','));
    } while (!bytes_is_null(names));
    produce(&source, tool_number(arguments, "warm_up"), UINT64_MAX);

    uint64_t started_us = clock_steady_us();
    uint64_t started_cpu_us = tool_cpu_us();
    uint64_t sent = produce(&source, tool_number(arguments, "count"),
                            started_us + tool_number(arguments, "duration_ms") * 1000);
    tool_report(tool_work_done(sent, started_us, started_cpu_us));

    for (size_t i = 0; i < source.topic_count; i++)
        rd_kafka_topic_destroy(source.topics[i]);
    free(source.topics);
    rd_kafka_destroy(source.producer);
    stencil_free(source.stencil);
    return 0;
}
