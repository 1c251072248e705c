/* What operators and Kubernetes ask of a sidecar: probes, metrics, status and quiesce. Loop thread
 * only. */
#pragma once

#include "http/server.h"
#include "sidecar/deadletter/dead_letters.h"
#include "sidecar/deliver/subscriptions.h"
#include "sidecar/outbox/outbox.h"
#include "sidecar/publish/publisher.h"
#include "sidecar/transaction/transactions.h"

struct ops_parts {
    const char *app;
    uint64_t quiesce_timeout_ms; /* For a request that names none. */
    struct http_server *api;     /* Gets the probes, the status and quiesce. */
    struct http_server *probes;  /* Gets the probes and the metrics. */
    struct store *store;
    struct kafka_writer *writer;
    struct publisher *publisher;
    struct subscriptions *subscriptions;
    struct dead_letters *dead_letters;
    struct outbox *outbox; /* May be NULL. */
    struct transactions *transactions;
};

/* In the order of a sidecar's life. */
enum ops_state {
    OPS_RUNNING,
    OPS_QUIESCING,
    OPS_QUIESCED,
    OPS_STOPPING, /* It still accepts messages. */
    OPS_DRAINING, /* It accepts no more, so it is not ready. */
    OPS_CLOSING,  /* The journal must not be asked any more. */
};

struct ops;

struct ops *ops_routes_add(const struct ops_parts *parts);

/* Moves on to `state`, but never back. */
void ops_advance(struct ops *ops, enum ops_state state);
