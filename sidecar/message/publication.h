/* What one request asks to publish. json_form.h and http_form.h fill it. Any thread. */
#pragma once

#include "sidecar/message/limits.h"
#include "sidecar/message/message.h"

enum due_kind {
    DUE_NOW,
    DUE_AFTER, /* `ms` is a delay, above 0. */
    DUE_AT,    /* `ms` is a wall time, which may have passed. */
};

/* As the client gave it, so that a repeated request compares equal. */
struct due {
    enum due_kind kind;
    int64_t ms;
};

struct publication_entry {
    struct message message; /* With a null id and a timestamp of 0. */
    struct due due;
};

/* Zeroed at first. Its messages point into the request and into its own memory, so both must
 * outlast them. */
struct publication {
    struct publication_entry *entries;
    size_t count;
    struct bytes idempotency_key; /* Without quotes, or null. */

    size_t capacity;
    struct publication_block *blocks;
};

/* Needed after a failure too. Leaves it zeroed, and suits CLEANUP. */
void publication_free(struct publication *publication);

/* Copies `bytes` to memory that stays in place until the publication is freed. */
struct bytes publication_keep(struct publication *publication, struct bytes bytes);

/* The checks that hold for every form: topic, size and header names. */
int publication_check(const struct message *message, const struct message_limits *limits,
                      struct error *err);

/* Adds an entry, after those checks and that of the count. */
int publication_add(struct publication *publication, const struct publication_entry *entry,
                    const struct message_limits *limits, struct error *err);

/* A delay of 0 leaves `*due` as it is. */
int due_parse_delay(struct bytes text, struct due *due, struct error *err);
int due_parse_time(struct bytes text, struct due *due, struct error *err);

int partition_parse(struct bytes text, int32_t *partition, struct error *err);
