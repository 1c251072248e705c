/* The HTTP form of a message: its value is the body, and the rest travels in headers. Any thread.
 */
#pragma once

#include "http/headers.h"
#include "sidecar/message/publication.h"

/* Adds the one message of a request to `out`, and sets the idempotency key. */
int http_form_read(struct bytes topic, struct http_headers headers, struct bytes body,
                   const struct message_limits *limits, struct publication *out, struct error *err);

/* The same for a request whose body is a batch. Headers that describe one message are refused. */
int http_form_read_batch(struct http_headers headers, struct bytes body,
                         const struct message_limits *limits, struct publication *out,
                         struct error *err);

/* Whether it is a trace header, which a client's retry of the same message may change. */
bool header_is_trace(struct bytes name);

/* Where and when a pushed message was read. */
struct push_details {
    int64_t offset;
    uint32_t attempt;
    bool replay;
    /* For a message without a usable one. NULL means JSON if it is JSON, and otherwise octets. */
    const char *content_type;
    struct bytes site; /* Where it was first written, or null. */
};

/* Appends all the request headers of a push to `lines` (see http_lines_append): Content-Type,
 * Outrider-Id, -Topic, -Partition, -Offset, -Timestamp, -Site, -Attempt, -Replay, -Key, -Tombstone
 * and -Headers, and the trace and CloudEvents headers. Any message gives valid HTTP. */
void http_form_write(struct buffer *lines, const struct message *message,
                     const struct push_details *details);
