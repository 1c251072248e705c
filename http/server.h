/* An HTTP server on the event loop. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/metrics.h"
#include "base/settings.h"
#include "http/headers.h"

struct http_settings {
    uint64_t max_connections;
    uint64_t idle_timeout_ms;
    uint64_t request_timeout_ms;
    uint64_t body_memory;
    struct texts allowed_hosts;
};

extern const struct setting_table http_setting_table;

struct http_listener {
    const char *address; /* See http/address.h. */
    const char *token;   /* Or NULL, which only loopback and Unix sockets allow. */
    bool unguarded;      /* For probes and metrics: any Host, any Origin, no token. */
};

struct http_server;

/* Listens at once, and serves when the loop runs. Keeps `settings` and the token. */
struct http_server *http_server_new(uv_loop_t *loop, const struct http_settings *settings,
                                    const struct http_listener *listener, struct error *err);

/* Calls `handled` after each handler, since one turn of the loop may run hundreds of them. */
void http_server_watch(struct http_server *server, done_fn *handled, void *context);

/* Where it listens, with the real port in place of 0. */
const char *http_server_address(const struct http_server *server);

/* Stops listening, interrupts waiting requests, and answers new ones with 503. Calls `done` once
 * every request in progress has had its answer sent, or after `timeout_ms`. */
void http_server_stop(struct http_server *server, uint64_t timeout_ms, done_fn *done,
                      void *context);

json_t *http_server_status(const struct http_server *server);
void http_server_metrics(const struct http_server *server, struct metrics *out);

/* A request whose body has arrived. It is also the pending reply: it lasts, with all the bytes that
 * it lends, until it is answered, exactly once, in its handler or later. An answer to a client that
 * has left is dropped. */
struct http_request;

struct http_route {
    const char *method;
    const char *path; /* A segment such as "{topic}" matches any one. */
    void (*handle)(void *context, struct http_request *request);
    const char *const *query; /* The parameters that it takes, up to NULL. Others get a 400. */
    bool needs_no_token;      /* Host and Origin are checked all the same. */
};

/* Adds `routes`, up to an empty row, and keeps them. Where several paths match, the one with a
 * fixed segment earliest wins. A GET route answers HEAD too.
 * A body over `body_size_max` gets 413 and is not kept. */
void http_server_route(struct http_server *server, const struct http_route *routes,
                       size_t body_size_max, void *context);

/* These give null bytes for what is absent. Path and query values are percent-decoded. */
struct bytes http_path_value(const struct http_request *request, const char *name);
struct bytes http_query_value(const struct http_request *request, const char *name);
struct bytes http_body(const struct http_request *request); /* Never null. */
struct http_headers http_request_headers(const struct http_request *request);

/* Both leave `*out` as it is if the parameter is absent. */
int http_query_number(const struct http_request *request, const char *name, uint64_t min,
                      uint64_t max, uint64_t *out, struct error *err);
int http_query_duration(const struct http_request *request, const char *name, uint64_t max_ms,
                        uint64_t *out_ms, struct error *err);

/* Frees a body that has been copied. Its room stays taken, and so bounds the copies. */
void http_free_body(struct http_request *request);
/* Frees the body of a request that will wait, so that other requests get the room. */
void http_drop_body(struct http_request *request);

/* Adds a header to the coming answer. It copies both, and leaves out one that is not valid HTTP. */
void http_add_header(struct http_request *request, const char *name, struct bytes value);

/* Without a body, as for 204. */
void http_reply_empty(struct http_request *request, int status);
/* Takes `*body` and leaves it empty. */
void http_reply(struct http_request *request, int status, const char *content_type,
                struct buffer *body);
/* Copies `body`: the cheapest way to give a short answer. */
void http_reply_bytes(struct http_request *request, int status, const char *content_type,
                      struct bytes body);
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
 * must answer it. While the server stops, that happens at once, though not within this call. */
void http_wait(struct http_request *request, uint64_t timeout_ms,
               void (*interrupted)(void *context, enum http_interruption why), void *context);
