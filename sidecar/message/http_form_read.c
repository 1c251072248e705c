#include <ctype.h>

#include "base/encoding.h"
#include "http/percent.h"
#include "sidecar/message/http_form.h"
#include "sidecar/message/json_form.h"

enum {
    IDEMPOTENCY_KEY_SIZE_MAX = 255,
    QUOTED_SIZE_MAX = 60
};

struct reader {
    struct publication *publication;
    struct publication_entry entry;
    struct buffer headers;
    struct buffer name;
    struct buffer value;
    unsigned seen; /* A bit for each of OWN_HEADERS. */
    bool has_due;
};

static void reader_free(struct reader *reader)
{
    buffer_free(&reader->headers);
    buffer_free(&reader->name);
    buffer_free(&reader->value);
}

/* The result replaces what `scratch` held, unless there is nothing to decode. */
static int decode(struct buffer *scratch, struct bytes *text, struct error *err)
{
    if (text->size == 0 || memchr(text->data, '%', text->size) == NULL)
        return 0;
    scratch->size = 0;
    if (!percent_decode(scratch, *text))
        return error_set(err, ERROR_INVALID,
                         "bad percent-encoding: two hexadecimal digits must follow each \"%%\", so "
                         "write the sign itself as %%25");
    *text = buffer_bytes(scratch);
    return 0;
}

/* Undoes HTTP's quoting in the same way, if the text is quoted. */
static struct bytes unquote(struct buffer *scratch, struct bytes text)
{
    if (text.size < 2 || text.data[0] != '"' || text.data[text.size - 1] != '"')
        return text;
    scratch->size = 0;
    for (size_t i = 1; i + 1 < text.size; i++) {
        i += text.data[i] == '\\' && i + 2 < text.size;
        buffer_append_byte(scratch, text.data[i]);
    }
    return buffer_bytes(scratch);
}

static struct bytes make_lasting(struct reader *reader, struct bytes text)
{
    return text.data == reader->value.data ? publication_keep(reader->publication, text) : text;
}

static int read_idempotency_key(struct reader *reader, struct bytes text, struct error *err)
{
    text = unquote(&reader->value, text);
    if (text.size == 0 || text.size > IDEMPOTENCY_KEY_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "it has 1 to %d characters, not %zu",
                         IDEMPOTENCY_KEY_SIZE_MAX, text.size);
    reader->publication->idempotency_key = make_lasting(reader, text);
    return 0;
}

static int read_key(struct reader *reader, struct bytes text, struct error *err)
{
    if (decode(&reader->value, &text, err) < 0)
        return -1;
    reader->entry.message.key = make_lasting(reader, text);
    return 0;
}

static int read_header_list(struct reader *reader, struct bytes list, struct error *err)
{
    while (list.size > 0) {
        struct bytes value = bytes_trim(bytes_split(&list, ','));

        if (value.size == 0)
            continue;
        struct bytes name = bytes_trim(bytes_split(&value, '='));

        value = bytes_trim(value);
        if (decode(&reader->name, &name, err) < 0 || decode(&reader->value, &value, err) < 0)
            return -1;
        headers_append(&reader->headers, name, value);
    }
    return 0;
}

static int read_partition(struct reader *reader, struct bytes text, struct error *err)
{
    return partition_parse(text, &reader->entry.message.partition, err);
}

static int read_tombstone(struct reader *reader, struct bytes text, struct error *err)
{
    if (bytes_equal_any_case(text, BYTES("false")))
        return 0;
    if (!bytes_equal_any_case(text, BYTES("true")))
        return error_set(err, ERROR_INVALID, "it must be true or false");
    if (reader->entry.message.value.size > 0)
        return error_set(err, ERROR_INVALID, "a tombstone has no value, so send an empty body");
    reader->entry.message.value = BYTES_NULL;
    return 0;
}

static int check_one_due(struct reader *reader, struct error *err)
{
    if (reader->has_due)
        return error_set(err, ERROR_INVALID,
                         "send Outrider-Delay or Outrider-Deliver-At, not both");
    reader->has_due = true;
    return 0;
}

static int read_delay(struct reader *reader, struct bytes text, struct error *err)
{
    return check_one_due(reader, err) < 0 ? -1 : due_parse_delay(text, &reader->entry.due, err);
}

static int read_time(struct reader *reader, struct bytes text, struct error *err)
{
    return check_one_due(reader, err) < 0 ? -1 : due_parse_time(text, &reader->entry.due, err);
}

static const struct own_header {
    const char *name;
    int (*read)(struct reader *reader, struct bytes text, struct error *err);
} OWN_HEADERS[] = {
    {"Outrider-Key", read_key},
    {"Idempotency-Key", read_idempotency_key},
    {"Outrider-Headers", read_header_list},
    {"Outrider-Partition", read_partition},
    {"Outrider-Tombstone", read_tombstone},
    {"Outrider-Delay", read_delay},
    {"Outrider-Deliver-At", read_time},
};

/* Also what was probably meant as one: to ignore a mistyped key would silently lose the order. */
static bool is_outrider_header(struct bytes name)
{
    return bytes_start_with_any_case(name, BYTES("Outrider")) ||
           bytes_start_with_any_case(name, BYTES("X-Outrider"));
}

static bool is_idempotency_key(struct bytes name)
{
    return bytes_equal_any_case(name, BYTES("Idempotency-Key"));
}

static int read_own_header(struct reader *reader, struct http_header header, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(OWN_HEADERS); i++) {
        const struct own_header *own = &OWN_HEADERS[i];

        if (!bytes_equal_any_case(header.name, bytes_of(own->name)))
            continue;
        if (reader->seen & 1U << i)
            return error_set(err, ERROR_INVALID, "the header %s is repeated: send it once",
                             own->name);
        reader->seen |= 1U << i;
        return own->read(reader, header.value, err) < 0 ? error_wrap(err, "%s", own->name) : 0;
    }
    return error_set(err, ERROR_INVALID,
                     "unknown header %.*s: a message takes Outrider-Key, Outrider-Headers, "
                     "Outrider-Partition, Outrider-Tombstone, Outrider-Delay and "
                     "Outrider-Deliver-At",
                     BYTES_PRINTF(bytes_first(header.name, QUOTED_SIZE_MAX)));
}

static struct bytes lower_case(struct buffer *scratch, struct bytes name)
{
    scratch->size = 0;
    char *lower = buffer_reserve(scratch, name.size);

    for (size_t i = 0; i < name.size; i++)
        lower[i] = (char)tolower((unsigned char)name.data[i]);
    return bytes_at(lower, name.size);
}

/* HTTP's "ce-x", which may be quoted and is percent-encoded, is Kafka's "ce_x" in plain UTF-8. */
static int read_cloud_event_header(struct reader *reader, struct http_header header,
                                   struct error *err)
{
    CLEANUP(buffer_free) struct buffer unquoted = {0};
    struct bytes value = unquote(&unquoted, header.value);
    struct bytes name = lower_case(&reader->name, header.name);

    if (decode(&reader->value, &value, err) < 0)
        return -1;
    if (!utf8_is_valid(value))
        return error_set(err, ERROR_INVALID, "a CloudEvents attribute must be UTF-8");
    reader->name.data[strlen("ce")] = '_';
    headers_append(&reader->headers, name, value);
    return 0;
}

static int read_header(struct reader *reader, struct http_headers all, struct http_header header,
                       struct error *err)
{
    if (is_outrider_header(header.name) || is_idempotency_key(header.name))
        return read_own_header(reader, header, err);
    if (bytes_equal_any_case(header.name, BYTES("Content-Type")) ||
        (bytes_equal_any_case(header.name, BYTES("ce-datacontenttype")) &&
         bytes_is_null(http_headers_find(all, "Content-Type"))))
        headers_append(&reader->headers, BYTES("content-type"), header.value);
    else if (header_is_trace(header.name))
        headers_append(&reader->headers, lower_case(&reader->name, header.name), header.value);
    else if (bytes_start_with_any_case(header.name, BYTES("ce-")) &&
             read_cloud_event_header(reader, header, err) < 0)
        return error_wrap(err, "%.*s", BYTES_PRINTF(bytes_first(header.name, QUOTED_SIZE_MAX)));
    return 0;
}

bool header_is_trace(struct bytes name)
{
    return bytes_equal_any_case(name, BYTES("traceparent")) ||
           bytes_equal_any_case(name, BYTES("tracestate")) ||
           bytes_equal_any_case(name, BYTES("baggage"));
}

int http_form_read(struct bytes topic, struct http_headers headers, struct bytes body,
                   const struct message_limits *limits, struct publication *out, struct error *err)
{
    CLEANUP(reader_free) struct reader reader = {.publication = out};

    reader.entry.message =
        (struct message){.topic = topic, .value = body, .partition = PARTITION_ANY};
    for (size_t i = 0; i < headers.count; i++)
        if (read_header(&reader, headers, headers.items[i], err) < 0)
            return -1;
    reader.entry.message.headers = publication_keep(out, buffer_bytes(&reader.headers));
    return publication_add(out, &reader.entry, limits, err);
}

int http_form_read_batch(struct http_headers headers, struct bytes body,
                         const struct message_limits *limits, struct publication *out,
                         struct error *err)
{
    CLEANUP(reader_free) struct reader reader = {.publication = out};

    for (size_t i = 0; i < headers.count; i++) {
        struct http_header header = headers.items[i];

        if (is_outrider_header(header.name) || bytes_start_with_any_case(header.name, BYTES("ce-")))
            return error_set(err, ERROR_INVALID,
                             "the header %.*s does not apply to a batch: give each message its own "
                             "fields",
                             BYTES_PRINTF(bytes_first(header.name, QUOTED_SIZE_MAX)));
        if (is_idempotency_key(header.name) && read_own_header(&reader, header, err) < 0)
            return -1;
    }
    return json_form_read_batch(body, limits, out, err);
}
