/* An HTTP server on the event loop. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

struct http_server;

/* A request whose body has arrived. It is also the pending reply: it lasts, with all the bytes that
 * it lends, until it is answered, exactly once, in its handler or later. An answer to a client that
 * has left is dropped. */
struct http_request;

struct http_route {
    const char *method;
    const char *path; /* A segment such as "{topic}" matches any one. */
    void (*handle)(void *context, struct http_request *request);
    const char *const *query; /* The parameters that it takes, up to NULL. Others get a 400. */
};

/* Adds `routes`, up to an empty row. A body over `body_size_max` gets 413 and is not kept. */
void http_server_route(struct http_server *server, const struct http_route *routes,
                       size_t body_size_max, void *context);

/* These give null bytes for what is absent. Path and query values are percent-decoded. */
struct bytes http_path_value(const struct http_request *request, const char *name);
struct bytes http_query_value(const struct http_request *request, const char *name);
struct bytes http_header_value(const struct http_request *request, const char *name);
struct bytes http_body(const struct http_request *request); /* Never null. */

/* Both leave `*out` as it is if the parameter is absent. */
int http_query_number(const struct http_request *request, const char *name, uint64_t min,
                      uint64_t max, uint64_t *out, struct error *err);
int http_query_duration(const struct http_request *request, const char *name, uint64_t max_ms,
                        uint64_t *out_ms, struct error *err);

/* Frees the body of a request that will wait, so that other requests get the room. */
void http_drop_body(struct http_request *request);

/* Takes `*body` and leaves it empty. */
void http_reply(struct http_request *request, int status, const char *content_type,
                struct buffer *body);
/* Releases `body`. */
void http_reply_json(struct http_request *request, int status, json_t *body);
/* An RFC 9457 problem document, with the members of `extra` (released; may be NULL). */
void http_reply_problem(struct http_request *request, const struct error *err, json_t *extra);

enum http_interruption {
    HTTP_DEADLINE_PASSED,
    HTTP_CLIENT_LEFT,
    HTTP_SERVER_STOPPING,
};

/* For a request that may wait long. Unless it is answered first, `interrupted` is called once, and
 * must answer it. */
void http_wait(struct http_request *request, uint64_t timeout_ms,
               void (*interrupted)(void *context, enum http_interruption why), void *context);
