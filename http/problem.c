#include "http/problem.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int refusal_set(struct refusal *refusal, int status, const char *format, ...)
{
    va_list arguments;

    refusal->status = status;
    va_start(arguments, format);
    vsnprintf(refusal->detail, sizeof(refusal->detail), format, arguments);
    va_end(arguments);
    return -1;
}

int problem_status(enum error_kind kind)
{
    switch (kind) {
    case ERROR_INVALID:
        return 400;
    case ERROR_NOT_FOUND:
        return 404;
    case ERROR_CONFLICT:
        return 409;
    case ERROR_TOO_LARGE:
        return 413;
    case ERROR_REFUSED:
        return 422;
    case ERROR_IO:
        return 500;
    case ERROR_UNAVAILABLE:
        return 503;
    case ERROR_TIMEOUT:
        return 504;
    }
    abort();
}

void problem_write(struct buffer *out, int status, const char *detail, json_t *extra)
{
    json_t *problem = json_pack("{s:s, s:s, s:i, s:o}", "type", "about:blank", "title",
                                MHD_get_reason_phrase_for((unsigned)status), "status", status,
                                "detail", json_readable(bytes_of(detail)));

    if (extra != NULL)
        json_object_update_missing(problem, extra);
    json_decref(extra);
    json_append(out, problem);
}
