/* The headers of a letter's head. Private to record_write.c and record_read.c. */
#pragma once

#include "sidecar/deadletter/record.h"

enum field {
    FIELD_FORMAT,
    FIELD_APP,
    FIELD_SOURCE,
    FIELD_SUBSCRIPTION,
    FIELD_TOPIC,
    FIELD_PARTITION,
    FIELD_OFFSET,
    FIELD_TIMESTAMP,
    FIELD_ATTEMPTS,
    FIELD_REPLAYS,
    FIELD_ERROR,
    FIELD_DEAD_AT,
    FIELD_MESSAGE_ID,
    FIELD_KEY,
    FIELD_TOMBSTONE,
    FIELD_KEY_HASH,
    FIELD_PARTS,
    FIELD_SIZE,
    FIELD_CHECKSUM,
    FIELD_HISTORY,
    FIELD_COUNT,
};

static const char *const FIELD_NAMES[FIELD_COUNT] = {
    [FIELD_FORMAT] = "outrider-letter",
    [FIELD_APP] = "outrider-app",
    [FIELD_SOURCE] = "outrider-source",
    [FIELD_SUBSCRIPTION] = "outrider-subscription",
    [FIELD_TOPIC] = "outrider-topic",
    [FIELD_PARTITION] = "outrider-partition",
    [FIELD_OFFSET] = "outrider-offset",
    [FIELD_TIMESTAMP] = "outrider-timestamp",
    [FIELD_ATTEMPTS] = "outrider-attempts",
    [FIELD_REPLAYS] = "outrider-replays",
    [FIELD_ERROR] = "outrider-error",
    [FIELD_DEAD_AT] = "outrider-dead-at",
    [FIELD_KEY] = "outrider-key",
    [FIELD_MESSAGE_ID] = "outrider-message-id",
    [FIELD_TOMBSTONE] = "outrider-tombstone",
    [FIELD_KEY_HASH] = "outrider-key-hash",
    [FIELD_PARTS] = "outrider-parts",
    [FIELD_SIZE] = "outrider-size",
    [FIELD_CHECKSUM] = "outrider-checksum",
    [FIELD_HISTORY] = "outrider-history",
};

#define FORMAT BYTES("1")
#define ORIGINAL_HEADER BYTES("outrider-header-")

enum {
    /* Kafka's lengths are signed, so each of a header's two can be a byte longer than packed. */
    HEADER_OVERHEAD = 2,
};
