#include "http/client.h"

#include <errno.h>
#include <stdio.h>

#include "base/list.h"
#include "base/memory.h"
#include "base/timer.h"
#include "base/units.h"
#include "http/answer.h"
#include "http/client_sockets.h"

enum {
    CONNECTIONS_KEPT_MAX = 4096,
    /* Servers close idle connections after as little as 2 s. A request that crosses such a close
     * can look like one that crashed the server, so an older connection is not used. */
    CONNECTION_IDLE_MAX_S = 1
};

struct http_client {
    CURLM *multi;
    struct client_sockets sockets;
    struct timer *timer;
    struct list active;
    struct list spare;
};

struct http_call {
    struct http_client *client;
    struct list link;
    CURL *easy;
    char *url_text;
    CURLU *url;
    struct buffer lines;
    struct curl_slist *line_list;
    size_t line_capacity;
    uint64_t timeout_ms;
    bool was_sent; /* The server may have the request. */
    int local_port;
    struct answer_reader reader;
    http_answer_fn *done;
    void *context;
};

/* When a reused connection dies without an answer, libcurl sends the request again on another. The
 * next three callbacks forbid that, since the first may have run. */
static int on_resolving(void *resolver, void *unused, void *context)
{
    const struct http_call *call = context;

    (void)resolver;
    (void)unused;
    return call->was_sent;
}

static curl_socket_t on_open(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct http_call *call = context;

    (void)purpose;
    return call->was_sent ? CURL_SOCKET_BAD : client_sockets_open(&call->client->sockets, address);
}

static int on_sending(void *context, char *remote_ip, char *local_ip, int remote_port,
                      int local_port)
{
    struct http_call *call = context;

    (void)remote_ip;
    (void)local_ip;
    (void)remote_port;
    if (call->was_sent)
        return CURL_PREREQFUNC_ABORT;
    call->was_sent = true;
    call->local_port = local_port;
    return CURL_PREREQFUNC_OK;
}

/* The kernel leaves EPIPE on a socket whose peer closed first, and then turned our bytes away.
 * Gives the local port of such a socket, and otherwise 0. */
static int port_if_turned_away(int socket)
{
    struct sockaddr_in6 address = {0}; /* An IPv4 address has its port in the same place. */
    socklen_t address_size = sizeof(address);
    int cause = 0;
    socklen_t cause_size = sizeof(cause);

    if (getsockopt(socket, SOL_SOCKET, SO_ERROR, &cause, &cause_size) < 0 || cause != EPIPE ||
        getsockname(socket, (struct sockaddr *)&address, &address_size) < 0 ||
        address.sin6_family == AF_UNIX)
        return 0;
    return ntohs(address.sin6_port);
}

/* A request that met a closed connection never reached the server, so it may go again. */
static int on_close(void *context, curl_socket_t socket)
{
    struct http_client *client = context;
    int port = port_if_turned_away(socket);
    struct http_call *sender = NULL;
    size_t senders = 0;

    for (struct list *link = client->active.next; port != 0 && link != &client->active;
         link = link->next) {
        struct http_call *call = CONTAINER_OF(link, struct http_call, link);

        if (call->was_sent && call->local_port == port) {
            sender = call;
            senders++;
        }
    }
    if (senders == 1) /* Connections to different servers can share a local port. */
        sender->was_sent = false;
    return client_sockets_close(&client->sockets, socket);
}

static struct http_call *new_call(struct http_client *client)
{
    struct http_call *call = NEW(struct http_call);
    CURL *easy = curl_easy_init();

    INVARIANT(easy != NULL);
    call->client = client;
    call->easy = easy;
    list_init(&call->link);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    /* Spares each call a search of the environment. */
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)CONNECTION_IDLE_MAX_S);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, on_resolving);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, call);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, call);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, client);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, call);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, answer_reader_take_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, &call->reader);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, answer_reader_take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &call->reader);
    return call;
}

/* Most calls go where the last one went, and parsing is a good part of their cost. */
static void set_url(struct http_call *call, const char *text)
{
    if (call->url_text != NULL && strcmp(call->url_text, text) == 0)
        return;
    text_replace(&call->url_text, text);
    curl_url_cleanup(call->url);
    call->url = curl_url();
    INVARIANT(call->url != NULL);
    curl_url_set(call->url, CURLUPART_URL, text, 0); /* If it stays empty, the call fails. */
    curl_easy_setopt(call->easy, CURLOPT_URL, NULL);
    curl_easy_setopt(call->easy, CURLOPT_CURLU, call->url);
}

static void list_line(struct http_call *call, size_t *count, const char *line)
{
    call->line_list =
        memory_grow(call->line_list, &call->line_capacity, *count + 1, sizeof(*call->line_list));
    call->line_list[(*count)++] = (struct curl_slist){.data = (char *)line};
}

/* Where the body ends is for libcurl alone to say. */
static bool is_framing(struct bytes name)
{
    return bytes_equal_any_case(name, BYTES("Content-Length")) ||
           bytes_equal_any_case(name, BYTES("Transfer-Encoding")) ||
           bytes_equal_any_case(name, BYTES("Expect"));
}

/* The list is made in place, since curl_slist_append allocates twice a header. */
static void set_headers(struct http_call *call, struct bytes lines)
{
    size_t count = 0;
    bool has_agent = false;

    call->lines.size = 0;
    buffer_append(&call->lines, lines);
    lines = buffer_bytes(&call->lines);
    for (struct http_header header; http_lines_next(&lines, &header);) {
        has_agent = has_agent || bytes_equal_any_case(header.name, BYTES("User-Agent"));
        if (!is_framing(header.name))
            list_line(call, &count, header.name.data);
    }
    if (!has_agent)
        list_line(call, &count, "User-Agent: outrider/" OUTRIDER_VERSION);
    /* A name without a value keeps libcurl from adding that header itself. */
    list_line(call, &count, "Content-Type:");
    list_line(call, &count, "Expect:");
    for (size_t i = 1; i < count; i++)
        call->line_list[i - 1].next = &call->line_list[i];
    curl_easy_setopt(call->easy, CURLOPT_HTTPHEADER, call->line_list);
}

static void set_method_and_body(CURL *easy, const char *method, struct bytes body)
{
    bool is_head = method != NULL && strcmp(method, "HEAD") == 0;
    bool is_get = method != NULL && strcmp(method, "GET") == 0;

    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L); /* Undoes the handle's last call. */
    if (is_head) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (!is_get || body.size > 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.size > 0 ? body.data : "");
    }
}

struct http_call *http_client_call(struct http_client *client,
                                   const struct http_call_options *options, http_answer_fn *done,
                                   void *context)
{
    struct http_call *call = list_is_empty(&client->spare)
                                 ? new_call(client)
                                 : LIST_FIRST(&client->spare, struct http_call, link);

    list_remove(&call->link);
    list_append(&client->active, &call->link);
    call->done = done;
    call->context = context;
    call->timeout_ms = options->timeout_ms;
    call->was_sent = false;
    answer_reader_reset(&call->reader, options->answer_size_max);
    set_url(call, options->url);
    curl_easy_setopt(call->easy, CURLOPT_UNIX_SOCKET_PATH, options->unix_socket);
    curl_easy_setopt(call->easy, CURLOPT_TIMEOUT_MS, (long)MIN(options->timeout_ms, INT32_MAX));
    set_method_and_body(call->easy, options->method, options->body);
    set_headers(call, options->headers);

    CURLMcode status = curl_multi_add_handle(client->multi, call->easy);

    INVARIANT(status == CURLM_OK);
    return call;
}

static void detach(struct http_call *call)
{
    curl_multi_remove_handle(call->client->multi, call->easy);
    list_remove(&call->link);
}

void http_call_cancel(struct http_call *call)
{
    detach(call);
    list_insert_after(&call->client->spare, &call->link);
}

static enum http_outcome describe_failure(const struct http_call *call, CURLcode result, char *text,
                                          size_t size)
{
    long cause = 0;

    if (result == CURLE_OPERATION_TIMEDOUT) {
        snprintf(text, size, "%s after %s", call->was_sent ? "timed out" : "no connection",
                 duration_format(call->timeout_ms).text);
        return call->was_sent ? HTTP_TIMED_OUT : HTTP_UNREACHABLE;
    }
    if (call->was_sent) {
        bool is_garbled =
            result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY;

        snprintf(text, size, "%s",
                 is_garbled ? "the answer was not HTTP" : "connection reset before an answer");
        return HTTP_RESET;
    }
    if (result == CURLE_COULDNT_CONNECT)
        curl_easy_getinfo(call->easy, CURLINFO_OS_ERRNO, &cause);
    if (cause == ECONNREFUSED)
        snprintf(text, size, "connection refused");
    else
        snprintf(text, size, "could not connect: %s",
                 cause != 0 ? strerror((int)cause) : curl_easy_strerror(result));
    return HTTP_UNREACHABLE;
}

static void complete(struct http_call *call, CURLcode result)
{
    char error[160];
    struct http_answer answer = {.error = error, .body = BYTES("")};

    detach(call);
    if (call->reader.has_head) {
        answer = answer_reader_finish(&call->reader);
        answer.body_is_cut = answer.body_is_cut || result != CURLE_OK;
    } else {
        answer.outcome = describe_failure(call, result, error, sizeof(error));
    }
    call->done(call->context, &answer);
    list_insert_after(&call->client->spare, &call->link);
}

static void advance(void *context, int socket, int curl_events)
{
    struct http_client *client = context;
    int count;

    curl_multi_socket_action(client->multi, socket, curl_events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count)) != NULL;) {
        void *call = NULL;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        complete(call, message->data.result);
    }
}

static void on_timer(void *context)
{
    advance(context, CURL_SOCKET_TIMEOUT, 0);
}

static int set_watch(CURL *easy, curl_socket_t socket, int wanted, void *context, void *unused)
{
    void *owner = NULL;

    (void)unused;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &owner);
    const struct http_call *call = owner;

    client_sockets_watch(context, socket, wanted, call != NULL && call->was_sent);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *context)
{
    struct http_client *client = context;

    (void)multi;
    if (delay_ms < 0)
        timer_stop(client->timer);
    else if (delay_ms == 0)
        timer_soon(client->timer);
    else
        timer_start(client->timer, (uint64_t)delay_ms);
    return 0;
}

struct http_client *http_client_new(uv_loop_t *loop)
{
    struct http_client *client = NEW(struct http_client);
    CURLcode status = curl_global_init(CURL_GLOBAL_DEFAULT);

    client->multi = curl_multi_init();
    INVARIANT(status == CURLE_OK && client->multi != NULL);
    client->sockets = (struct client_sockets){.loop = loop, .ready = advance, .context = client};
    client->timer = timer_new(loop, on_timer, client);
    list_init(&client->active);
    list_init(&client->spare);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, set_watch);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, &client->sockets);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    /* By default the number follows the calls in flight, so each lull would close connections. */
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)CONNECTIONS_KEPT_MAX);
    return client;
}

void http_client_free(struct http_client *client)
{
    LIST_EACH (link, &client->active)
        http_call_cancel(CONTAINER_OF(link, struct http_call, link));
    LIST_EACH (link, &client->spare) {
        struct http_call *call = CONTAINER_OF(link, struct http_call, link);

        curl_easy_cleanup(call->easy);
        curl_url_cleanup(call->url);
        free(call->url_text);
        answer_reader_free(&call->reader);
        buffer_free(&call->lines);
        free(call->line_list);
        free(call);
    }
    curl_multi_cleanup(client->multi);
    client_sockets_free(&client->sockets);
    timer_free(client->timer);
    free(client);
}
