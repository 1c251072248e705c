#include "base/encoding.h"

#include <jansson.h>
#include <openssl/evp.h>

void base64_encode(struct buffer *out, struct bytes bytes)
{
    char *text = buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);

    out->size +=
        (size_t)EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)bytes.data, (int)bytes.size);
}

bool base64_decode(struct buffer *out, struct bytes text)
{
    text = bytes_trim(text);
    for (int padding = 0; padding < 2 && text.size > 0 && text.data[text.size - 1] == '=';
         padding++)
        text.size--;
    if (text.size == 0)
        return true;
    if (text.size % 4 == 1 || bytes_contain(text, BYTES("=")))
        return false;

    /* OpenSSL decodes whole groups only, so the last is filled up with zero bits. */
    CLEANUP(buffer_free) struct buffer groups = {0};
    buffer_reserve(&groups, text.size + 4);
    buffer_append(&groups, text);
    buffer_append(&groups, bytes_first(BYTES("AAAA"), 4 - text.size % 4));
    int size = EVP_DecodeBlock((uint8_t *)buffer_reserve(out, groups.size),
                               (const uint8_t *)groups.data, (int)groups.size);
    if (size != (int)(groups.size / 4 * 3))
        return false;
    out->size += text.size * 3 / 4;
    return true;
}

bool utf8_is_valid(struct bytes bytes)
{
    json_t *string = json_stringn(bytes.size > 0 ? bytes.data : "", bytes.size);
    bool valid = string != NULL;

    json_decref(string);
    return valid;
}

/* Takes one character off `*text`. If none starts there, it takes one byte and returns null. */
static struct bytes take_character(struct bytes *text)
{
    uint8_t lead = (uint8_t)text->data[0];
    struct bytes character =
        bytes_first(*text, 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0));
    bool valid = lead < 0x80 || utf8_is_valid(character);

    *text = bytes_after(*text, valid ? character.size : 1);
    return valid ? character : BYTES_NULL;
}

void utf8_repair(struct buffer *out, struct bytes bytes)
{
    while (bytes.size > 0) {
        struct bytes character = take_character(&bytes);

        buffer_append(out, bytes_is_null(character) ? BYTES("\uFFFD") : character);
    }
}

static bool is_control(struct bytes character)
{
    const uint8_t *code = (const uint8_t *)character.data;

    /* U+202A to U+202E and U+2066 to U+2069 make a terminal show a line in another order. */
    if (code[0] == 0xe2)
        return (code[1] == 0x80 && code[2] >= 0xaa && code[2] <= 0xae) ||
               (code[1] == 0x81 && code[2] >= 0xa6 && code[2] <= 0xa9);
    return code[0] < ' ' || code[0] == 0x7f || (code[0] == 0xc2 && code[1] <= 0x9f);
}

void printable_append(struct buffer *out, struct bytes text)
{
    while (text.size > 0) {
        const char *start = text.data;
        struct bytes character = take_character(&text);

        if (!bytes_is_null(character) && !is_control(character))
            buffer_append(out, character);
        else
            for (; start < text.data; start++)
                buffer_printf(out, "\\x%02x", (uint8_t)*start);
    }
}
