/* An HTTP client on the event loop. It keeps connections open between calls, uses no proxy, follows
 * no redirect, and never sends a request twice. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "http/headers.h"

struct http_client;

struct http_client *http_client_new(uv_loop_t *loop);
/* Cancels the calls in flight. Not from within a callback of this client. */
void http_client_free(struct http_client *client);

struct http_call_options {
    const char *method;      /* NULL means POST. */
    const char *url;         /* http or https. */
    const char *unix_socket; /* A path to connect to in place of the URL's host, or NULL. */
    struct bytes headers;    /* Made by http_lines_append. No Content-Type is added to them. */
    struct bytes body;       /* Borrowed until the call ends or is cancelled. All else is copied. */
    uint64_t timeout_ms;     /* Of the whole call; 0 for none. */
    size_t answer_size_max;  /* More of the answer's body is read and dropped. */
};

enum http_outcome {
    HTTP_ANSWERED,
    HTTP_UNREACHABLE, /* The server took no request: no connection, or one that it had closed. */
    HTTP_TIMED_OUT,   /* The request was sent, and no answer came in time. */
    HTTP_RESET, /* The connection broke, or what came was not HTTP. The request may have run. */
};

/* It lasts only for the callback. */
struct http_answer {
    enum http_outcome outcome;
    const char *error; /* The cause in a few words, without the URL. NULL if answered. */
    int status;        /* 0 unless answered. */
    struct http_headers headers;
    struct bytes body; /* Never null. */
    bool body_is_cut;  /* It was over `answer_size_max`, or did not arrive whole. */
};

typedef void http_answer_fn(void *context, const struct http_answer *answer);

/* It lasts until its callback starts, or until it is cancelled. */
struct http_call;

/* Calls `done` once, never from within this call. `done` may start and cancel other calls. */
struct http_call *http_client_call(struct http_client *client,
                                   const struct http_call_options *options, http_answer_fn *done,
                                   void *context);
/* `done` is not called. */
void http_call_cancel(struct http_call *call);

/* Reads Retry-After, in seconds or as a date. False if there is none that makes sense. */
bool http_answer_retry_after(const struct http_answer *answer, uint64_t *delay_ms);
