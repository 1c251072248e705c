/* The end of a running sidecar: on SIGTERM or SIGINT it stops its parts in turn, within one
 * deadline, and then stops the loop. A second signal brings the deadline near. Loop thread only. */
#pragma once

#include "sidecar/api/ops_routes.h"

struct shutdown_settings {
    uint64_t timeout_ms;
    uint64_t linger_ms;
};

extern const struct setting_table shutdown_setting_table;

struct shutdown_parts {
    struct ops *ops;
    struct http_server *api;
    struct subscriptions *subscriptions;
    struct outbox *outbox; /* May be NULL. */
    struct dead_letters *dead_letters;
    struct publisher *publisher;
    struct transactions *transactions;
    struct store *store;
};

struct shutdown;

/* Catches the signals from now on. It keeps `parts`, which must be filled before the loop runs. */
struct shutdown *shutdown_new(uv_loop_t *loop, const struct shutdown_settings *settings,
                              const struct shutdown_parts *parts);
