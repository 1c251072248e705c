/* Finds the route for a method and a raw URI. It does no I/O. */
#pragma once

#include "http/problem.h"
#include "http/server.h"

enum {
    PATH_SEGMENTS_MAX = 8,
    QUERY_PARAMETERS_MAX = 16
};

struct path {
    struct bytes segments[PATH_SEGMENTS_MAX];
    size_t count;
};

struct route {
    const struct http_route *row;
    void *context;
    size_t body_size_max;
    struct path path;
    unsigned fixed; /* A bit for each fixed segment, the first highest. */
};

/* Zeroed at first. */
struct router {
    struct route **routes;
    size_t count;
    size_t capacity;
};

/* Zeroed at first. It points into the URI and into `decoded`, which the caller frees. */
struct match {
    const struct route *route;
    struct path path;
    struct bytes query[QUERY_PARAMETERS_MAX]; /* In the order in which the route names them. */
    struct buffer decoded;
};

void router_add(struct router *router, const struct http_route *row, size_t body_size_max,
                void *context);
void router_free(struct router *router);

/* Refuses with 400, 404 or 405. */
int router_match(const struct router *router, const char *method, struct bytes uri,
                 struct match *out, struct refusal *refusal);

/* After a 405: appends the methods that the path takes, as the Allow header lists them. */
void router_list_methods(const struct router *router, const struct match *match,
                         struct buffer *out);

struct bytes match_path_value(const struct match *match, const char *name);
struct bytes match_query_value(const struct match *match, const char *name);
