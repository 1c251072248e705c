#include "base/backoff.h"

#include <math.h>

uint64_t backoff_delay_ms(const struct backoff *backoff, uint64_t failures, uint64_t random)
{
    if (backoff->delay_ms == 0)
        return 0;
    double growth = pow(backoff->multiplier, (double)(MAX(failures, 1) - 1));
    uint64_t delay_ms =
        (uint64_t)fmin((double)backoff->delay_ms * growth, (double)backoff->max_delay_ms);

    return delay_ms - random % (delay_ms / 5 + 1);
}
