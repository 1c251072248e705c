#include "sidecar/transaction/allow.h"

#include <arpa/inet.h>

#include "base/memory.h"
#include "http/percent.h"

struct rule {
    bool loopback;
    bool any_subdomain;
    bool any_port;
    struct http_url url;
};

struct allow_list {
    size_t count;
    struct rule rules[];
};

static bool ends_with(struct bytes text, struct bytes end)
{
    return text.size >= end.size &&
           bytes_equal_any_case(bytes_after(text, text.size - end.size), end);
}

static int parse_rule(const char *text, struct rule *out, struct error *err)
{
    const char *separator = strstr(text, "://");

    *out = (struct rule){bytes_equal_any_case(bytes_of(text), BYTES("loopback"))};
    if (out->loopback)
        return 0;
    if (separator == NULL)
        return error_set(err, ERROR_INVALID,
                         "a rule is \"loopback\" or a URL, as in http://stock:8080/tcc or "
                         "https://*.shop.svc:*");
    const char *start = separator + strlen("://");
    struct bytes host = bytes_at(start, strcspn(start, "/"));
    const char *path = start + host.size;

    out->any_subdomain = bytes_start_with(host, BYTES("*."));
    host = bytes_after(host, out->any_subdomain ? 2 : 0);
    out->any_port = ends_with(host, BYTES(":*"));
    host.size -= out->any_port ? 2 : 0;
    CLEANUP(release_memory)
    char *plain = text_format("%.*s%.*s%s", (int)(start - text), text, BYTES_PRINTF(host), path);

    if (strpbrk(plain, "*?") != NULL)
        return error_set(err, ERROR_INVALID,
                         "a rule has no query, and \"*\" only before a domain or as the port; a "
                         "path allows all below it");
    return http_url_parse(bytes_of(plain), &out->url, err);
}

int allow_rule_check(const char *name, const char *rule, struct error *err)
{
    struct rule parsed;
    int status = parse_rule(rule, &parsed, err);

    (void)name;
    http_url_free(&parsed.url);
    return status;
}

struct allow_list *allow_list_new(struct texts rules)
{
    struct allow_list *list = memory_zeroed(1, sizeof(*list) + rules.count * sizeof(struct rule));
    struct error err;

    for (; list->count < rules.count; list->count++) {
        int status = parse_rule(rules.items[list->count], &list->rules[list->count], &err);

        INVARIANT(status == 0);
    }
    return list;
}

void allow_list_free(struct allow_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        http_url_free(&list->rules[i].url);
    free(list);
}

/* libcurl takes "localhost" for loopback without asking a resolver. */
static bool is_loopback(const char *host)
{
    struct in_addr address;

    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcmp(host, "[::1]") == 0 || bytes_equal_any_case(bytes_of(host), BYTES("localhost"));
}

static bool host_matches(const struct rule *rule, struct bytes host)
{
    struct bytes wanted = bytes_of(rule->url.host);

    if (!rule->any_subdomain)
        return bytes_equal_any_case(host, wanted);
    return host.size > wanted.size + 1 && ends_with(host, wanted) &&
           host.data[host.size - wanted.size - 1] == '.';
}

/* Some servers read "%2e%2e", "..;" or "..%2f" as a step up, and some decode twice. */
static bool may_climb(struct bytes path)
{
    CLEANUP(buffer_free) struct buffer once = {0};
    CLEANUP(buffer_free) struct buffer twice = {0};

    return !percent_decode(&once, path) || !percent_decode(&twice, buffer_bytes(&once)) ||
           bytes_contain(buffer_bytes(&twice), BYTES(".."));
}

static bool path_matches(struct bytes wanted, struct bytes path)
{
    wanted.size -= ends_with(wanted, BYTES("/")) ? 1 : 0;
    if (wanted.size == 0)
        return true;
    return bytes_start_with(path, wanted) &&
           (path.size == wanted.size || path.data[wanted.size] == '/') && !may_climb(path);
}

static bool rule_matches(const struct rule *rule, const struct http_url *url)
{
    if (rule->loopback)
        return is_loopback(url->host);
    return strcmp(rule->url.scheme, url->scheme) == 0 && host_matches(rule, bytes_of(url->host)) &&
           (rule->any_port || strcmp(rule->url.port, url->port) == 0) &&
           path_matches(bytes_of(rule->url.path), bytes_of(url->path));
}

int allow_url(const struct allow_list *list, struct bytes text, struct http_url *out,
              struct error *err)
{
    if (http_url_parse(text, out, err) < 0)
        return -1;
    for (size_t i = 0; i < list->count; i++)
        if (rule_matches(&list->rules[i], out))
            return 0;
    return error_set(err, ERROR_REFUSED,
                     "%s://%.100s:%s%.100s is outside transactions.allow: add a rule for it there",
                     out->scheme, out->host, out->port, out->path);
}
