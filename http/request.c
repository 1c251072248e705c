#include "base/memory.h"
#include "base/units.h"
#include "http/framing.h"
#include "http/server_parts.h"

enum {
    /* Such a body never waits for memory: the cap on connections bounds them all. */
    SMALL_BODY_SIZE = 16 * 1024
};

void *request_begin(void *context, const char *uri, struct MHD_Connection *handle)
{
    struct http_server *server = context;
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    /* This is the only sight of the URI before libmicrohttpd decodes "%2F" and cuts at "%00". */
    struct bytes raw = bytes_of(uri != NULL ? uri : "");
    struct http_request *request = memory_allocate(sizeof(*request) + raw.size);

    *request = (struct http_request){server, connection, REQUEST_HEAD, .uri_size = raw.size};
    memcpy(request->uri, raw.data, raw.size);
    claim_init(&request->claim);
    connection->request = request;
    connection->has_unread_input = true;
    connection_set_deadline(connection, &server->connections.busy);
    server->requests++;
    server->moved = true;
    return request;
}

static void set_held(struct http_request *request, bool is_held)
{
    request->server->held += (size_t)is_held - (size_t)request->is_held;
    request->is_held = is_held;
}

static void suspend(struct http_request *request)
{
    set_held(request, false);
    request->is_suspended = request->was_suspended = true;
    MHD_suspend_connection(request->connection->handle);
}

void request_wake(struct http_request *request)
{
    if (request->is_suspended)
        MHD_resume_connection(request->connection->handle);
    if (request->is_suspended || request->is_held)
        server_run_soon(request->server);
    request->is_suspended = false;
}

void http_free_body(struct http_request *request)
{
    buffer_free(&request->body);
}

void http_drop_body(struct http_request *request)
{
    struct http_server *server = request->server;

    http_free_body(request);
    budget_release(&server->budget, &request->claim);
    for (struct claim *claim; (claim = budget_grant_next(&server->budget)) != NULL;) {
        struct http_request *next = CONTAINER_OF(claim, struct http_request, claim);

        connection_set_deadline(next->connection, &server->connections.busy);
        request_wake(next);
    }
}

void request_free(struct http_request *request)
{
    http_drop_body(request);
    if (request->response != NULL)
        MHD_destroy_response(request->response);
    buffer_free(&request->reply_lines);
    buffer_free(&request->match.decoded);
    free(request->headers);
    server_request_ended(request->server);
    free(request);
}

void request_end(void *context, struct MHD_Connection *handle, void **slot,
                 enum MHD_RequestTerminationCode why)
{
    struct http_server *server = context;
    struct http_request *request = *slot;

    (void)handle;
    (void)why;
    if (request == NULL)
        return;
    *slot = NULL;
    request->connection->request = NULL;
    connection_set_deadline(request->connection, &server->connections.idle);
    request->connection = NULL;
    set_held(request, false);
    if (request->was_suspended)
        server_run_soon(server); /* Only that run makes libmicrohttpd watch the socket again. */
    if (request->state == REQUEST_HANDLING)
        reply_interrupt_soon(request);
    else
        request_free(request);
}

void request_time_out(struct http_request *request)
{
    struct http_server *server = request->server;
    struct refusal refusal;

    server->timeouts++;
    if (request->state > REQUEST_BODY)
        return;
    if (claim_is_waiting(&request->claim))
        refusal_set(&refusal, 503,
                    "other large requests have used all of `http.body_memory` for too long, and "
                    "nothing of this one was stored: try again");
    else
        refusal_set(&refusal, 408,
                    "the request did not arrive whole within %s (`http.request_timeout`), and "
                    "nothing was stored: check Content-Length, and send it again",
                    duration_format(server->connections.busy.timeout_ms).text);
    connection_refuse(request->connection, &refusal);
    http_drop_body(request);
}

struct header_copier {
    struct http_header *next;
    char *bytes;
    size_t size;
};

static enum MHD_Result measure_header(void *context, enum MHD_ValueKind kind, const char *name,
                                      size_t name_size, const char *value, size_t value_size)
{
    struct header_copier *copier = context;

    (void)kind;
    (void)name;
    (void)value;
    copier->size += name_size + value_size;
    return MHD_YES;
}

static struct bytes copy_part(struct header_copier *copier, const char *part, size_t size)
{
    struct bytes copy = bytes_at(copier->bytes, size);

    if (size > 0)
        memcpy(copier->bytes, part, size);
    copier->bytes += size;
    return copy;
}

static enum MHD_Result copy_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_size, const char *value, size_t value_size)
{
    struct header_copier *copier = context;

    (void)kind;
    copier->next->name = copy_part(copier, name, name_size);
    copier->next->value = bytes_trim(copy_part(copier, value, value_size));
    copier->next++;
    return MHD_YES;
}

/* The request lends them until it is answered, which can be after its connection has gone. */
static void copy_headers(struct http_request *request)
{
    struct MHD_Connection *handle = request->connection->handle;
    struct header_copier copier = {0};
    size_t count =
        (size_t)MHD_get_connection_values_n(handle, MHD_HEADER_KIND, measure_header, &copier);

    request->header_count = count;
    request->headers = memory_allocate(count * sizeof(struct http_header) + copier.size + 1);
    copier.next = request->headers;
    copier.bytes = (char *)(request->headers + count);
    MHD_get_connection_values_n(handle, MHD_HEADER_KIND, copy_header, &copier);
}

static int check_size(const struct http_request *request, uint64_t size, struct refusal *refusal)
{
    size_t size_max = request->match.route->body_size_max;

    if (size <= size_max)
        return 0;
    if (size_max == 0)
        return refusal_set(refusal, 413, "%s takes no body: send the request without one",
                           request->match.route->row->path);
    return refusal_set(refusal, 413,
                       "the body is too large: the limit here is %zu bytes, so send less at once "
                       "(`limits.message_size` bounds a message, `limits.request_size` a batch)",
                       size_max);
}

static bool needs_token(const struct http_request *request, const char *method)
{
    struct match match = {0};
    struct refusal unused;
    bool found = router_match(&request->server->router, method,
                              bytes_at(request->uri, request->uri_size), &match, &unused) == 0;

    buffer_free(&match.decoded);
    return !found || !match.route->row->needs_no_token;
}

static int admit(struct http_request *request, const char *method, uint64_t size,
                 struct refusal *refusal)
{
    struct http_server *server = request->server;

    if (!server->unguarded &&
        guard_check(&server->guard, http_request_headers(request), refusal) < 0 &&
        (refusal->status != 401 || needs_token(request, method)))
        return -1;
    if (server->stopping)
        return refusal_set(refusal, 503,
                           "the server is shutting down, and nothing was stored: try again");
    if (router_match(&server->router, method, bytes_at(request->uri, request->uri_size),
                     &request->match, refusal) < 0)
        return -1;
    return check_size(request, size, refusal);
}

static enum MHD_Result send_response(struct http_request *request)
{
    struct http_server *server = request->server;

    set_held(request, false);
    request->state = REQUEST_SENDING;
    server->moved = true;
    server->replies[MIN(request->status / 100, 5)]++;
    connection_set_deadline(request->connection, &server->connections.busy);
    return MHD_queue_response(request->connection->handle, (unsigned)request->status,
                              request->response);
}

/* False if the request has been suspended until there is room. */
static bool claim_memory(struct http_request *request, size_t size)
{
    if (budget_ask(&request->server->budget, &request->claim, size))
        return true;
    suspend(request);
    return false;
}

static enum MHD_Result read_head(struct http_request *request, const char *method)
{
    struct framing framing;
    struct refusal refusal;

    copy_headers(request);
    request->state = REQUEST_BODY;
    bool is_framed = framing_read(http_request_headers(request), &framing, &refusal) == 0;

    if (is_framed && admit(request, method, framing.size, &refusal) == 0) {
        request->announced_size = framing.size;
        if (framing.size > SMALL_BODY_SIZE)
            claim_memory(request, framing.size);
        return MHD_YES;
    }
    reply_prepare_refusal(request, &refusal);
    /* An answer now closes the connection, so a short body is better read and dropped. */
    if (is_framed && refusal.status != 413 && !framing.chunked && !framing.awaits_continue &&
        framing.size <= SMALL_BODY_SIZE)
        return MHD_YES;
    return send_response(request);
}

/* Leaves `*part_size` as it is to be offered the same part again. */
static enum MHD_Result read_body(struct http_request *request, const char *part, size_t *part_size)
{
    struct buffer *body = &request->body;
    size_t size = body->size + *part_size;
    struct refusal refusal;

    if (request->response != NULL) {
        *part_size = 0;
        return MHD_YES;
    }
    if (check_size(request, size, &refusal) < 0) {
        connection_refuse(request->connection, &refusal);
        return MHD_NO;
    }
    /* Only a chunked body outgrows its claim. */
    if (size > MAX(request->claim.held, SMALL_BODY_SIZE) &&
        !claim_memory(request, MIN(2 * size, request->match.route->body_size_max)))
        return MHD_YES;
    if (size > body->capacity) {
        body->capacity = MAX(size, MAX(request->announced_size, request->claim.held));
        if (body->capacity >= MEMORY_HUGE_SIZE)
            memory_trim();
        body->data = memory_resize(body->data, body->capacity, 1);
    }
    buffer_append(body, bytes_at(part, *part_size));
    *part_size = 0;
    return MHD_YES;
}

static enum MHD_Result dispatch(struct http_request *request)
{
    struct http_server *server = request->server;
    const struct route *route = request->match.route;

    request->connection->has_unread_input = false;
    if (request->response != NULL)
        return send_response(request);
    connection_set_deadline(request->connection, NULL);
    request->state = REQUEST_HANDLING;
    route->row->handle(route->context, request);
    if (server->handled != NULL)
        server->handled(server->handled_context);
    if (request->state == REQUEST_ANSWERED)
        return send_response(request);

    request->held_since_ms = uv_now(server->loop);
    if (server->held < HELD_MAX)
        set_held(request, true);
    else
        suspend(request);
    return MHD_YES;
}

enum MHD_Result request_advance(void *context, struct MHD_Connection *handle, const char *path,
                                const char *method, const char *version, const char *part,
                                size_t *part_size, void **slot)
{
    struct http_server *server = context;
    struct http_request *request = *slot;

    (void)handle;
    (void)path;
    (void)version;
    if (request->connection->is_cut_off)
        return MHD_NO;
    switch (request->state) {
    case REQUEST_HEAD:
        server->moved = true;
        return read_head(request, method);
    case REQUEST_BODY:
        server->moved = true;
        if (*part_size > 0)
            return read_body(request, part, part_size);
        /* After a suspension at the head, libmicrohttpd makes that first call again. */
        return request->body.size < request->announced_size ? MHD_YES : dispatch(request);
    case REQUEST_HANDLING:
        if (uv_now(server->loop) - request->held_since_ms >= HOLD_MS)
            suspend(request);
        return MHD_YES;
    case REQUEST_ANSWERED:
        return send_response(request);
    case REQUEST_SENDING:
        return MHD_YES;
    }
    abort();
}
