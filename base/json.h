/* jansson, for what Outrider itself says and is told. Users' payloads never pass through it, since
 * it would change their numbers. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* A string for people to read. Bytes that are not UTF-8 become U+FFFD; null bytes give null. */
json_t *json_readable(struct bytes text);

/* An RFC 3339 time. */
json_t *json_time(int64_t wall_ms);

/* Appends `value` in compact form, and releases it. */
void json_append(struct buffer *out, json_t *value);

/* For CLEANUP. */
static inline void release_json(json_t **value)
{
    json_decref(*value);
}

static inline struct bytes json_bytes(const json_t *string)
{
    return bytes_at(json_string_value(string), json_string_length(string));
}
