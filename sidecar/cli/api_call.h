/* A call to the API of the running sidecar, for the commands that are its clients. */
#pragma once

#include "sidecar/cli/config.h"

struct api_call {
    const char *method;
    const char *target;       /* The path and the query, percent-encoded. */
    const char *content_type; /* NULL without a body. */
    struct bytes body;
    uint64_t timeout_ms;
    struct bytes headers; /* Further ones, made by http_lines_append. */
};

/* Runs the loop until the answer is there, and appends the body of a 2xx to `answer`. Any other
 * fails with the problem's detail and the kind that its status stands for. None is ERROR_IO. */
int api_call(const struct config *config, const struct api_call *call, struct buffer *answer,
             struct error *err);
