/* Turns the messages that the engine gives up into dead letters, a bounded number at a time. Each
 * holds its offset and its lane until Kafka has the letter. Loop thread only. */
#pragma once

#include "base/timer.h"
#include "sidecar/deliver/engine.h"

/* The owner fills the first three and zeroes the rest. */
struct parking {
    struct engine *engine;
    struct park park;
    struct timer *wake; /* Fired when the engine has news. */

    size_t count;
    size_t size;
    uint64_t confirmed;
};

void parking_work(struct parking *parking);

/* For a parking delivery that is about to be dropped. Its letter is still written. */
void parking_withdraw(struct delivery *delivery);
