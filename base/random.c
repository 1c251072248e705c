#include "base/random.h"

#include <uv.h>
#include <xxhash.h>

uint64_t random_seed(void)
{
    uint64_t seed = 0;
    int status = uv_random(NULL, NULL, &seed, sizeof(seed), 0, NULL);

    INVARIANT(status == 0);
    return seed;
}

uint64_t random_next(uint64_t *state)
{
    ++*state;
    return XXH3_64bits(state, sizeof(*state));
}
