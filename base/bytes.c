#include "base/bytes.h"

#include <ctype.h>

#include "base/memory.h"

bool bytes_start_with(struct bytes bytes, struct bytes prefix)
{
    return bytes_equal(bytes_first(bytes, prefix.size), prefix);
}

bool bytes_contain(struct bytes bytes, struct bytes part)
{
    return bytes.data != NULL && part.data != NULL &&
           memmem(bytes.data, bytes.size, part.data, part.size) != NULL;
}

bool bytes_equal_any_case(struct bytes a, struct bytes b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[i]))
            return false;
    return bytes_is_null(a) == bytes_is_null(b);
}

bool bytes_start_with_any_case(struct bytes bytes, struct bytes prefix)
{
    return bytes_equal_any_case(bytes_first(bytes, prefix.size), prefix);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

struct bytes bytes_trim(struct bytes bytes)
{
    while (bytes.size > 0 && is_blank(bytes.data[0]))
        bytes = bytes_after(bytes, 1);
    while (bytes.size > 0 && is_blank(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

struct bytes bytes_skip_bom(struct bytes bytes)
{
    const struct bytes mark = BYTES("\uFEFF");

    return bytes_start_with(bytes, mark) ? bytes_after(bytes, mark.size) : bytes;
}

struct bytes bytes_split(struct bytes *rest, char separator)
{
    struct bytes part = *rest;
    const char *found = part.size > 0 ? memchr(part.data, separator, part.size) : NULL;

    if (found == NULL) {
        *rest = BYTES_NULL;
        return part;
    }
    part.size = (size_t)(found - part.data);
    *rest = bytes_after(*rest, part.size + 1);
    return part;
}

bool bytes_to_number(struct bytes bytes, uint64_t max, uint64_t *out)
{
    uint64_t number = 0;

    for (size_t i = 0; i < bytes.size; i++)
        if (!isdigit((unsigned char)bytes.data[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, bytes.data[i] - '0', &number))
            return false;
    if (bytes.size == 0 || number > max)
        return false;
    *out = number;
    return true;
}

char *bytes_to_text(struct bytes bytes)
{
    char *text = memory_allocate(bytes.size + 1);

    if (bytes.size > 0)
        memcpy(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return text;
}
