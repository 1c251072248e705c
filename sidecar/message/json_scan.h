/* A validating JSON scanner that yields spans of its input, so that payloads keep their exact text.
 * It neither recurses nor allocates. Errors give a line and column, and quote no input. Any thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct json_scanner {
    struct bytes text;
    size_t at;
};

/* Skips white space, and returns the next byte without taking it, or -1 at the end. */
int json_scan_peek(struct json_scanner *scanner);

/* Skips white space, and takes `word`, such as null, if it comes next. */
bool json_scan_word(struct json_scanner *scanner, struct bytes word);

/* Takes one whole value, and gives its text without the white space around it. Arrays and objects
 * nested deeper than `depth_max` are ERROR_TOO_LARGE. */
int json_scan_value(struct json_scanner *scanner, size_t depth_max, struct bytes *span,
                    struct error *err);

/* These step through an object or an array, from its opening bracket on; `*count` starts at 0. They
 * return 1 before each value, which the caller must take, 0 after the closing bracket, or -1.
 * `name` is a span, with its quotes. */
int json_scan_member(struct json_scanner *scanner, size_t *count, struct bytes *name,
                     struct error *err);
int json_scan_element(struct json_scanner *scanner, size_t *count, struct error *err);

/* The line that the scanner has reached, from 1. It counts them, so it is for errors only. */
size_t json_scan_line(const struct json_scanner *scanner);

/* Whether `text` is one JSON value, with or without white space around it. */
bool json_text_is_valid(struct bytes text, size_t depth_max);

/* The contents of a scanned string. They lie in `span` if it has no escapes, and otherwise replace
 * what `scratch` held. False for half a surrogate pair, which no UTF-8 can hold. */
bool json_unquote(struct bytes span, struct buffer *scratch, struct bytes *out);

/* Appends `text` as a JSON string. False, adding nothing, if it is not UTF-8. */
bool json_quote(struct buffer *out, struct bytes text);
