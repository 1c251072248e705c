/* What outbox.c, which runs the relay, shares with report.c. */
#pragma once

#include "base/timer.h"
#include "sidecar/outbox/errand.h"
#include "sidecar/outbox/lanes.h"
#include "sidecar/outbox/outbox.h"

enum outbox_state {
    OUTBOX_CONNECTING,
    OUTBOX_STANDBY,
    OUTBOX_RELAYING,
    OUTBOX_YIELDING, /* The lock is gone or given up, and the writer still has rows to return. */
    OUTBOX_STOPPED,
};

struct outbox {
    const struct outbox_settings *settings;
    struct outbox_parts parts;
    enum outbox_state state;
    struct timer *timer;
    char *error;
    uint64_t failures;
    uint64_t takeovers_total;

    struct errand errand;
    bool is_on_errand;
    uint64_t lock_due_ms;

    /* No other pod can have the lock before `lease_end_ms`. */
    uint64_t lease_end_ms;
    struct timer *lease_timer;

    struct lanes *lanes; /* Made with the first lock, so that a standby has no producer. */
    struct scan scan;
    bool may_have_rows;
    uint64_t list_due_ms;
    uv_poll_t *news; /* Watches the connection between errands, if rows are announced on it. */
    int news_socket;

    bool is_stopping;
    uint64_t last_load_ms;
    struct timer *stop_timer;
    done_fn *stopped;
    void *stopped_context;
};
