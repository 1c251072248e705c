/* Where a published message stands. */
#pragma once

#include "base/bytes.h"

/* The journal stores these numbers. */
enum message_state {
    STATE_UNKNOWN = 0, /* Never stored here, or too long ago. */
    STATE_SCHEDULED = 1,
    STATE_JOURNALED = 2,
    STATE_PUBLISHED = 3,
    STATE_DEAD = 4,
};

/* It owns none of its bytes. */
struct standing {
    enum message_state state;
    struct bytes topic;
    int32_t partition; /* With `offset`, once published. */
    int64_t offset;
    int64_t due_ms;         /* While scheduled. */
    struct bytes error;     /* Why it waits, or why Kafka refused it. May be null. */
    uint64_t siding_serial; /* Of a refused message, in the ledger. */
};

/* Both pointers last only for the call, and exactly one is NULL. */
struct error;
typedef void standing_fn(void *context, const struct standing *standing, const struct error *err);
