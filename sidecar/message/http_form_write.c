#include <ctype.h>

#include "base/encoding.h"
#include "http/percent.h"
#include "sidecar/message/http_form.h"
#include "sidecar/message/json_scan.h"

enum {
    /* Each one costs a pass over all the headers. Any more travel in Outrider-Headers. */
    OWN_LINES_MAX = 64
};

/* CloudEvents has only the space, the quote and the percent sign encoded in printable ASCII. */
static const char CLOUD_EVENT_KEPT[] = "!#$&'()*+,/:;<=>?@[\\]^`{|}";

struct writer {
    struct buffer *lines;
    struct buffer list; /* Of Outrider-Headers. */
    size_t listed;
    size_t candidates;
    struct buffer scratch;
    struct bytes content_type;
};

static void writer_free(struct writer *writer)
{
    buffer_free(&writer->list);
    buffer_free(&writer->scratch);
}

static void write_encoded(struct writer *writer, struct bytes name, struct bytes value)
{
    if (bytes_is_null(value))
        return;
    writer->scratch.size = 0;
    percent_encode(&writer->scratch, value, "");
    http_lines_append(writer->lines, name, buffer_bytes(&writer->scratch));
}

static bool is_lower_case(struct bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        if (isupper((unsigned char)name.data[i]))
            return false;
    return true;
}

static bool is_only_one(struct bytes headers, struct bytes name)
{
    size_t count = 0;

    for (struct header header; headers_next(&headers, &header);)
        count += bytes_equal_any_case(header.name, name);
    return count == 1;
}

static bool write_cloud_event_header(struct writer *writer, struct header header)
{
    struct buffer *text = &writer->scratch;

    if (bytes_is_null(header.value) || !utf8_is_valid(header.value))
        return false;
    text->size = 0;
    buffer_append(text, header.name);
    text->data[strlen("ce")] = '-';
    percent_encode(text, header.value, CLOUD_EVENT_KEPT);
    return http_lines_append(writer->lines, bytes_first(buffer_bytes(text), header.name.size),
                             bytes_after(buffer_bytes(text), header.name.size));
}

/* Whether the earlier headers of this name are all valid in HTTP. A later one must not overtake one
 * that waits for Outrider-Headers. */
static bool keeps_its_order(struct bytes all, struct header header)
{
    for (struct header other; headers_next(&all, &other) && other.name.data != header.name.data;)
        if (bytes_equal(other.name, header.name) && !http_value_is_valid(other.value))
            return false;
    return true;
}

/* Gives a header the HTTP header of its own kind, if its name and value can be read back exactly
 * from there. */
static bool write_own_line(struct writer *writer, struct bytes all, struct header header)
{
    bool is_content_type = bytes_equal_any_case(header.name, BYTES("content-type"));
    bool is_cloud_event = bytes_start_with(header.name, BYTES("ce_"));
    bool is_list =
        bytes_equal(header.name, BYTES("tracestate")) || bytes_equal(header.name, BYTES("baggage"));

    if (!is_content_type && !is_cloud_event && !header_is_trace(header.name))
        return false;
    if (is_content_type && (header.value.size == 0 || !http_value_is_valid(header.value)))
        return false;
    if (is_content_type)
        writer->content_type = header.value;
    if (++writer->candidates > OWN_LINES_MAX || !is_lower_case(header.name) ||
        !(is_list ? keeps_its_order(all, header) : is_only_one(all, header.name)))
        return false;
    if (is_cloud_event)
        return write_cloud_event_header(writer, header);
    return is_content_type || http_lines_append(writer->lines, header.name, header.value);
}

static void add_to_list(struct writer *writer, struct header header)
{
    if (writer->listed++ > 0)
        buffer_append_byte(&writer->list, ',');
    percent_encode(&writer->list, header.name, "");
    if (bytes_is_null(header.value))
        return;
    buffer_append_byte(&writer->list, '=');
    percent_encode(&writer->list, header.value, "");
}

static void write_content_type(struct writer *writer, struct bytes value, const char *preset)
{
    const struct bytes name = BYTES("Content-Type");

    if (http_lines_append(writer->lines, name, writer->content_type) || bytes_is_null(value) ||
        http_lines_append(writer->lines, name, bytes_of(preset)))
        return;
    http_lines_append(writer->lines, name,
                      json_text_is_valid(value, JSON_DEPTH_MAX)
                          ? BYTES("application/json")
                          : BYTES("application/octet-stream"));
}

void http_form_write(struct buffer *lines, const struct message *message,
                     const struct push_details *details)
{
    CLEANUP(writer_free) struct writer writer = {.lines = lines};
    struct bytes rest = message->headers;

    /* Any producer can write an id, so it is encoded like the key. */
    write_encoded(&writer, BYTES("Outrider-Id"), message->id);
    write_encoded(&writer, BYTES("Outrider-Topic"), message->topic);
    http_lines_append_number(lines, "Outrider-Partition", message->partition);
    http_lines_append_number(lines, "Outrider-Offset", details->offset);
    http_lines_append_number(lines, "Outrider-Timestamp", message->timestamp_ms);
    write_encoded(&writer, BYTES("Outrider-Site"), details->site);
    http_lines_append_number(lines, "Outrider-Attempt", details->attempt);
    if (details->replay)
        http_lines_append(lines, BYTES("Outrider-Replay"), BYTES("true"));
    write_encoded(&writer, BYTES("Outrider-Key"), message->key);
    if (bytes_is_null(message->value))
        http_lines_append(lines, BYTES("Outrider-Tombstone"), BYTES("true"));

    for (struct header header; headers_next(&rest, &header);)
        if (!write_own_line(&writer, message->headers, header))
            add_to_list(&writer, header);
    if (writer.listed > 0)
        http_lines_append(lines, BYTES("Outrider-Headers"), buffer_bytes(&writer.list));
    write_content_type(&writer, message->value, details->content_type);
}
