#include "http/address.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

#include "base/bytes.h"
#include "base/memory.h"

static int parse_path(struct bytes path, struct http_address *out, struct error *err)
{
    struct sockaddr_un *local = (struct sockaddr_un *)&out->socket;

    if (path.size == 0 || path.size >= sizeof(local->sun_path))
        return error_set(err, ERROR_INVALID,
                         "the path of a Unix socket has 1 to %zu bytes, not %zu",
                         sizeof(local->sun_path) - 1, path.size);
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path.data, path.size);
    out->size = sizeof(*local);
    return 0;
}

static bool parse_host(struct bytes host, int port, struct http_address *out)
{
    if (host.size >= 2 && host.data[0] == '[' && host.data[host.size - 1] == ']') {
        CLEANUP(release_memory) char *inner = bytes_to_text(bytes_at(host.data + 1, host.size - 2));

        out->size = sizeof(struct sockaddr_in6);
        return uv_ip6_addr(inner, port, (struct sockaddr_in6 *)&out->socket) == 0;
    }
    if (host.size == 0)
        host = BYTES("0.0.0.0");
    if (bytes_equal_any_case(host, BYTES("localhost")))
        host = BYTES("127.0.0.1");
    CLEANUP(release_memory) char *text = bytes_to_text(host);

    out->size = sizeof(struct sockaddr_in);
    return uv_ip4_addr(text, port, (struct sockaddr_in *)&out->socket) == 0;
}

int http_address_parse(const char *text, struct http_address *out, struct error *err)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;

    *out = (struct http_address){0};
    if (bytes_start_with(bytes_of(text), BYTES("unix:")))
        return parse_path(bytes_of(text + strlen("unix:")), out, err);
    if (colon == NULL || !bytes_to_number(bytes_of(colon + 1), UINT16_MAX, &port) ||
        !parse_host(bytes_at(text, (size_t)(colon - text)), (int)port, out))
        return error_set(err, ERROR_INVALID,
                         "\"%s\" is not an address to listen on: write an IP address and a port, "
                         "as in 127.0.0.1:7600 or [::1]:7600, or unix:/path/to/socket",
                         text);
    return 0;
}

int http_address_check(const char *name, const char *value, struct error *err)
{
    struct http_address address;

    (void)name;
    return http_address_parse(value, &address, err);
}

const char *http_address_path(const struct http_address *address)
{
    const struct sockaddr_un *local = (const struct sockaddr_un *)&address->socket;

    return address->socket.ss_family == AF_UNIX ? local->sun_path : NULL;
}

struct http_address_text http_address_format(const struct http_address *address)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)&address->socket;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)&address->socket;
    struct http_address_text out;
    char host[INET6_ADDRSTRLEN];

    if (address->socket.ss_family == AF_INET) {
        uv_ip4_name(v4, host, sizeof(host));
        snprintf(out.text, sizeof(out.text), "%s:%d", host, ntohs(v4->sin_port));
    } else if (address->socket.ss_family == AF_INET6) {
        uv_ip6_name(v6, host, sizeof(host));
        snprintf(out.text, sizeof(out.text), "[%s]:%d", host, ntohs(v6->sin6_port));
    } else {
        snprintf(out.text, sizeof(out.text), "unix:%s",
                 ((const struct sockaddr_un *)&address->socket)->sun_path);
    }
    return out;
}

bool http_address_is_local(const struct http_address *address)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)&address->socket;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)&address->socket;

    if (address->socket.ss_family == AF_INET)
        return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->socket.ss_family == AF_UNIX || IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static int open_socket(const struct http_address *address)
{
    return socket(address->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* A killed process leaves its socket file behind, and that file refuses connections. */
static void remove_stale_socket(const struct http_address *address)
{
    const char *path = http_address_path(address);
    struct stat file;

    if (path == NULL || lstat(path, &file) < 0 || !S_ISSOCK(file.st_mode))
        return;
    int probe = open_socket(address);

    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)&address->socket, address->size) < 0 &&
        errno == ECONNREFUSED)
        unlink(path);
    close(probe);
}

static bool bind_and_listen(int listener, struct http_address *address)
{
    struct sockaddr *place = (struct sockaddr *)&address->socket;
    const char *path = http_address_path(address);
    int on = 1;

    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(listener, place, address->size) < 0 || listen(listener, SOMAXCONN) < 0)
        return false;
    /* The application often runs as another user. As with a loopback port, whoever can reach the
     * socket may use it, so its directory decides. */
    if (path != NULL)
        return chmod(path, 0666) == 0;
    return getsockname(listener, place, &address->size) == 0;
}

int http_address_listen(struct http_address *address, struct error *err)
{
    remove_stale_socket(address);
    int listener = open_socket(address);

    if (listener >= 0 && bind_and_listen(listener, address))
        return listener;
    int cause = errno;

    if (listener >= 0)
        close(listener);
    return error_set(err, ERROR_UNAVAILABLE, "cannot listen on %s: %s%s",
                     http_address_format(address).text, strerror(cause),
                     cause == EADDRINUSE ? "; stop what uses it, or choose another address" : "");
}
