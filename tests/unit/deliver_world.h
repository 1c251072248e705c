/* An engine with one simulated partition, an application and a clock. It checks as it runs that a
 * key has one call at a time, in order, and that no commit passes an unfinished message. */
#pragma once

#include "sidecar/deliver/engine.h"

enum fate {
    FATE_OPEN,
    FATE_ACKED,
    FATE_DEAD,
};

struct world_record {
    enum fate fate;
    uint32_t calls;
    uint32_t attempts; /* Of its dead letter. */
    uint64_t last_call_ms;
};

struct world {
    /* A test may change these at any time, but the settings only before it first runs. */
    struct subscription_settings settings;
    size_t key_count; /* A message's key is its offset modulo this. 0 for no keys. */
    size_t record_count;
    struct outcome (*answer)(struct world *world, const struct delivery *delivery);
    bool parking_stalled;
    uint64_t random;

    struct engine engine;
    struct assignment assignment;
    struct moment now;
    struct delivery *calls[64];
    size_t call_count;
    struct world_record *records;
    uint64_t calls_made;
    size_t acked;
    size_t dead;
    size_t largest_size;
};

/* With the default settings, and room for `record_count` to grow by 10,000. */
struct world *world_new(size_t record_count, size_t key_count);
void world_free(struct world *world);

/* Each round of calls takes a millisecond. They are answered in a random order. */
void world_run(struct world *world, uint64_t duration_ms);

/* Commits, and starts again as a new pod from that commit. Returns the metadata's size. */
size_t world_hand_over(struct world *world);
