/* What the server's files share. Nothing outside http/ includes this.
 *
 *   server.c          starts, drives and stops libmicrohttpd
 *   connection.c      each connection's deadline, and noticing that its client has left
 *   request.c         a request, from its first line to its handler
 *   request_values.c  what the handler reads from it
 *   reply.c           the answer, and the wait for it
 *
 * Suspending and resuming a connection costs four system calls, twice as many as the request
 * itself. So a request whose answer is a disk sync away is only "held": libmicrohttpd asks for its
 * answer on each run, and the server does not run it merely for that. One that has no answer after
 * HOLD_MS is suspended. */
#pragma once

#include <microhttpd.h>

#include "base/heap.h"
#include "base/timer.h"
#include "http/address.h"
#include "http/budget.h"
#include "http/guard.h"
#include "http/router.h"

enum {
    HOLD_MS = 10,
    HELD_MAX = 256 /* Each run visits all that are held. */
};

/* Connections that all got the same time, so the first is due first. */
struct deadline_queue {
    struct list connections;
    uint64_t timeout_ms;
};

struct connections {
    size_t count;
    size_t count_max;
    size_t lingering;
    struct deadline_queue idle; /* Between requests. */
    struct deadline_queue busy; /* A request or an answer is on its way. */
    struct timer *timer;
    int departures; /* An epoll set that reports the clients that have closed their end. */
    uv_poll_t departures_poll;
    struct list departed;
};

struct http_server {
    uv_loop_t *loop;
    struct http_address address;
    struct http_address_text address_text;
    bool unguarded;
    struct guard guard;
    struct router router;
    done_fn *handled; /* Or NULL. */
    void *handled_context;
    struct budget budget;
    struct connections connections;

    struct MHD_Daemon *daemon;
    uv_poll_t daemon_poll;
    struct timer *run_timer;
    bool running;
    bool moved;    /* This run read or queued something, so more may follow without an event. */
    bool owes_run; /* Something needs a run, which no event will bring. */
    bool has_replies;

    size_t requests;
    size_t held;
    struct heap waits;
    struct timer *wait_timer;

    bool stopping;
    struct timer *stop_timer;
    done_fn *stopped;
    void *stopped_context;

    uint64_t replies[6]; /* By the first digit of the status. */
    uint64_t timeouts;
};

struct connection {
    struct http_server *server;
    struct MHD_Connection *handle;
    int socket;
    struct http_request *request; /* Or NULL. */
    struct list in_queue;
    uint64_t due_ms;
    struct list in_departed;
    bool has_unread_input;
    bool is_cut_off;
};

enum request_state {
    REQUEST_HEAD,
    REQUEST_BODY,
    REQUEST_HANDLING, /* Its handler owns it, until it answers. */
    REQUEST_ANSWERED,
    REQUEST_SENDING,
};

struct http_request {
    struct http_server *server;
    struct connection *connection; /* NULL once that has closed. */
    enum request_state state;

    struct http_header *headers; /* With their bytes, in one block. */
    size_t header_count;
    struct match match;
    size_t announced_size; /* 0 if the body is chunked, or will be dropped. */
    struct buffer body;
    struct claim claim;

    bool is_held;
    bool is_suspended;
    bool was_suspended;
    uint64_t held_since_ms;
    struct heap_node wait;
    void (*interrupted)(void *context, enum http_interruption why);
    void *interrupted_context;

    struct buffer reply_lines;
    struct MHD_Response *response; /* Of a refused request, it waits for the body's end. */
    int status;

    size_t uri_size;
    char uri[];
};

/* server.c */
void server_run_soon(struct http_server *server);
void server_request_ended(struct http_server *server);

/* connection.c */
int connections_init(struct http_server *server, const struct http_settings *settings,
                     struct error *err);
void connections_notify(void *context, struct MHD_Connection *handle, void **slot,
                        enum MHD_ConnectionNotificationCode event);
void connections_wake_departed(struct connections *connections);
/* Replaces its deadline. A NULL queue means none. */
void connection_set_deadline(struct connection *connection, struct deadline_queue *queue);
bool connection_has_departed(const struct connection *connection);
/* Answers in the middle of a request, which libmicrohttpd cannot, and ends the connection. */
void connection_refuse(struct connection *connection, const struct refusal *refusal);

/* request.c */
void *request_begin(void *context, const char *uri, struct MHD_Connection *handle);
enum MHD_Result request_advance(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *part,
                                size_t *part_size, void **slot);
void request_end(void *context, struct MHD_Connection *handle, void **slot,
                 enum MHD_RequestTerminationCode why);
void request_time_out(struct http_request *request);
/* Makes libmicrohttpd ask for the answer. */
void request_wake(struct http_request *request);
void request_free(struct http_request *request);

/* reply.c */
void reply_prepare_refusal(struct http_request *request, const struct refusal *refusal);
void reply_interrupt_soon(struct http_request *request);
void reply_interrupt_due(void *context);
