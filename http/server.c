#include "http/server.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "http/server_parts.h"

enum {
    /* It holds a request's headers, and libmicrohttpd clears all of it after each request. */
    CONNECTION_MEMORY = 32 * 1024,
    UNGUARDED_CONNECTIONS_MAX = 512,
    RESERVED_FILES_MAX = 4096
};

static const struct setting SETTINGS[] = {
    {.name = "max_connections",
     .type = SETTING_COUNT,
     .at = offsetof(struct http_settings, max_connections),
     .preset = "10000",
     .min = "2",
     .max = "1000000",
     .help = "Connections open at once. At the limit, the one idle for longest is closed."},
    {.name = "idle_timeout",
     .type = SETTING_DURATION,
     .at = offsetof(struct http_settings, idle_timeout_ms),
     .preset = "2m",
     .min = "10ms",
     .max = "24h",
     .help = "How long a connection stays open between requests."},
    {.name = "request_timeout",
     .type = SETTING_DURATION,
     .at = offsetof(struct http_settings, request_timeout_ms),
     .preset = "30s",
     .min = "10ms",
     .max = "24h",
     .help = "How long a client may take to send a whole request, or to read its answer."},
    {.name = "body_memory",
     .type = SETTING_SIZE,
     .at = offsetof(struct http_settings, body_memory),
     .preset = "4MiB",
     .min = "64KiB",
     .help = "Memory for the bodies of large requests. Those that do not fit wait their turn."},
    {.name = "allowed_hosts",
     .type = SETTING_TEXTS,
     .at = offsetof(struct http_settings, allowed_hosts),
     .check = guard_check_host_setting,
     .help = "Names other than localhost by which clients and browsers may call the API."},
    {0},
};

const struct setting_table http_setting_table = {SETTINGS, sizeof(struct http_settings)};

static const struct metric CONNECTIONS = {"outrider_http_connections", METRIC_GAUGE,
                                          "Open connections to the API."};
static const struct metric REPLIES = {"outrider_http_responses_total", METRIC_COUNTER,
                                      "Answers of the API, by class of status.", "status"};
static const struct metric TIMEOUTS = {"outrider_http_timeouts_total", METRIC_COUNTER,
                                       "Requests that were sent or read too slowly."};
static const struct metric BODY_MEMORY = {"outrider_http_body_bytes", METRIC_GAUGE,
                                          "Memory set aside for the bodies of large requests."};

/* libmicrohttpd asks to run at once for as long as a request is held, which hides whether it has
 * other work. The server knows of nearly all such work, and the rest waits for HOLD_MS at most. */
static void plan_next_run(struct http_server *server)
{
    MHD_UNSIGNED_LONG_LONG delay_ms; /* Always 0, since it has no timeouts of its own. */
    bool has_work = server->held > 0
                        ? server->moved && !list_is_empty(&server->connections.busy.connections)
                        : MHD_get_timeout(server->daemon, &delay_ms) == MHD_YES;

    if (has_work || server->owes_run || server->has_replies)
        timer_soon(server->run_timer);
    else if (server->held > 0)
        timer_start_by(server->run_timer, HOLD_MS);
}

static void run(void *context)
{
    struct http_server *server = context;
    /* A group of answers is queued in one pass, and sent in the next. */
    int passes = server->has_replies ? 2 : 1;

    server->running = true;
    server->has_replies = false;
    while (passes-- > 0) {
        server->moved = server->owes_run = false;
        MHD_run(server->daemon);
    }
    server->running = false;
    connections_wake_departed(&server->connections);
    plan_next_run(server);
}

void server_run_soon(struct http_server *server)
{
    server->owes_run = true;
    if (!server->running)
        timer_soon(server->run_timer);
}

static void on_daemon_ready(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    run(handle->data);
}

/* Keeps part of the limit on open files for the journal, Kafka and push calls. */
static size_t affordable_connections(size_t wanted)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return wanted;
    return MIN(wanted, files.rlim_cur - MIN(files.rlim_cur / 2, RESERVED_FILES_MAX));
}

static int set_up_guard(struct http_server *server, const struct http_settings *settings,
                        const struct http_listener *listener, struct error *err)
{
    struct guard *guard = &server->guard;

    server->unguarded = listener->unguarded;
    guard->allowed_hosts = settings->allowed_hosts;
    guard->token = bytes_trim(bytes_of(listener->token));
    if (http_address_path(&server->address) != NULL)
        guard->reach = REACH_UNIX_SOCKET;
    else
        guard->reach = http_address_is_local(&server->address) ? REACH_LOOPBACK : REACH_NETWORK;
    if (guard->reach == REACH_NETWORK && !server->unguarded && guard->token.size == 0)
        return error_set(err, ERROR_INVALID,
                         "other machines can reach %s, so it needs a token: set `token`, or listen "
                         "on 127.0.0.1",
                         listener->address);
    return 0;
}

/* The router decodes the URI. Current releases would refuse a bad one first, with a page of HTML.
 */
static size_t leave_encoded(void *context, struct MHD_Connection *handle, char *text)
{
    (void)context;
    (void)handle;
    return strlen(text);
}

static int start_daemon(struct http_server *server, const struct http_settings *settings,
                        struct error *err)
{
    int listener = http_address_listen(&server->address, err);

    if (listener < 0)
        return -1;
    server->address_text = http_address_format(&server->address);
    server->connections.count_max = affordable_connections(
        MIN(settings->max_connections, server->unguarded ? UNGUARDED_CONNECTIONS_MAX : SIZE_MAX));
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, request_advance, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->connections.count_max,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_NOTIFY_CONNECTION, connections_notify, server,
        MHD_OPTION_URI_LOG_CALLBACK, request_begin, server,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, request_end, server,
        MHD_OPTION_END);
    /* clang-format on */
    if (server->daemon == NULL)
        return error_set(err, ERROR_IO, "libmicrohttpd cannot serve %s", server->address_text.text);
    if (connections_init(server, settings, err) < 0) {
        MHD_stop_daemon(server->daemon);
        return -1;
    }
    return 0;
}

static void finish_stop(void *context)
{
    struct http_server *server = context;

    timer_stop(server->stop_timer);
    done_fn *stopped = server->stopped;

    server->stopped = NULL;
    stopped(server->stopped_context);
}

struct http_server *http_server_new(uv_loop_t *loop, const struct http_settings *settings,
                                    const struct http_listener *listener, struct error *err)
{
    struct http_server *server = NEW(struct http_server);

    server->loop = loop;
    if (http_address_parse(listener->address, &server->address, err) < 0 ||
        set_up_guard(server, settings, listener, err) < 0 ||
        start_daemon(server, settings, err) < 0) {
        free(server);
        return NULL;
    }
    budget_init(&server->budget, settings->body_memory);
    server->run_timer = timer_new(loop, run, server);
    server->wait_timer = timer_new(loop, reply_interrupt_due, server);
    server->stop_timer = timer_new(loop, finish_stop, server);

    int events = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int status = uv_poll_init(loop, &server->daemon_poll, events);

    INVARIANT(status == 0);
    server->daemon_poll.data = server;
    uv_poll_start(&server->daemon_poll, UV_READABLE, on_daemon_ready);
    server_run_soon(server);
    return server;
}

void http_server_watch(struct http_server *server, done_fn *handled, void *context)
{
    server->handled = handled;
    server->handled_context = context;
}

const char *http_server_address(const struct http_server *server)
{
    return server->address_text.text;
}

void http_server_route(struct http_server *server, const struct http_route *routes,
                       size_t body_size_max, void *context)
{
    for (; routes->method != NULL; routes++)
        router_add(&server->router, routes, body_size_max, context);
}

void http_server_stop(struct http_server *server, uint64_t timeout_ms, done_fn *done, void *context)
{
    const char *path = http_address_path(&server->address);

    INVARIANT(!server->stopping);
    server->stopping = true;
    server->stopped = done;
    server->stopped_context = context;
    /* While the socket still listens, no other process can have taken its file. */
    if (path != NULL)
        unlink(path);
    close(MHD_quiesce_daemon(server->daemon));

    timer_soon(server->wait_timer);
    timer_start(server->stop_timer, timeout_ms);
    if (server->requests == 0)
        timer_soon(server->stop_timer);
}

void server_request_ended(struct http_server *server)
{
    if (--server->requests == 0 && server->stopped != NULL)
        timer_soon(server->stop_timer);
}

json_t *http_server_status(const struct http_server *server)
{
    return json_pack(
        "{s:o, s:I, s:I, s:I}", "address", json_readable(bytes_of(server->address_text.text)),
        "connections", (json_int_t)server->connections.count, "max_connections",
        (json_int_t)server->connections.count_max, "requests", (json_int_t)server->requests);
}

void http_server_metrics(const struct http_server *server, struct metrics *out)
{
    metrics_add(out, &CONNECTIONS, NULL, (double)server->connections.count);
    metrics_add(out, &REPLIES, "2xx", (double)server->replies[2]);
    metrics_add(out, &REPLIES, "4xx", (double)server->replies[4]);
    metrics_add(out, &REPLIES, "5xx", (double)server->replies[5]);
    metrics_add(out, &TIMEOUTS, NULL, (double)server->timeouts);
    metrics_add(out, &BODY_MEMORY, NULL, (double)server->budget.used);
}
