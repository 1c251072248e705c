#include "base/encoding.h"
#include "sidecar/message/json_form.h"

enum {
    QUOTED_SIZE_MAX = 60
};

/* Its buffers serve one message after another, so a batch allocates next to nothing. */
struct reader {
    struct json_scanner *scanner;
    const struct message_limits *limits;
    struct publication *publication;
    struct buffer unquoted;
    struct buffer decoded;
    struct buffer headers;
};

/* What the members of a message, or of one of its headers, fill. */
struct draft {
    struct publication_entry entry;
    struct header header;
    bool is_tombstone;
};

/* Fields with the same part are alternatives. */
enum part {
    PART_TOPIC,
    PART_KEY,
    PART_PAYLOAD,
    PART_HEADERS,
    PART_PARTITION,
    PART_DUE,
    PART_COUNT,
};

struct field {
    const char *name;
    enum part part;
    int (*read)(struct reader *reader, void *out, struct error *err);
    size_t at; /* Where `out` is in the draft. */
};

static void reader_free(struct reader *reader)
{
    buffer_free(&reader->unquoted);
    buffer_free(&reader->decoded);
    buffer_free(&reader->headers);
}

static int unquote(struct reader *reader, struct bytes span, struct bytes *out, struct error *err)
{
    if (!json_unquote(span, &reader->unquoted, out))
        return error_set(err, ERROR_INVALID,
                         "a string holds half of a surrogate pair, which is not text: send such "
                         "bytes as base64");
    return 0;
}

/* The result lasts until the next string is read. */
static int read_passing_text(struct reader *reader, struct bytes *out, struct error *err)
{
    struct bytes span;

    *out = BYTES_NULL;
    if (json_scan_peek(reader->scanner) != '"')
        return error_set(err, ERROR_INVALID, "it must be a string, in double quotes");
    if (json_scan_value(reader->scanner, 0, &span, err) < 0)
        return -1;
    return unquote(reader, span, out, err);
}

static struct bytes make_lasting(struct reader *reader, struct bytes text)
{
    return text.data == reader->unquoted.data ? publication_keep(reader->publication, text) : text;
}

static int read_text(struct reader *reader, void *out, struct error *err)
{
    struct bytes text;

    if (read_passing_text(reader, &text, err) < 0)
        return -1;
    *(struct bytes *)out = make_lasting(reader, text);
    return 0;
}

static int read_topic(struct reader *reader, void *out, struct error *err)
{
    return read_text(reader, out, err) < 0 ? -1 : topic_check(*(struct bytes *)out, err);
}

static int read_base64(struct reader *reader, void *out, struct error *err)
{
    struct bytes text;

    if (read_passing_text(reader, &text, err) < 0)
        return -1;
    reader->decoded.size = 0;
    if (!base64_decode(&reader->decoded, text))
        return error_set(err, ERROR_INVALID,
                         "it is not base64: use the standard alphabet, without line breaks");
    *(struct bytes *)out = publication_keep(reader->publication, buffer_bytes(&reader->decoded));
    return 0;
}

static int read_json(struct reader *reader, void *out, struct error *err)
{
    if (json_scan_value(reader->scanner, reader->limits->json_depth, out, err) == 0)
        return 0;
    return err->kind == ERROR_TOO_LARGE ? error_wrap(err, "past `limits.json_depth`") : -1;
}

/* Gives null bytes for anything but a number, a string, true, false or null. */
static struct bytes read_scalar(struct reader *reader)
{
    struct bytes span;
    struct error ignored;

    return json_scan_value(reader->scanner, 0, &span, &ignored) == 0 ? span : BYTES_NULL;
}

static int read_true(struct reader *reader, void *out, struct error *err)
{
    if (!bytes_equal(read_scalar(reader), BYTES("true")))
        return error_set(err, ERROR_INVALID, "it must be true or false");
    *(bool *)out = true;
    return 0;
}

static int read_partition(struct reader *reader, void *out, struct error *err)
{
    return partition_parse(read_scalar(reader), out, err);
}

static int read_delay(struct reader *reader, void *out, struct error *err)
{
    struct bytes text;

    return read_passing_text(reader, &text, err) < 0 ? -1 : due_parse_delay(text, out, err);
}

static int read_time(struct reader *reader, void *out, struct error *err)
{
    struct bytes text;

    return read_passing_text(reader, &text, err) < 0 ? -1 : due_parse_time(text, out, err);
}

/* Typed clients write null or false for what they leave out. As JSON, though, null is a payload. */
static bool skip_absent(struct reader *reader, const struct field *field)
{
    return field->read != read_json &&
           (json_scan_word(reader->scanner, BYTES("null")) ||
            (field->read == read_true && json_scan_word(reader->scanner, BYTES("false"))));
}

static const struct field *find_field(const struct field *fields, struct bytes name,
                                      struct error *err)
{
    for (const struct field *field = fields; field->name != NULL; field++)
        if (bytes_equal(name, bytes_of(field->name)))
            return field;
    CLEANUP(buffer_free) struct buffer known = {0};

    for (const struct field *field = fields; field->name != NULL; field++)
        buffer_printf(&known, "%s%s", field == fields ? "" : ", ", field->name);
    error_set(err, ERROR_INVALID, "unknown field \"%.*s\": the fields are %s",
              BYTES_PRINTF(bytes_first(name, QUOTED_SIZE_MAX)), buffer_text(&known));
    return NULL;
}

static int read_fields(struct reader *reader, const struct field *fields, struct draft *draft,
                       struct error *err)
{
    const struct field *given[PART_COUNT] = {0};
    unsigned seen = 0;
    size_t count = 0;
    struct bytes name;
    int more;

    while ((more = json_scan_member(reader->scanner, &count, &name, err)) > 0) {
        const struct field *field =
            unquote(reader, name, &name, err) == 0 ? find_field(fields, name, err) : NULL;

        if (field == NULL)
            return -1;
        if (seen & 1U << (field - fields))
            return error_set(err, ERROR_INVALID, "the field \"%s\" is repeated: give it once",
                             field->name);
        seen |= 1U << (field - fields);
        if (skip_absent(reader, field))
            continue;
        if (given[field->part] != NULL)
            return error_set(err, ERROR_INVALID, "give the field \"%s\" or \"%s\", not both",
                             given[field->part]->name, field->name);
        given[field->part] = field;
        if (field->read(reader, (char *)draft + field->at, err) < 0)
            return error_wrap(err, "field \"%s\"", field->name);
    }
    return more;
}

static const struct field HEADER_FIELDS[] = {
    {"name", PART_KEY, read_text, offsetof(struct draft, header.name)},
    {"value", PART_PAYLOAD, read_text, offsetof(struct draft, header.value)},
    {"name_base64", PART_KEY, read_base64, offsetof(struct draft, header.name)},
    {"base64", PART_PAYLOAD, read_base64, offsetof(struct draft, header.value)},
    {0},
};

static int read_header_array(struct reader *reader, struct error *err)
{
    size_t count = 0;
    int more;

    while ((more = json_scan_element(reader->scanner, &count, err)) > 0) {
        struct draft draft = {0};

        if (read_fields(reader, HEADER_FIELDS, &draft, err) < 0)
            return error_wrap(err, "headers[%zu]", count - 1);
        if (bytes_is_null(draft.header.name))
            return error_set(err, ERROR_INVALID, "headers[%zu]: the field \"name\" is missing",
                             count - 1);
        headers_append(&reader->headers, draft.header.name, draft.header.value);
    }
    return more;
}

static int read_header_object(struct reader *reader, struct error *err)
{
    size_t count = 0;
    struct bytes name;
    int more;

    while ((more = json_scan_member(reader->scanner, &count, &name, err)) > 0) {
        struct bytes value = BYTES_NULL;

        if (unquote(reader, name, &name, err) < 0)
            return -1;
        name = make_lasting(reader, name);
        if (!json_scan_word(reader->scanner, BYTES("null")) &&
            read_passing_text(reader, &value, err) < 0)
            return error_wrap(err, "header \"%.*s\"",
                              BYTES_PRINTF(bytes_first(name, QUOTED_SIZE_MAX)));
        headers_append(&reader->headers, name, value);
    }
    return more;
}

static int read_headers(struct reader *reader, void *out, struct error *err)
{
    int first = json_scan_peek(reader->scanner);

    reader->headers.size = 0;
    if (first != '[' && first != '{')
        return error_set(err, ERROR_INVALID,
                         "it must be an object, or an array of {\"name\":…,\"value\":…}");
    if ((first == '[' ? read_header_array(reader, err) : read_header_object(reader, err)) < 0)
        return -1;
    *(struct bytes *)out = publication_keep(reader->publication, buffer_bytes(&reader->headers));
    return 0;
}

static const struct field MESSAGE_FIELDS[] = {
    {"topic", PART_TOPIC, read_topic, offsetof(struct draft, entry.message.topic)},
    {"key", PART_KEY, read_text, offsetof(struct draft, entry.message.key)},
    {"value", PART_PAYLOAD, read_json, offsetof(struct draft, entry.message.value)},
    {"text", PART_PAYLOAD, read_text, offsetof(struct draft, entry.message.value)},
    {"base64", PART_PAYLOAD, read_base64, offsetof(struct draft, entry.message.value)},
    {"tombstone", PART_PAYLOAD, read_true, offsetof(struct draft, is_tombstone)},
    {"headers", PART_HEADERS, read_headers, offsetof(struct draft, entry.message.headers)},
    {"key_base64", PART_KEY, read_base64, offsetof(struct draft, entry.message.key)},
    {"partition", PART_PARTITION, read_partition, offsetof(struct draft, entry.message.partition)},
    {"delay", PART_DUE, read_delay, offsetof(struct draft, entry.due)},
    {"deliver_at", PART_DUE, read_time, offsetof(struct draft, entry.due)},
    {0},
};

static int read_message(struct reader *reader, struct error *err)
{
    struct draft draft = {.entry.message = {.headers = BYTES(""), .partition = PARTITION_ANY}};

    if (read_fields(reader, MESSAGE_FIELDS, &draft, err) < 0)
        return -1;
    if (bytes_is_null(draft.entry.message.topic))
        return error_set(err, ERROR_INVALID, "the field \"topic\" is missing");
    if (bytes_is_null(draft.entry.message.value) && !draft.is_tombstone)
        return error_set(err, ERROR_INVALID,
                         "the payload is missing: give \"value\", \"text\", \"base64\" or "
                         "\"tombstone\": true");
    return publication_add(reader->publication, &draft.entry, reader->limits, err);
}

int json_form_read(struct json_scanner *scanner, const struct message_limits *limits,
                   struct publication *out, struct error *err)
{
    CLEANUP(reader_free) struct reader reader = {scanner, limits, out};

    return read_message(&reader, err);
}

int json_form_read_headers(struct bytes text, struct buffer *out, struct error *err)
{
    CLEANUP(publication_free) struct publication memory = {0};
    struct json_scanner scanner = {bytes_skip_bom(text)};
    CLEANUP(reader_free) struct reader reader = {&scanner, .publication = &memory};
    struct bytes headers = BYTES("");

    if (!json_scan_word(&scanner, BYTES("null")) && read_headers(&reader, &headers, err) < 0)
        return -1;
    if (json_scan_peek(&scanner) >= 0)
        return error_set(err, ERROR_INVALID, "more follows the end of the JSON value");
    buffer_append(out, headers);
    return 0;
}

/* From just after `{"messages":`. */
static int read_envelope(struct reader *reader, struct error *err)
{
    size_t count = 0;
    size_t members = 1;
    struct bytes name;
    int more;

    if (json_scan_peek(reader->scanner) != '[')
        return error_set(err, ERROR_INVALID, "the field \"messages\" must be an array");
    while ((more = json_scan_element(reader->scanner, &count, err)) > 0)
        if (read_message(reader, err) < 0)
            return error_wrap(err, "messages[%zu]", count - 1);
    if (more == 0)
        more = json_scan_member(reader->scanner, &members, &name, err);
    if (more > 0)
        return error_set(err, ERROR_INVALID,
                         "unexpected field %.*s: a batch has the one field \"messages\"",
                         BYTES_PRINTF(bytes_first(name, QUOTED_SIZE_MAX)));
    if (more == 0 && json_scan_peek(reader->scanner) >= 0)
        return error_set(err, ERROR_INVALID,
                         "more follows the end of the batch, on line %zu: send one batch a request",
                         json_scan_line(reader->scanner));
    return more;
}

static int read_lines(struct reader *reader, struct error *err)
{
    for (size_t count = 1; json_scan_peek(reader->scanner) >= 0; count++) {
        struct json_scanner start = *reader->scanner;

        if (read_message(reader, err) < 0)
            return error_wrap(err, "message %zu, on line %zu", count, json_scan_line(&start));
    }
    return 0;
}

int json_form_read_batch(struct bytes body, const struct message_limits *limits,
                         struct publication *out, struct error *err)
{
    body = bytes_skip_bom(body);
    struct json_scanner scanner = {body};
    CLEANUP(reader_free) struct reader reader = {&scanner, limits, out};
    size_t members = 0;
    struct bytes name;

    if (json_scan_peek(&scanner) != '{')
        return error_set(err, ERROR_INVALID,
                         "the body is %s: send {\"messages\":[…]}, or one JSON message a line, in "
                         "UTF-8",
                         json_scan_peek(&scanner) < 0 ? "empty" : "not a batch");
    /* Clients send all kinds of content types, but no message has a field of this name. */
    if (json_scan_member(&scanner, &members, &name, err) > 0 &&
        bytes_equal(name, BYTES("\"messages\"")))
        return read_envelope(&reader, err);
    scanner.at = 0;
    return read_lines(&reader, err);
}
