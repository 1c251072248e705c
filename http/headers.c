#include "http/headers.h"

#include <ctype.h>

/* Lines are kept as libcurl takes them: "Name: value", or "Name;" if it is empty, each terminated.
 */

struct bytes http_headers_find(struct http_headers headers, const char *name)
{
    struct bytes wanted = bytes_of(name);

    for (size_t i = 0; i < headers.count; i++)
        if (bytes_equal_any_case(headers.items[i].name, wanted))
            return headers.items[i].value;
    return BYTES_NULL;
}

static bool is_token_character(char byte)
{
    return isalnum((unsigned char)byte) || byte == '-' ||
           (byte != '\0' && strchr("!#$%&'*+.^_`|~", byte) != NULL);
}

bool http_name_is_valid(struct bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!is_token_character(name.data[i]))
            return false;
    return name.size > 0;
}

bool http_value_is_valid(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if ((uint8_t)value.data[i] < ' ' || (uint8_t)value.data[i] > '~')
            return false;
    return !bytes_is_null(value) && bytes_trim(value).size == value.size;
}

bool http_lines_append(struct buffer *lines, struct bytes name, struct bytes value)
{
    if (!http_name_is_valid(name) || !http_value_is_valid(value))
        return false;
    buffer_append(lines, name);
    buffer_append(lines, value.size > 0 ? BYTES(": ") : BYTES(";"));
    buffer_append(lines, value);
    buffer_append_byte(lines, '\0');
    return true;
}

void http_lines_append_number(struct buffer *lines, const char *name, int64_t number)
{
    buffer_append(lines, bytes_of(name));
    buffer_append(lines, BYTES(": "));
    buffer_append_number(lines, number);
    buffer_append_byte(lines, '\0');
}

bool http_lines_next(struct bytes *rest, struct http_header *out)
{
    if (rest->size == 0)
        return false;
    struct bytes line = bytes_split(rest, '\0');

    out->name = bytes_first(line, strcspn(line.data, ":;"));
    out->value = bytes_after(line, MIN(out->name.size + 2, line.size));
    return true;
}
