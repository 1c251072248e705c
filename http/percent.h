/* Percent-encoding, in which "+" is a plus. Results are appended to `out`. Any thread. */
#pragma once

#include "base/buffer.h"

/* Leaves only letters, digits, "-._~" and the characters of `kept` as they are. */
void percent_encode(struct buffer *out, struct bytes bytes, const char *kept);

/* False if a "%" is not followed by two hexadecimal digits. */
bool percent_decode(struct buffer *out, struct bytes text);
