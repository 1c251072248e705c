/* What a failed call costs its message, and when the message is tried again. No I/O. */
#pragma once

#include "sidecar/deliver/delivery.h"
#include "sidecar/deliver/settings.h"

struct circumstances {
    uint64_t now_ms;
    uint64_t random;
    bool ran_alone;        /* No other call overlapped this one. */
    bool others_succeeded; /* Since the message's previous call. */
    bool breaker_shields;
};

/* The message's state after `outcome`, which is not an ack. */
struct retry_state retry_after_failure(const struct retry_settings *settings,
                                       const struct delivery *delivery,
                                       const struct outcome *outcome,
                                       const struct circumstances *around);

/* Whether the next call must have the application to itself, so that a crash has one suspect. */
bool retry_must_run_alone(const struct retry_settings *settings, const struct delivery *delivery);
