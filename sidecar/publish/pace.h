/* How long to gather messages before handing them to Kafka. A request costs this process and the
 * broker far more than a record does, so a busy sidecar sends fewer and fuller ones, and a quiet
 * one does not wait at all. No I/O; a zeroed pace is ready. */
#pragma once

#include "base/common.h"

struct pace {
    uint64_t period_start_ms;
    uint64_t count;     /* Of messages in this period. */
    uint64_t gather_ms; /* As the last period suggests. */
};

void pace_count(struct pace *pace, uint64_t now_ms);
uint64_t pace_gather_ms(const struct pace *pace, uint64_t now_ms);
