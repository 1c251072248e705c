/* A borrowed run of bytes. Null (no `data`) differs from empty, as it does in Kafka. */
#pragma once

#include <string.h>

#include "base/common.h"

struct bytes {
    const char *data;
    size_t size;
};

#define BYTES(literal) ((struct bytes){"" literal, sizeof(literal) - 1})
#define BYTES_NULL ((struct bytes){NULL, 0})

/* The arguments of a "%.*s". */
#define BYTES_PRINTF(bytes) (int)(bytes).size, ((bytes).data != NULL ? (bytes).data : "")

static inline struct bytes bytes_at(const void *data, size_t size)
{
    return (struct bytes){data, size};
}

/* NULL gives null bytes. */
static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, text != NULL ? strlen(text) : 0};
}

static inline bool bytes_is_null(struct bytes bytes)
{
    return bytes.data == NULL;
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    if (a.data == NULL || b.data == NULL)
        return a.data == b.data;
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* The first `size` bytes, or all if there are fewer. */
static inline struct bytes bytes_first(struct bytes bytes, size_t size)
{
    return (struct bytes){bytes.data, MIN(size, bytes.size)};
}

/* What follows the first `size` bytes, which must be there. */
static inline struct bytes bytes_after(struct bytes bytes, size_t size)
{
    return (struct bytes){bytes.data + size, bytes.size - size};
}

bool bytes_start_with(struct bytes bytes, struct bytes prefix);
bool bytes_contain(struct bytes bytes, struct bytes part);

/* Ignores the case of ASCII letters. */
bool bytes_equal_any_case(struct bytes a, struct bytes b);
bool bytes_start_with_any_case(struct bytes bytes, struct bytes prefix);

/* Without the spaces, tabs and line ends at both ends. */
struct bytes bytes_trim(struct bytes bytes);

/* Without the byte order mark that some editors put before UTF-8. */
struct bytes bytes_skip_bom(struct bytes bytes);

/* Takes what precedes the first `separator` off `*rest`. Without a separator it takes everything
 * and leaves `*rest` null. */
struct bytes bytes_split(struct bytes *rest, char separator);

/* Reads decimal digits and nothing else. False if the number is over `max`. */
bool bytes_to_number(struct bytes bytes, uint64_t max, uint64_t *out);

/* A terminated copy, for the caller to free. */
char *bytes_to_text(struct bytes bytes);
