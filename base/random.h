/* Random numbers. */
#pragma once

#include "base/common.h"

/* From the kernel: for ids and seeds. Any thread. */
uint64_t random_seed(void);

/* The next of a repeatable series, so that jitter can be simulated. Any seed will do. */
uint64_t random_next(uint64_t *state);
