/* How long to gather messages before handing them to Kafka. A request costs this process and the
 * broker far more than a record does, so a busy sidecar sends fewer and fuller ones, and a quiet
 * one does not wait at all. No I/O; a zeroed pace is ready. */
#pragma once

#include "base/common.h"

struct pace {
    uint64_t period_start_ms;
    uint64_t count; /* Of messages in this period. */
    uint64_t rate;  /* A second, in the last period. */
};

void pace_count(struct pace *pace, uint64_t now_ms);
/* Each topic needs requests of its own, so more of them gather for longer. */
uint64_t pace_gather_ms(const struct pace *pace, size_t topics, uint64_t now_ms);
