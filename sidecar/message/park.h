/* The seam through which a failed message becomes a dead letter, so that publishing and delivery
 * need not know what a dead letter is. Loop thread only. */
#pragma once

#include "sidecar/message/message.h"

enum failure_source {
    FAILURE_DELIVER, /* The application kept failing it, or rejected it. */
    FAILURE_PUBLISH, /* Kafka refused it, or a person abandoned its topic. */
};

struct failed_attempt {
    uint32_t attempt;
    int status; /* Of the application's answer; 0 if there was none. */
    int64_t at_ms;
    struct bytes error; /* In a few words, such as "HTTP 500" or "timed out after 30s". */
    struct bytes body;  /* The first 1 KiB of the answer, or null. */
};

struct failure {
    enum failure_source source;
    uint32_t attempts;
    const char *subscription; /* NULL unless it was delivered. */
    struct message message;
    int64_t offset; /* -1 if it never was in Kafka. */
    /* Oldest first, never empty. It lacks the attempts that another pod made. */
    const struct failed_attempt *history;
    size_t history_count;
};

struct park {
    /* Copies `failure`. Calls `done` once Kafka has confirmed the dead letter, however long that
     * takes, and never from within this call. Parking the same failure again, as after a crash,
     * makes the same dead letter. The caller bounds how many wait. */
    void (*call)(void *context, const struct failure *failure, done_fn *done, void *done_context);
    void *context;
};

/* Logs and parks a message that never reached Kafka. */
void park_unpublished(const struct park *park, const struct message *message, struct bytes reason,
                      done_fn *done, void *context);
