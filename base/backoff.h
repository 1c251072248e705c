/* Exponential backoff. It does no I/O: the caller brings the randomness. */
#pragma once

#include "base/common.h"

struct backoff {
    uint64_t delay_ms;
    double multiplier;
    uint64_t max_delay_ms;
};

/* The wait after failure number `failures` (from 1). Jitter takes up to a fifth off it, so it never
 * passes `max_delay_ms`; a `random` of 0 takes nothing off. */
uint64_t backoff_delay_ms(const struct backoff *backoff, uint64_t failures, uint64_t random);
