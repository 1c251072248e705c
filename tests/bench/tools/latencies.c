#include "tests/bench/tools/latencies.h"

#include "base/memory.h"

void latencies_add(struct latencies *latencies, uint64_t latency_us)
{
    latencies->samples_us = memory_grow(latencies->samples_us, &latencies->capacity,
                                        latencies->count + 1, sizeof latency_us);
    latencies->samples_us[latencies->count++] = latency_us;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static json_t *percentile_ms(const struct latencies *sorted, size_t percent)
{
    size_t rank = sorted->count * percent / 100;

    return json_real((double)sorted->samples_us[rank] / 1000);
}

json_t *latencies_move_to(struct latencies *latencies, json_t *report)
{
    if (latencies->count > 0) {
        qsort(latencies->samples_us, latencies->count, sizeof(uint64_t), ascending);
        json_object_set_new(report, "p50_ms", percentile_ms(latencies, 50));
        json_object_set_new(report, "p99_ms", percentile_ms(latencies, 99));
    }
    free(latencies->samples_us);
    *latencies = (struct latencies){0};
    return report;
}
