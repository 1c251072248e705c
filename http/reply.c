#include "base/memory.h"
#include "http/server_parts.h"

void http_add_header(struct http_request *request, const char *name, struct bytes value)
{
    http_lines_append(&request->reply_lines, bytes_of(name), value);
}

static void add_headers(struct http_request *request, const char *content_type)
{
    struct MHD_Response *response = request->response;
    struct bytes rest = buffer_bytes(&request->reply_lines);

    if (content_type != NULL)
        MHD_add_response_header(response, "Content-Type", content_type);
    for (struct http_header header; http_lines_next(&rest, &header);) {
        CLEANUP(release_memory) char *name = bytes_to_text(header.name);

        MHD_add_response_header(response, name, header.value.data);
    }
    if (request->status == 503 && MHD_get_response_header(response, "Retry-After") == NULL)
        MHD_add_response_header(response, "Retry-After", "1");
    if (request->server->stopping)
        MHD_add_response_header(response, "Connection", "close");
}

static void prepare(struct http_request *request, int status, const char *content_type,
                    struct bytes body, enum MHD_ResponseMemoryMode ownership)
{
    INVARIANT(request->response == NULL);
    request->status = status;
    request->response = MHD_create_response_from_buffer(body.size, (void *)body.data, ownership);
    INVARIANT(request->response != NULL);
    add_headers(request, content_type);
}

void reply_prepare_refusal(struct http_request *request, const struct refusal *refusal)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (refusal->status == 401)
        http_add_header(request, "WWW-Authenticate", BYTES("Bearer"));
    if (refusal->status == 415)
        http_add_header(request, "Accept-Encoding", BYTES("identity"));
    if (refusal->status == 405) {
        router_list_methods(&request->server->router, &request->match, &text);
        http_add_header(request, "Allow", buffer_bytes(&text));
        text.size = 0;
    }
    problem_write(&text, refusal->status, refusal->detail, NULL);
    prepare(request, refusal->status, PROBLEM_CONTENT_TYPE, buffer_bytes(&text),
            MHD_RESPMEM_MUST_COPY);
}

/* Hands the request back from its handler. All answers of one loop turn go out in one run. */
static void finish(struct http_request *request)
{
    struct http_server *server = request->server;

    INVARIANT(request->state == REQUEST_HANDLING);
    request->state = REQUEST_ANSWERED;
    heap_remove(&server->waits, &request->wait);
    if (request->connection == NULL) {
        request_free(request);
        return;
    }
    http_drop_body(request);
    if (request->is_held || request->is_suspended)
        server->has_replies = true;
    request_wake(request);
}

void http_reply_bytes(struct http_request *request, int status, const char *content_type,
                      struct bytes body)
{
    prepare(request, status, content_type, body, MHD_RESPMEM_MUST_COPY);
    finish(request);
}

void http_reply_empty(struct http_request *request, int status)
{
    http_reply_bytes(request, status, NULL, BYTES(""));
}

void http_reply(struct http_request *request, int status, const char *content_type,
                struct buffer *body)
{
    prepare(request, status, content_type, bytes_at(body->data, body->size), MHD_RESPMEM_MUST_FREE);
    *body = (struct buffer){0};
    finish(request);
}

void http_reply_json(struct http_request *request, int status, json_t *body)
{
    struct buffer text = {0};

    json_append(&text, body);
    http_reply(request, status, "application/json", &text);
}

void http_reply_problem(struct http_request *request, const struct error *err, json_t *extra)
{
    struct buffer text = {0};
    int status = problem_status(err->kind);

    problem_write(&text, status, err->message, extra);
    http_reply(request, status, PROBLEM_CONTENT_TYPE, &text);
}

static bool client_has_left(const struct http_request *request)
{
    return request->connection == NULL || connection_has_departed(request->connection);
}

void http_wait(struct http_request *request, uint64_t timeout_ms,
               void (*interrupted)(void *context, enum http_interruption why), void *context)
{
    struct http_server *server = request->server;

    INVARIANT(request->state == REQUEST_HANDLING);
    request->interrupted = interrupted;
    request->interrupted_context = context;
    /* The loop's clock dates from the start of its turn, and is cut to whole milliseconds. */
    uv_update_time(server->loop);
    heap_set(&server->waits, &request->wait, uv_now(server->loop) + timeout_ms + 1);
    timer_start_by(server->wait_timer, timeout_ms + 1);
    if (server->stopping || client_has_left(request))
        reply_interrupt_soon(request);
}

void reply_interrupt_soon(struct http_request *request)
{
    if (request->wait.place == 0)
        return;
    heap_set(&request->server->waits, &request->wait, 0);
    timer_soon(request->server->wait_timer);
}

static void interrupt(struct http_request *request)
{
    enum http_interruption why = HTTP_DEADLINE_PASSED;

    if (client_has_left(request))
        why = HTTP_CLIENT_LEFT;
    else if (request->server->stopping)
        why = HTTP_SERVER_STOPPING;
    heap_remove(&request->server->waits, &request->wait);
    request->interrupted(request->interrupted_context, why);
}

void reply_interrupt_due(void *context)
{
    struct http_server *server = context;

    for (struct heap_node *first; (first = heap_first(&server->waits)) != NULL;) {
        uint64_t now_ms = uv_now(server->loop);

        if (first->due > now_ms && !server->stopping) {
            timer_start(server->wait_timer, first->due - now_ms);
            return;
        }
        interrupt(CONTAINER_OF(first, struct http_request, wait));
    }
}
