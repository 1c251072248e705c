/* Every latency of a run, so that percentiles are exact. A zeroed one is empty. */
#pragma once

#include <jansson.h>

#include "base/common.h"

struct latencies {
    uint64_t *samples_us;
    size_t count;
    size_t capacity;
};

void latencies_add(struct latencies *latencies, uint64_t latency_us);

/* Adds `p50_ms` and `p99_ms` to `report` if there are samples, frees those, and returns `report`.
 */
json_t *latencies_move_to(struct latencies *latencies, json_t *report);
