#include "http/framing.h"

static int read_header(struct http_header header, struct framing *out, size_t *lengths,
                       struct refusal *refusal)
{
    if (!http_name_is_valid(header.name))
        return refusal_set(refusal, 400,
                           "a header's name is not valid HTTP: look for a space before its colon");
    if (bytes_equal_any_case(header.name, BYTES("Content-Length"))) {
        ++*lengths;
        if (!bytes_to_number(header.value, UINT64_MAX, &out->size))
            return refusal_set(refusal, 400, "Content-Length must be a number of bytes");
    } else if (bytes_equal_any_case(header.name, BYTES("Transfer-Encoding"))) {
        ++*lengths;
        out->chunked = true;
        if (!bytes_equal_any_case(header.value, BYTES("chunked")))
            return refusal_set(refusal, 400, "the only Transfer-Encoding taken is \"chunked\"");
    } else if (bytes_equal_any_case(header.name, BYTES("Content-Encoding"))) {
        if (header.value.size > 0 && !bytes_equal_any_case(header.value, BYTES("identity")))
            return refusal_set(refusal, 415,
                               "a Content-Encoding is not undone here: send the body uncompressed, "
                               "or leave the header out to have its bytes taken as they are");
    } else if (bytes_equal_any_case(header.name, BYTES("Expect"))) {
        out->awaits_continue = true;
    }
    return 0;
}

int framing_read(struct http_headers headers, struct framing *out, struct refusal *refusal)
{
    size_t lengths = 0;

    *out = (struct framing){0};
    for (size_t i = 0; i < headers.count; i++)
        if (read_header(headers.items[i], out, &lengths, refusal) < 0)
            return -1;
    if (lengths > 1)
        return refusal_set(refusal, 400,
                           "the body's length is given twice: send one Content-Length, or "
                           "Transfer-Encoding: chunked");
    return 0;
}
