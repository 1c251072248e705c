/* What a handler reads from a request. */
#include <inttypes.h>

#include "base/units.h"
#include "http/server_parts.h"

struct bytes http_path_value(const struct http_request *request, const char *name)
{
    return match_path_value(&request->match, name);
}

struct bytes http_query_value(const struct http_request *request, const char *name)
{
    return match_query_value(&request->match, name);
}

struct http_headers http_request_headers(const struct http_request *request)
{
    return (struct http_headers){request->headers, request->header_count};
}

struct bytes http_body(const struct http_request *request)
{
    return buffer_bytes(&request->body);
}

int http_query_number(const struct http_request *request, const char *name, uint64_t min,
                      uint64_t max, uint64_t *out, struct error *err)
{
    struct bytes text = http_query_value(request, name);
    uint64_t number;

    if (bytes_is_null(text))
        return 0;
    if (!bytes_to_number(text, max, &number) || number < min)
        return error_set(err, ERROR_INVALID,
                         "the query parameter \"%s\" must be a whole number from %" PRIu64
                         " to %" PRIu64,
                         name, min, max);
    *out = number;
    return 0;
}

int http_query_duration(const struct http_request *request, const char *name, uint64_t max_ms,
                        uint64_t *out_ms, struct error *err)
{
    struct bytes text = http_query_value(request, name);
    uint64_t duration_ms;

    if (bytes_is_null(text))
        return 0;
    if (duration_parse(text, &duration_ms, err) < 0)
        return error_wrap(err, "the query parameter \"%s\"", name);
    if (duration_ms > max_ms)
        return error_set(err, ERROR_INVALID, "the query parameter \"%s\" can be %s at most", name,
                         duration_format(max_ms).text);
    *out_ms = duration_ms;
    return 0;
}
