/* Decides when the catalog catches up with the dead-letter topic, and lets a question through only
 * once it has. Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/deadletter/indexer.h"

struct letter_follower_parts {
    uv_loop_t *loop;
    struct letter_indexer *indexer;
    struct letter_tasks *tasks; /* The indexer's. */
    uint64_t refresh_ms;
};

struct letter_follower;

struct letter_follower *letter_follower_new(const struct letter_follower_parts *parts);

/* Runs `question` on a catalog that has all that Kafka confirmed before this call. If that takes
 * more than a few seconds, the question ends with ERROR_UNAVAILABLE instead. */
void letter_follower_ask(struct letter_follower *follower, struct letter_task *question);

/* Says that the topic has changed, so that the total is soon right again. */
void letter_follower_nudge(struct letter_follower *follower);
