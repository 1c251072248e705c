/* Bytes as text and back. Results are appended to `out`. Any thread. */
#pragma once

#include "base/buffer.h"

/* Standard alphabet, padded. Decoding also takes it unpadded, and is false for anything else. */
void base64_encode(struct buffer *out, struct bytes bytes);
bool base64_decode(struct buffer *out, struct bytes text);

bool utf8_is_valid(struct bytes bytes);
/* Copies `bytes`, with U+FFFD for each one that is not part of a character. */
void utf8_repair(struct buffer *out, struct bytes bytes);

/* Copies `text` for a terminal or a log line: control characters become escapes such as \x1b. */
void printable_append(struct buffer *out, struct bytes text);
