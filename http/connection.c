#include <errno.h>
#include <sys/epoll.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/linger.h"
#include "http/server_parts.h"

enum {
    DEPARTURES_AT_ONCE = 64
};

void connection_set_deadline(struct connection *connection, struct deadline_queue *queue)
{
    struct http_server *server = connection->server;

    list_remove(&connection->in_queue);
    if (queue == NULL)
        return;
    connection->due_ms = uv_now(server->loop) + queue->timeout_ms;
    if (list_is_empty(&queue->connections))
        timer_start_by(server->connections.timer, queue->timeout_ms);
    list_append(&queue->connections, &connection->in_queue);
}

/* libmicrohttpd sees the hang-up, and closes the connection. */
static void cut_off(struct connection *connection)
{
    connection->is_cut_off = true;
    connection_set_deadline(connection, NULL);
    shutdown(connection->socket, SHUT_RDWR);
    server_run_soon(connection->server);
}

void connection_refuse(struct connection *connection, const struct refusal *refusal)
{
    CLEANUP(buffer_free) struct buffer problem = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};

    problem_write(&problem, refusal->status, refusal->detail, NULL);
    buffer_printf(&answer,
                  "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: " PROBLEM_CONTENT_TYPE
                  "\r\n%sContent-Length: %zu\r\n\r\n%s",
                  refusal->status, MHD_get_reason_phrase_for((unsigned)refusal->status),
                  refusal->status == 503 ? "Retry-After: 1\r\n" : "", problem.size,
                  buffer_text(&problem));
    /* It fits, unless the client has left earlier answers unread. */
    send(connection->socket, answer.data, answer.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    connection->server->replies[refusal->status / 100]++;
    connection->is_cut_off = true;
    connection_set_deadline(connection, NULL);
}

static void time_out(struct connection *connection)
{
    struct http_request *request = connection->request;

    if (request != NULL)
        request_time_out(request);
    /* A suspended one ends as it resumes, which leaves its input open to linger. */
    if (request != NULL && request->is_suspended)
        request_wake(request);
    else
        cut_off(connection);
}

static void expire(struct http_server *server, struct deadline_queue *queue)
{
    uint64_t now_ms = uv_now(server->loop);

    while (!list_is_empty(&queue->connections)) {
        struct connection *first = LIST_FIRST(&queue->connections, struct connection, in_queue);

        if (first->due_ms > now_ms) {
            timer_start_by(server->connections.timer, first->due_ms - now_ms);
            return;
        }
        connection_set_deadline(first, NULL);
        time_out(first);
    }
}

static void on_timer(void *context)
{
    struct http_server *server = context;

    expire(server, &server->connections.idle);
    expire(server, &server->connections.busy);
}

bool connection_has_departed(const struct connection *connection)
{
    return !list_is_empty(&connection->in_departed);
}

/* libmicrohttpd misses an end of input that arrives together with data, and would keep a cut
 * request, and its share of memory, until the deadline. A shutdown raises the event again. */
void connections_wake_departed(struct connections *connections)
{
    LIST_EACH (link, &connections->departed) {
        struct connection *connection = CONTAINER_OF(link, struct connection, in_departed);
        const struct http_request *request = connection->request;

        if (request == NULL || (request->state <= REQUEST_BODY && !request->is_suspended))
            shutdown(connection->socket, SHUT_RD);
    }
}

static void on_departures(uv_poll_t *handle, int status, int ready)
{
    struct connections *connections = handle->data;
    struct epoll_event events[DEPARTURES_AT_ONCE];
    int count = epoll_wait(connections->departures, events, DEPARTURES_AT_ONCE, 0);

    (void)status;
    (void)ready;
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;

        list_append(&connections->departed, &connection->in_departed);
        if (connection->request != NULL)
            reply_interrupt_soon(connection->request);
        server_run_soon(connection->server);
    }
}

/* Closes a connection that is doing nothing, so that those cannot lock new clients out. */
static void make_room(struct connections *connections)
{
    struct list *queue = list_is_empty(&connections->idle.connections)
                             ? &connections->busy.connections
                             : &connections->idle.connections;

    log_warning("%zu HTTP connections are open, which is the most that `http.max_connections` and "
                "the limit on open files allow",
                connections->count);
    if (!list_is_empty(queue) && LIST_FIRST(queue, struct connection, in_queue)->request == NULL)
        cut_off(LIST_FIRST(queue, struct connection, in_queue));
}

static struct connection *open_connection(struct http_server *server, struct MHD_Connection *handle)
{
    struct connections *connections = &server->connections;
    struct connection *connection = NEW(struct connection);
    struct epoll_event departure = {EPOLLRDHUP | EPOLLONESHOT, {.ptr = connection}};

    connection->server = server;
    connection->handle = handle;
    connection->socket =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    list_init(&connection->in_queue);
    list_init(&connection->in_departed);
    /* If this fails, deadlines still end whatever the client leaves behind. */
    epoll_ctl(connections->departures, EPOLL_CTL_ADD, connection->socket, &departure);
    if (++connections->count >= connections->count_max)
        make_room(connections);
    connection_set_deadline(connection, &connections->busy);
    return connection;
}

static void close_connection(struct connection *connection)
{
    struct http_server *server = connection->server;

    if (connection->request != NULL)
        request_end(server, connection->handle, (void **)&connection->request, 0);
    epoll_ctl(server->connections.departures, EPOLL_CTL_DEL, connection->socket, NULL);
    if (connection->has_unread_input)
        linger_start(server->loop, connection->socket, &server->connections.lingering);
    list_remove(&connection->in_queue);
    list_remove(&connection->in_departed);
    server->connections.count--;
    server_run_soon(server); /* At its limit, libmicrohttpd listens again only on its next run. */
    free(connection);
}

void connections_notify(void *context, struct MHD_Connection *handle, void **slot,
                        enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *slot = open_connection(context, handle);
    else
        close_connection(*slot);
}

int connections_init(struct http_server *server, const struct http_settings *settings,
                     struct error *err)
{
    struct connections *connections = &server->connections;

    connections->departures = epoll_create1(EPOLL_CLOEXEC);
    if (connections->departures < 0)
        return error_set(err, ERROR_IO, "cannot watch connections: %s", strerror(errno));
    int status = uv_poll_init(server->loop, &connections->departures_poll, connections->departures);

    INVARIANT(status == 0);
    connections->departures_poll.data = connections;
    uv_poll_start(&connections->departures_poll, UV_READABLE, on_departures);
    connections->idle.timeout_ms = settings->idle_timeout_ms;
    connections->busy.timeout_ms = settings->request_timeout_ms;
    connections->timer = timer_new(server->loop, on_timer, server);
    list_init(&connections->idle.connections);
    list_init(&connections->busy.connections);
    list_init(&connections->departed);
    return 0;
}
