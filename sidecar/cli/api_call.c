#include "sidecar/cli/api_call.h"

#include <netinet/in.h>

#include "base/memory.h"
#include "http/address.h"
#include "http/client.h"

struct exchange {
    const char *address;
    struct buffer *answer;
    struct error *err;
    int status;
};

/* A sidecar that listens on every interface is called on loopback. */
static void make_reachable(struct http_address *address)
{
    struct sockaddr_in *version_4 = (struct sockaddr_in *)&address->socket;
    struct sockaddr_in6 *version_6 = (struct sockaddr_in6 *)&address->socket;

    if (address->socket.ss_family == AF_INET && version_4->sin_addr.s_addr == INADDR_ANY)
        version_4->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address->socket.ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&version_6->sin6_addr))
        version_6->sin6_addr = in6addr_loopback;
}

static enum error_kind kind_of(int status)
{
    switch (status) {
    case 400:
        return ERROR_INVALID;
    case 413:
        return ERROR_TOO_LARGE;
    case 500:
        return ERROR_IO;
    case 503:
        return ERROR_UNAVAILABLE;
    case 504:
        return ERROR_TIMEOUT;
    default:
        return ERROR_REFUSED;
    }
}

static int read_problem(const struct http_answer *answer, const char *address, struct error *err)
{
    json_t *problem = json_loadb(answer->body.data, answer->body.size, 0, NULL);
    const char *detail = json_string_value(json_object_get(problem, "detail"));

    error_set(err, kind_of(answer->status), "%s answered %d: %s", address, answer->status,
              detail != NULL ? detail : "is it an Outrider?");
    json_decref(problem);
    return -1;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct exchange *exchange = context;

    if (answer->outcome != HTTP_ANSWERED)
        exchange->status = error_set(
            exchange->err, ERROR_IO,
            "no answer from a sidecar at %s (%s): is it running, with the same \"listen\"?",
            exchange->address, answer->error);
    else if (answer->status / 100 != 2)
        exchange->status = read_problem(answer, exchange->address, exchange->err);
    else if (answer->body_is_cut)
        exchange->status =
            error_set(exchange->err, ERROR_IO, "the answer of %s broke off", exchange->address);
    else
        buffer_append(exchange->answer, answer->body);
    uv_stop(uv_default_loop());
}

static void make_headers(const struct config *config, const struct api_call *call,
                         struct buffer *headers)
{
    buffer_append(headers, call->headers);
    if (config->token != NULL) {
        CLEANUP(release_memory) char *bearer = text_format("Bearer %s", config->token);

        http_lines_append(headers, BYTES("Authorization"), bytes_of(bearer));
    }
    if (call->content_type != NULL)
        http_lines_append(headers, BYTES("Content-Type"), bytes_of(call->content_type));
}

int api_call(const struct config *config, const struct api_call *call, struct buffer *answer,
             struct error *err)
{
    struct exchange exchange = {.address = config->listen, .answer = answer, .err = err};
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct http_address address;

    if (http_address_parse(config->listen, &address, err) < 0)
        return -1;
    make_reachable(&address);
    make_headers(config, call, &headers);

    const char *socket_path = http_address_path(&address);
    struct http_address_text host = http_address_format(&address);
    CLEANUP(release_memory)
    char *url =
        text_format("http://%s%s", socket_path != NULL ? "localhost" : host.text, call->target);
    struct http_call_options options = {
        .method = call->method,
        .url = url,
        .unix_socket = socket_path,
        .headers = buffer_bytes(&headers),
        .body = call->body,
        .timeout_ms = call->timeout_ms,
        .answer_size_max = SIZE_MAX,
    };
    struct http_client *client = http_client_new(uv_default_loop());

    http_client_call(client, &options, on_answer, &exchange);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    http_client_free(client);
    uv_run(uv_default_loop(), UV_RUN_NOWAIT); /* Its handles close in the loop. */
    return exchange.status;
}
