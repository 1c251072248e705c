/* What a request's headers say about its body. It does no I/O. */
#pragma once

#include "http/headers.h"
#include "http/problem.h"

struct framing {
    uint64_t size; /* 0 if it is chunked. */
    bool chunked;
    bool awaits_continue;
};

/* Refuses headers that leave the body's end in doubt, and a body that is not sent as it is. */
int framing_read(struct http_headers headers, struct framing *out, struct refusal *refusal);
