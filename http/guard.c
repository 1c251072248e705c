#include "http/guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

enum {
    QUOTED_SIZE_MAX = 120
};

/* The port is left out, since a forwarded one differs from ours. */
static struct bytes host_of(struct bytes authority)
{
    const char *colon = memrchr(authority.data, ':', authority.size);
    uint64_t port;

    if (colon == NULL)
        return authority;
    size_t size = (size_t)(colon - authority.data);
    bool has_port = bytes_to_number(bytes_after(authority, size + 1), UINT16_MAX, &port);

    return has_port ? bytes_first(authority, size) : authority;
}

static bool is_own_address(const struct guard *guard, struct bytes host)
{
    bool is_v6 = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    char text[INET6_ADDRSTRLEN] = {0};
    struct in6_addr address;

    if (is_v6)
        host = bytes_at(host.data + 1, host.size - 2);
    if (host.size >= sizeof(text))
        return false;
    memcpy(text, host.data, host.size);
    if (inet_pton(is_v6 ? AF_INET6 : AF_INET, text, &address) != 1)
        return false;
    return guard->reach == REACH_NETWORK ||
           (is_v6 ? IN6_IS_ADDR_LOOPBACK(&address) : address.s6_addr[0] == IN_LOOPBACKNET);
}

static bool is_listed(const struct guard *guard, struct bytes host)
{
    for (size_t i = 0; i < guard->allowed_hosts.count; i++)
        if (bytes_equal_any_case(host, bytes_of(guard->allowed_hosts.items[i])))
            return true;
    return false;
}

static bool is_own_host(const struct guard *guard, struct bytes authority)
{
    struct bytes host = host_of(authority);

    return bytes_equal_any_case(host, BYTES("localhost")) ||
           bytes_equal_any_case(host, BYTES("localhost.")) || is_own_address(guard, host) ||
           is_listed(guard, host);
}

/* Only a page that came from this server may call it: another port on localhost is foreign. */
static bool is_own_origin(const struct guard *guard, struct bytes origin, struct bytes host)
{
    struct bytes scheme = bytes_split(&origin, ':');

    if (!bytes_start_with_any_case(scheme, BYTES("http")) || !bytes_start_with(origin, BYTES("//")))
        return false;
    struct bytes authority = bytes_after(origin, 2);

    return (bytes_equal_any_case(authority, host) && is_own_host(guard, host)) ||
           is_listed(guard, host_of(authority));
}

static int check_token(const struct guard *guard, struct bytes authorization,
                       struct refusal *refusal)
{
    if (!bytes_start_with_any_case(authorization, BYTES("Bearer ")))
        return refusal_set(refusal, 401,
                           "a token is required: send the value of the setting `token` as "
                           "\"Authorization: Bearer <token>\"");
    struct bytes given = bytes_trim(bytes_after(authorization, strlen("Bearer ")));

    if (given.size != guard->token.size ||
        CRYPTO_memcmp(given.data, guard->token.data, given.size) != 0)
        return refusal_set(refusal, 401,
                           "the token is wrong: send the value of the setting `token`");
    return 0;
}

int guard_check(const struct guard *guard, struct http_headers headers, struct refusal *refusal)
{
    struct bytes host = http_headers_find(headers, "Host");
    struct bytes origin = http_headers_find(headers, "Origin");

    if (host.size > 0 && guard->reach != REACH_UNIX_SOCKET && !is_own_host(guard, host))
        return refusal_set(refusal, 403,
                           "the Host \"%.*s\" is not known to be this server: call it as "
                           "localhost, or add the name to the setting `http.allowed_hosts`",
                           BYTES_PRINTF(bytes_first(host, QUOTED_SIZE_MAX)));
    if (!bytes_is_null(origin) && !is_own_origin(guard, origin, host))
        return refusal_set(refusal, 403,
                           "the Origin \"%.*s\" is foreign: web pages from other sites may not "
                           "call this server, so call it from a program",
                           BYTES_PRINTF(bytes_first(origin, QUOTED_SIZE_MAX)));
    if (guard->token.size == 0)
        return 0;
    return check_token(guard, http_headers_find(headers, "Authorization"), refusal);
}

int guard_check_host_setting(const char *name, const char *value, struct error *err)
{
    struct bytes host = bytes_of(value);

    (void)name;
    if (host.size == 0 || strpbrk(value, "/* ,") != NULL || host_of(host).size != host.size)
        return error_set(err, ERROR_INVALID,
                         "\"%s\" is not a host name: write one whole name, without a scheme, a "
                         "port or a wildcard, as in outrider.example.com",
                         value);
    return 0;
}
