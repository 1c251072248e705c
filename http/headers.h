/* HTTP header fields, as the server and the client share them. Any thread. */
#pragma once

#include "base/buffer.h"

struct http_header {
    struct bytes name;
    struct bytes value;
};

/* Headers that were received, in order, repeats included. A view: it owns nothing. */
struct http_headers {
    const struct http_header *items;
    size_t count;
};

/* The first value of that name, in any letter case, or null bytes. */
struct bytes http_headers_find(struct http_headers headers, const char *name);

/* Whether HTTP carries these bytes unchanged: a token as a name, and as a value printable ASCII
 * with no space at either end. */
bool http_name_is_valid(struct bytes name);
bool http_value_is_valid(struct bytes value);

/* Adds a header to `lines`, a block of headers to send. False, adding nothing, if the name or the
 * value is not valid, so no text can ever start a line of its own. */
bool http_lines_append(struct buffer *lines, struct bytes name, struct bytes value);
void http_lines_append_number(struct buffer *lines, const char *name, int64_t number);
/* Takes the first header off `*rest`. False at the end. */
bool http_lines_next(struct bytes *rest, struct http_header *out);
