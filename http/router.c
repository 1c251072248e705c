#include "http/router.h"

#include "base/memory.h"
#include "http/percent.h"

enum {
    QUOTED_SIZE_MAX = 120 /* Leaves room in an error for the remedy. */
};

/* `text` starts with a slash. False if it has too many segments. */
static bool split_path(struct bytes text, struct path *out)
{
    for (struct bytes rest = bytes_after(text, 1); !bytes_is_null(rest); out->count++) {
        if (out->count == PATH_SEGMENTS_MAX)
            return false;
        out->segments[out->count] = bytes_split(&rest, '/');
    }
    return true;
}

static bool is_placeholder(struct bytes segment)
{
    return segment.size > 0 && segment.data[0] == '{';
}

static size_t count_parameters(const struct http_route *row)
{
    size_t count = 0;

    while (row->query != NULL && row->query[count] != NULL)
        count++;
    return count;
}

void router_add(struct router *router, const struct http_route *row, size_t body_size_max,
                void *context)
{
    struct route *route = NEW(struct route);

    *route = (struct route){.row = row, .context = context, .body_size_max = body_size_max};
    bool fits = split_path(bytes_of(row->path), &route->path);

    INVARIANT(fits && count_parameters(row) <= QUERY_PARAMETERS_MAX);
    for (size_t i = 0; i < route->path.count; i++)
        route->fixed = route->fixed << 1 | !is_placeholder(route->path.segments[i]);
    router->routes =
        memory_grow(router->routes, &router->capacity, router->count + 1, sizeof(*router->routes));
    router->routes[router->count++] = route;
}

void router_free(struct router *router)
{
    for (size_t i = 0; i < router->count; i++)
        free(router->routes[i]);
    free(router->routes);
}

static bool takes_path(const struct route *route, const struct path *path)
{
    if (route->path.count != path->count)
        return false;
    for (size_t i = 0; i < path->count; i++) {
        struct bytes wanted = route->path.segments[i];
        bool is_trailing_slash = i + 1 == path->count && path->segments[i].size == 0;

        if (is_placeholder(wanted) ? is_trailing_slash : !bytes_equal(wanted, path->segments[i]))
            return false;
    }
    return true;
}

static bool takes_method(const struct route *route, const char *method)
{
    return strcmp(route->row->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

/* The most specific path wins, and among its routes the one with the method. */
static const struct route *find_route(const struct router *router, const char *method,
                                      const struct path *path)
{
    const struct route *best = NULL;

    for (size_t i = 0; i < router->count; i++) {
        const struct route *route = router->routes[i];

        if (takes_path(route, path) &&
            (best == NULL || route->fixed > best->fixed ||
             (route->fixed == best->fixed && takes_method(route, method))))
            best = route;
    }
    return best;
}

/* `decoded` has room for the whole URI, so earlier results stay in place. */
static bool decode(struct buffer *decoded, struct bytes *text)
{
    size_t start = decoded->size;

    if (!percent_decode(decoded, *text))
        return false;
    *text = bytes_after(buffer_bytes(decoded), start);
    return true;
}

/* In a query, as HTTP libraries write it, "+" is a space. */
static bool decode_query_part(struct buffer *decoded, struct bytes *text)
{
    size_t start = decoded->size;

    for (struct bytes rest = *text; !bytes_is_null(rest);) {
        if (!percent_decode(decoded, bytes_split(&rest, '+')))
            return false;
        if (!bytes_is_null(rest))
            buffer_append_byte(decoded, ' ');
    }
    *text = bytes_after(buffer_bytes(decoded), start);
    return true;
}

static int refuse_encoding(struct refusal *refusal, const char *part)
{
    return refusal_set(refusal, 400,
                       "the %s has bad percent-encoding: two hexadecimal digits must follow each "
                       "\"%%\", so write the sign itself as %%25",
                       part);
}

/* Its place among the route's parameters, or -1. */
static int find_parameter(const struct http_route *row, struct bytes name)
{
    for (int i = 0; row->query != NULL && row->query[i] != NULL; i++)
        if (bytes_equal(name, bytes_of(row->query[i])))
            return i;
    return -1;
}

static int refuse_parameter(const struct http_route *row, struct bytes name,
                            struct refusal *refusal)
{
    CLEANUP(buffer_free) struct buffer known = {0};

    for (size_t i = 0; i < count_parameters(row); i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", row->query[i]);
    return refusal_set(refusal, 400, "unknown query parameter \"%.*s\": %s %s takes %s",
                       BYTES_PRINTF(bytes_first(name, QUOTED_SIZE_MAX)), row->method, row->path,
                       known.size > 0 ? buffer_text(&known) : "none");
}

static int read_query(struct bytes query, struct match *match, struct refusal *refusal)
{
    while (query.size > 0) {
        struct bytes value = bytes_split(&query, '&');

        if (value.size == 0)
            continue;
        struct bytes name = bytes_split(&value, '=');

        if (!decode_query_part(&match->decoded, &name) ||
            !decode_query_part(&match->decoded, &value))
            return refuse_encoding(refusal, "query");
        int place = find_parameter(match->route->row, name);

        if (place < 0)
            return refuse_parameter(match->route->row, name, refusal);
        if (!bytes_is_null(match->query[place]))
            return refusal_set(refusal, 400,
                               "the query parameter \"%.*s\" is repeated: give it once",
                               BYTES_PRINTF(name));
        match->query[place] = value;
    }
    return 0;
}

static int refuse_path(struct bytes path, struct refusal *refusal)
{
    return refusal_set(refusal, 404, "nothing is served at %.*s: check the path and the port",
                       BYTES_PRINTF(bytes_first(path, QUOTED_SIZE_MAX)));
}

static int refuse_method(const struct router *router, const struct match *match, const char *method,
                         struct refusal *refusal)
{
    CLEANUP(buffer_free) struct buffer methods = {0};

    router_list_methods(router, match, &methods);
    return refusal_set(refusal, 405, "%s takes %s, not %.32s", match->route->row->path,
                       buffer_text(&methods), method);
}

int router_match(const struct router *router, const char *method, struct bytes uri,
                 struct match *out, struct refusal *refusal)
{
    struct bytes query = uri;
    struct bytes path = bytes_split(&query, '?');
    bool is_encoded = bytes_contain(path, BYTES("%"));

    if (!bytes_start_with(path, BYTES("/")))
        return refusal_set(refusal, 400, "the request's target must be a path that starts with /");
    if (!split_path(path, &out->path))
        return refuse_path(path, refusal);
    if (is_encoded || query.size > 0)
        buffer_reserve(&out->decoded, uri.size);
    for (size_t i = 0; is_encoded && i < out->path.count; i++)
        if (!decode(&out->decoded, &out->path.segments[i]))
            return refuse_encoding(refusal, "path");

    out->route = find_route(router, method, &out->path);
    if (out->route == NULL)
        return refuse_path(path, refusal);
    if (!takes_method(out->route, method))
        return refuse_method(router, out, method, refusal);
    return read_query(query, out, refusal);
}

void router_list_methods(const struct router *router, const struct match *match, struct buffer *out)
{
    const char *separator = "";

    for (size_t i = 0; i < router->count; i++) {
        const struct route *route = router->routes[i];

        if (route->fixed != match->route->fixed || !takes_path(route, &match->path))
            continue;
        buffer_printf(out, "%s%s%s", separator, route->row->method,
                      takes_method(route, "HEAD") ? ", HEAD" : "");
        separator = ", ";
    }
}

struct bytes match_path_value(const struct match *match, const char *name)
{
    for (size_t i = 0; i < match->path.count; i++) {
        struct bytes segment = match->route->path.segments[i];

        if (is_placeholder(segment) &&
            bytes_equal(bytes_at(segment.data + 1, segment.size - 2), bytes_of(name)))
            return match->path.segments[i];
    }
    return BYTES_NULL;
}

struct bytes match_query_value(const struct match *match, const char *name)
{
    int place = find_parameter(match->route->row, bytes_of(name));

    return place >= 0 ? match->query[place] : BYTES_NULL;
}
