#include "base/encoding.h"
#include "sidecar/message/json_form.h"

enum {
    /* A deeper payload goes out as text, or it could make a client's parser give up on all the
     * messages around it. */
    VALUE_DEPTH_MAX = 128
};

int payload_encoding_parse(struct bytes text, enum payload_encoding *out, struct error *err)
{
    if (!bytes_is_null(text) && !bytes_equal_any_case(text, BYTES("base64")))
        return error_set(err, ERROR_INVALID,
                         "the query parameter \"encoding\" can only be base64: leave it out to get "
                         "JSON and text as they are");
    *out = bytes_is_null(text) ? ENCODING_FIRST_FIT : ENCODING_BASE64;
    return 0;
}

static void write_base64(struct buffer *out, struct bytes label, struct bytes bytes)
{
    buffer_append(out, label);
    buffer_append_byte(out, '"');
    base64_encode(out, bytes);
    buffer_append_byte(out, '"');
}

/* A label is a member's quoted name and its colon. */
static void write_text_or_base64(struct buffer *out, struct bytes text_label,
                                 struct bytes base64_label, struct bytes bytes)
{
    buffer_append(out, text_label);
    if (bytes_is_null(bytes)) {
        buffer_append(out, BYTES("null"));
    } else if (!json_quote(out, bytes)) {
        out->size -= text_label.size;
        write_base64(out, base64_label, bytes);
    }
}

void json_form_write_key(struct buffer *out, struct bytes key)
{
    write_text_or_base64(out, BYTES("\"key\":"), BYTES("\"key_base64\":"), key);
}

static void write_payload(struct buffer *out, struct bytes value, enum payload_encoding encoding)
{
    if (bytes_is_null(value)) {
        buffer_append(out, BYTES("\"tombstone\":true"));
    } else if (encoding == ENCODING_BASE64) {
        write_base64(out, BYTES("\"base64\":"), value);
    } else if (bytes_trim(value).size == value.size && json_text_is_valid(value, VALUE_DEPTH_MAX)) {
        /* White space around a value would not be part of it to whoever reads it. */
        buffer_append(out, BYTES("\"value\":"));
        buffer_append(out, value);
    } else {
        write_text_or_base64(out, BYTES("\"text\":"), BYTES("\"base64\":"), value);
    }
}

static void write_headers(struct buffer *out, struct bytes headers)
{
    struct bytes opening = BYTES("{");

    buffer_append(out, BYTES("\"headers\":["));
    for (struct header header; headers_next(&headers, &header); opening = BYTES(",{")) {
        buffer_append(out, opening);
        write_text_or_base64(out, BYTES("\"name\":"), BYTES("\"name_base64\":"), header.name);
        write_text_or_base64(out, BYTES(",\"value\":"), BYTES(",\"base64\":"), header.value);
        buffer_append_byte(out, '}');
    }
    buffer_append_byte(out, ']');
}

void json_form_write(struct buffer *out, const struct message *message,
                     enum payload_encoding encoding)
{
    buffer_append(out, BYTES("\"topic\":"));
    if (!json_quote(out, message->topic))
        buffer_append(out, BYTES("null")); /* Only a damaged record has such a topic. */
    buffer_append_byte(out, ',');
    json_form_write_key(out, message->key);
    buffer_append_byte(out, ',');
    write_payload(out, message->value, encoding);
    buffer_append_byte(out, ',');
    write_headers(out, message->headers);
}
