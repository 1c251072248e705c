/* What went wrong with each message, kept for its dead letter. No I/O. */
#pragma once

#include "sidecar/deliver/delivery.h"
#include "sidecar/message/park.h"

enum {
    HISTORY_NOTES_MAX = 16,
    HISTORY_TEXT_SIZE_MAX = 1024,
};

/* The memory of all the histories of one subscription. */
struct histories {
    size_t size;
    size_t size_max;
};

/* Notes a failed call, before the delivery counts it. A message keeps one note for each of its
 * first attempts and one for its last. Past `size_max` nothing is noted; a quarter of the
 * room is reserved for the failures that were `final`. */
void history_add(struct histories *all, struct delivery *delivery, const struct outcome *outcome,
                 bool final, int64_t wall_ms);
void history_clear(struct histories *all, struct delivery *delivery);

/* A `struct failure` with the memory that it points to. It lasts as long as its delivery. */
struct failure_report {
    struct failure failure;
    struct failed_attempt attempts[HISTORY_NOTES_MAX + 1];
    char summary[32];
};

void history_report(const struct delivery *delivery, const char *subscription, int64_t wall_ms,
                    struct failure_report *out);
