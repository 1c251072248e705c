#include "sidecar/publish/pace.h"

enum {
    PERIOD_MS = 50,
    RATE_PER_GATHER_MS = 1500, /* Messages a second for each millisecond of waiting. */
    GATHER_MAX_MS = 20,
};

void pace_count(struct pace *pace, uint64_t now_ms)
{
    uint64_t elapsed_ms = now_ms - pace->period_start_ms;

    if (elapsed_ms >= PERIOD_MS) {
        uint64_t rate = pace->count * 1000 / elapsed_ms;

        *pace = (struct pace){now_ms, .gather_ms = MIN(rate / RATE_PER_GATHER_MS, GATHER_MAX_MS)};
    }
    pace->count++;
}

uint64_t pace_gather_ms(const struct pace *pace, uint64_t now_ms)
{
    return now_ms - pace->period_start_ms < 2 * (uint64_t)PERIOD_MS ? pace->gather_ms : 0;
}
