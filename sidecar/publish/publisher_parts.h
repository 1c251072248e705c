/* What the publisher is made of. Private to this folder. */
#pragma once

#include "sidecar/publish/delays.h"
#include "sidecar/publish/idempotency.h"
#include "sidecar/publish/publisher.h"

struct publisher {
    struct publisher_parts parts;
    struct ledger *ledger;
    struct watches watches;
    struct relay *relay;
    struct delays *delays;
    struct idempotency *keys;

    uint64_t accepted_total;
    uint64_t repeats_total;
    struct histogram storing;
};
