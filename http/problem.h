/* RFC 9457 problem documents. Any thread. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define PROBLEM_CONTENT_TYPE "application/problem+json"

/* Why the server itself turns a request away, with statuses that no other layer needs. */
struct refusal {
    int status;
    char detail[508];
};

/* Returns -1. */
int refusal_set(struct refusal *refusal, int status, const char *format, ...) PRINTF_LIKE(3, 4);

int problem_status(enum error_kind kind);

/* Appends a document, which is UTF-8 whatever `detail` holds. Releases `extra`, which may be NULL.
 */
void problem_write(struct buffer *out, int status, const char *detail, json_t *extra);
