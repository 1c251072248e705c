#include "http/percent.h"

#include <ctype.h>

static bool stays(char byte, const char *kept)
{
    return isalnum((unsigned char)byte) ||
           (byte != '\0' && (strchr("-._~", byte) != NULL || strchr(kept, byte) != NULL));
}

void percent_encode(struct buffer *out, struct bytes bytes, const char *kept)
{
    static const char DIGITS[] = "0123456789ABCDEF";
    char *text = buffer_reserve(out, 3 * bytes.size);

    for (size_t i = 0; i < bytes.size; i++) {
        if (stays(bytes.data[i], kept)) {
            *text++ = bytes.data[i];
        } else {
            *text++ = '%';
            *text++ = DIGITS[(uint8_t)bytes.data[i] >> 4];
            *text++ = DIGITS[(uint8_t)bytes.data[i] & 15];
        }
    }
    out->size = (size_t)(text - out->data);
}

static int digit_value(char digit)
{
    return (digit & 15) + (digit > '9' ? 9 : 0);
}

bool percent_decode(struct buffer *out, struct bytes text)
{
    char *bytes = buffer_reserve(out, text.size);

    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '%') {
            *bytes++ = text.data[i];
            continue;
        }
        if (text.size - i < 3 || !isxdigit((unsigned char)text.data[i + 1]) ||
            !isxdigit((unsigned char)text.data[i + 2]))
            return false;
        *bytes++ = (char)(digit_value(text.data[i + 1]) << 4 | digit_value(text.data[i + 2]));
        i += 2;
    }
    out->size = (size_t)(bytes - out->data);
    return true;
}
