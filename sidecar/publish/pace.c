#include "sidecar/publish/pace.h"

enum {
    PERIOD_MS = 50,
    QUIET_RATE = 1500,
    RATE_PER_GATHER_MS = 500, /* Messages a second for each millisecond of waiting. */
    GATHER_MAX_MS = 20,
    TOPICS_PER_STRETCH = 20,
    STRETCH_MAX = 4,
};

void pace_count(struct pace *pace, uint64_t now_ms)
{
    uint64_t elapsed_ms = now_ms - pace->period_start_ms;

    if (elapsed_ms >= PERIOD_MS)
        *pace = (struct pace){now_ms, .rate = pace->count * 1000 / elapsed_ms};
    pace->count++;
}

uint64_t pace_gather_ms(const struct pace *pace, size_t topics, uint64_t now_ms)
{
    if (pace->rate < QUIET_RATE || now_ms - pace->period_start_ms >= 2 * (uint64_t)PERIOD_MS)
        return 0;
    return MIN(pace->rate / RATE_PER_GATHER_MS, GATHER_MAX_MS) *
           MIN(1 + topics / TOPICS_PER_STRETCH, STRETCH_MAX);
}
