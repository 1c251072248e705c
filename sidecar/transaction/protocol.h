/* What a participant is sent, and what its answer means. It does no I/O. Any thread. */
#pragma once

#include "http/client.h"
#include "http/url.h"
#include "sidecar/transaction/machine.h"

/* Appends the URL to call for a leg, and returns the size of its origin: scheme, host and port. */
size_t protocol_url(struct buffer *out, const struct http_url *url, struct bytes id,
                    const struct transaction *transaction, size_t leg);

/* Appends the request's body, and its headers as http_lines_append makes them. */
void protocol_request(struct buffer *body, struct buffer *headers,
                      const struct transaction *transaction, size_t leg);

/* The report borrows from `answer` and `error`. */
struct call_report protocol_report(const struct transaction *transaction, size_t leg,
                                   const struct http_answer *answer, struct buffer *error);
