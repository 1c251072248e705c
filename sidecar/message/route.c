#include "sidecar/message/route.h"

#include <xxhash.h>

enum {
    SITE_NAME_SIZE_MAX = 63
};

#define ORIGIN_HEADER BYTES("outrider-origin")
#define ROUTE_HEADER BYTES("outrider-route")

int site_name_check(const char *setting, const char *name, struct error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-");

    (void)setting;
    if (size == 0 || size > SITE_NAME_SIZE_MAX || name[size] != '\0')
        return error_set(err, ERROR_INVALID,
                         "a site's name is 1 to %d lower-case letters, digits, dots, underscores "
                         "and hyphens",
                         SITE_NAME_SIZE_MAX);
    return 0;
}

void sites_append(struct buffer *sites, struct site site)
{
    if (sites->size > 0)
        buffer_append_byte(sites, ',');
    buffer_append(sites, site.name);
    buffer_append_byte(sites, '@');
    buffer_append_number(sites, (int64_t)site.cluster);
}

bool sites_next(struct bytes *rest, struct site *out)
{
    if (rest->size == 0)
        return false;
    struct bytes text = bytes_split(rest, ',');

    out->name = bytes_split(&text, '@');
    if (!bytes_to_number(text, INT64_MAX, &out->cluster))
        out->cluster = 0;
    return true;
}

static uint32_t check_of(const struct message *message)
{
    const struct bytes parts[] = {message->topic, message->key, message->value};
    uint64_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = XXH3_64bits_withSeed(parts[i].data, parts[i].size, hash) + bytes_is_null(parts[i]);
    return (uint32_t)hash;
}

static struct bytes next_field(struct bytes *rest)
{
    return rest->size > 0 ? bytes_split(rest, ' ') : BYTES("");
}

struct route route_read(const struct message *message)
{
    struct route route = {message->timestamp_ms, BYTES(""), BYTES("")};
    struct bytes rest = BYTES_NULL;
    uint64_t number = 0;

    if (!headers_find(message->headers, ROUTE_HEADER, &rest) ||
        !bytes_equal(next_field(&rest), BYTES("1")) ||
        !bytes_to_number(next_field(&rest), UINT32_MAX, &number) || number != check_of(message))
        return route;
    route.timestamp_ms =
        bytes_to_number(next_field(&rest), INT64_MAX, &number) ? (int64_t)number : -1;
    route.passed = next_field(&rest);
    route.served = next_field(&rest);
    return route;
}

static struct bytes origin_of(struct route route)
{
    struct bytes first = bytes_split(&route.passed, ',');

    return bytes_split(&first, '@');
}

static bool is_of_route(struct header header)
{
    return bytes_equal(header.name, ORIGIN_HEADER) || bytes_equal(header.name, ROUTE_HEADER);
}

void route_write(struct buffer *headers, const struct message *message, struct route route)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    struct bytes rest = message->headers;

    for (struct header header; headers_next(&rest, &header);)
        if (!is_of_route(header))
            headers_append(headers, header.name, header.value);
    buffer_append(&text, BYTES("1 "));
    buffer_append_number(&text, check_of(message));
    buffer_append_byte(&text, ' ');
    buffer_append_number(&text, route.timestamp_ms);
    buffer_append_byte(&text, ' ');
    buffer_append(&text, route.passed);
    if (route.served.size > 0) {
        buffer_append_byte(&text, ' ');
        buffer_append(&text, route.served);
    }
    headers_append(headers, ORIGIN_HEADER, origin_of(route));
    headers_append(headers, ROUTE_HEADER, buffer_bytes(&text));
}

struct bytes route_strip(struct message *message, const char *here)
{
    struct route route = route_read(message);
    struct bytes rest = message->headers;
    size_t own_size = 0;

    if (route.passed.size == 0)
        return bytes_of(here);
    for (struct header header; headers_next(&rest, &header);)
        if (!is_of_route(header))
            own_size = message->headers.size - rest.size;
    message->headers.size = own_size;
    message->timestamp_ms = route.timestamp_ms;
    return origin_of(route);
}
