/* The sink that leases messages to an application which asks for them. Loop thread only. */
#pragma once

#include <uv.h>

#include "sidecar/deliver/settings.h"
#include "sidecar/deliver/sink.h"

struct pull;

/* One request for messages. The caller fills the first part, and zeroes the rest. */
struct puller {
    size_t count_max;
    size_t size_max; /* A larger message comes alone. */
    /* A message is leased to it. The arguments last only for the call. */
    void (*add)(struct puller *puller, const struct delivery *delivery, struct bytes receipt);
    /* Ends a wait: it has messages, and no more are ready. */
    void (*done)(struct puller *puller);

    size_t count;
    size_t size;
    bool waiting;
    struct list link;
};

struct pull *pull_new(uv_loop_t *loop, const struct subscription_settings *settings,
                      struct sink_owner owner);
struct sink *pull_sink(struct pull *pull);
const char *pull_site(const struct pull *pull); /* The sidecar's, or NULL. */

/* Adds what is ready, from within this call. False if there is nothing: then the puller waits,
 * until `done` or pull_cancel. */
bool pull_request(struct pull *pull, struct puller *puller);
void pull_cancel(struct puller *puller);

/* Both are false for a stale receipt: its lease has ended, or never was. */
bool pull_settle(struct pull *pull, struct bytes receipt, const struct outcome *outcome);
/* The lease then ends `timeout_ms` from now; 0 stands for the subscription's `timeout`. */
bool pull_extend(struct pull *pull, struct bytes receipt, uint64_t timeout_ms);
