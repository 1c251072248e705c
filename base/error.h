/* A function that can fail takes a `struct error *` last, and returns -1 or NULL after filling it.
 * Name the cause where it happens, add context on the way up, and log or answer once. */
#pragma once

#include "base/common.h"

/* Each kind is one HTTP status, so any layer's error can become an answer. */
enum error_kind {
    ERROR_INVALID,     /* 400: the input or a setting is wrong. */
    ERROR_NOT_FOUND,   /* 404 */
    ERROR_CONFLICT,    /* 409: not in the present state. */
    ERROR_TOO_LARGE,   /* 413: past a limit. */
    ERROR_REFUSED,     /* 422: well-formed, but it can never succeed. */
    ERROR_IO,          /* 500: the outcome is unknown. */
    ERROR_UNAVAILABLE, /* 503: nothing was done; try again later. */
    ERROR_TIMEOUT,     /* 504: the work goes on. */
};

struct error {
    enum error_kind kind;
    char message[508];
};

/* Both return -1. A wrapped message reads "context: cause". */
int error_set(struct error *err, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
int error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Ends work that can fail: `err` is NULL on success, and lasts only for the call. */
typedef void result_fn(void *context, const struct error *err);
