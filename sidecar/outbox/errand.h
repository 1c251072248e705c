/* One trip to the database, off the loop. Private to this folder. The loop fills an errand, leaves
 * it alone while a worker runs it, and then reads what came of it. */
#pragma once

#include "sidecar/outbox/row.h"
#include "sidecar/outbox/scan.h"

enum errand_kind {
    ERRAND_LOCK, /* Connects first, if need be. */
    ERRAND_LIST,
    ERRAND_LOAD,
    ERRAND_SETTLE,
    ERRAND_DELETE,
    ERRAND_PING,
    ERRAND_CLOSE,
};

struct errand {
    const struct outbox_settings *settings;
    const struct message_limits *limits;
    const struct scan *scan;
    struct outbox_table *table; /* NULL while there is no connection, as after any failure. */

    enum errand_kind kind;
    struct batch finished; /* Deleted first, whatever the kind. */
    struct batch picked;
    struct listing listing;

    bool failed;
    struct error failure;
    bool has_lock;
    bool has_news;
    bool is_settled;
    int64_t marked;
    uint64_t started_us; /* By the steady clock. */
    uint64_t took_us;    /* Without the deleting. */
};

void errand_run(struct errand *errand);
