#include <xxhash.h>

#include "base/clock.h"
#include "http/percent.h"
#include "sidecar/deadletter/record_fields.h"

/* A record's headers by field. Reading a bad one sets `failed`, so check once, after the reads. */
struct fields {
    struct bytes values[FIELD_COUNT];
    size_t original_headers_size;
    bool failed;
};

static struct fields fields_of(struct bytes headers)
{
    struct fields fields = {0};

    for (struct header header; headers_next(&headers, &header);) {
        if (bytes_start_with(header.name, ORIGINAL_HEADER)) {
            fields.original_headers_size +=
                header.name.size - ORIGINAL_HEADER.size + header.value.size + HEADER_OVERHEAD;
            continue;
        }
        for (size_t i = 0; i < FIELD_COUNT; i++)
            if (bytes_equal(header.name, bytes_of(FIELD_NAMES[i])))
                fields.values[i] = header.value;
    }
    fields.failed = !bytes_equal(fields.values[FIELD_FORMAT], FORMAT);
    return fields;
}

static bool has(const struct fields *fields, enum field field)
{
    return !bytes_is_null(fields->values[field]);
}

static struct bytes get_text(struct fields *fields, enum field field, size_t size_max)
{
    if (!has(fields, field) || fields->values[field].size > size_max)
        fields->failed = true;
    return fields->values[field];
}

static uint64_t get_number(struct fields *fields, enum field field, uint64_t max)
{
    uint64_t number = 0;

    if (!bytes_to_number(fields->values[field], max, &number))
        fields->failed = true;
    return number;
}

static int64_t get_optional(struct fields *fields, enum field field, int64_t max)
{
    return has(fields, field) ? (int64_t)get_number(fields, field, (uint64_t)max) : -1;
}

/* As far as the head holds it, and without its headers. */
static struct message get_message(struct fields *fields, struct bytes value)
{
    return (struct message){
        .id = fields->values[FIELD_MESSAGE_ID],
        .topic = get_text(fields, FIELD_TOPIC, TOPIC_SIZE_MAX),
        .key = fields->values[FIELD_KEY],
        .value = has(fields, FIELD_TOMBSTONE) ? BYTES_NULL : value,
        .timestamp_ms = get_optional(fields, FIELD_TIMESTAMP, INT64_MAX),
        .partition = (int32_t)get_optional(fields, FIELD_PARTITION, INT32_MAX),
    };
}

static void get_split_fields(struct fields *fields, struct letter_summary *summary)
{
    summary->parts = get_number(fields, FIELD_PARTS, LETTER_PARTS_MAX);
    summary->size = get_number(fields, FIELD_SIZE, UINT32_MAX);
    if (has(fields, FIELD_KEY_HASH)) {
        summary->key_is_cut = true;
        summary->key_hash = get_number(fields, FIELD_KEY_HASH, UINT64_MAX);
    }
    fields->failed = fields->failed || summary->parts == 0;
}

static void get_summary(struct fields *fields, struct bytes value, struct letter_summary *summary)
{
    struct message message = get_message(fields, value);

    if (!letter_source_parse(fields->values[FIELD_SOURCE], &summary->source) ||
        !time_parse(fields->values[FIELD_DEAD_AT], &summary->dead_at_ms) || summary->dead_at_ms < 0)
        fields->failed = true;
    summary->position = (struct letter_position){
        .app = get_text(fields, FIELD_APP, LETTER_NAME_MAX),
        .topic = message.topic,
        .partition = message.partition,
        .offset = get_optional(fields, FIELD_OFFSET, INT64_MAX),
    };
    if (summary->source == FAILURE_DELIVER)
        summary->position.subscription = get_text(fields, FIELD_SUBSCRIPTION, LETTER_NAME_MAX);
    summary->attempts = get_number(fields, FIELD_ATTEMPTS, INT64_MAX);
    summary->replays = get_number(fields, FIELD_REPLAYS, INT64_MAX);
    summary->error = get_text(fields, FIELD_ERROR, LETTER_ERROR_MAX);
    letter_summarize_message(summary, &message);
    summary->size += fields->original_headers_size;
    /* Either will do, so that losing one cannot turn a split letter into an empty message. */
    if (has(fields, FIELD_PARTS) || has(fields, FIELD_CHECKSUM))
        get_split_fields(fields, summary);
}

static bool key_parse(struct bytes key, struct letter_id *id, struct letter_part *part)
{
    struct bytes rest = key;
    uint64_t number = 0;
    uint64_t count = 0;

    if (bytes_is_null(key) || !letter_id_parse(bytes_split(&rest, '/'), id))
        return false;
    if (bytes_is_null(rest))
        return true;
    if (!bytes_to_number(bytes_split(&rest, '/'), LETTER_PARTS_MAX, &number) ||
        !bytes_to_number(rest, LETTER_PARTS_MAX, &count) || number == 0 || number > count)
        return false;
    *part = (struct letter_part){(uint32_t)number, (uint32_t)count};
    struct letter_key canonical = letter_key_format(id, *part);

    return bytes_equal(key, bytes_of(canonical.text));
}

struct letter_record letter_record_read(const struct message *record)
{
    struct letter_record out = {.kind = LETTER_RECORD_UNREADABLE};

    if (!key_parse(record->key, &out.id, &out.part))
        return out;
    if (bytes_is_null(record->value)) {
        out.kind = LETTER_RECORD_TOMBSTONE;
        return out;
    }
    struct fields fields = fields_of(record->headers);
    bool is_head = out.part.count == 0;

    out.summary.id = out.id;
    if (is_head && !fields.failed)
        get_summary(&fields, record->value, &out.summary);
    if (!fields.failed)
        out.kind = is_head ? LETTER_RECORD_HEAD : LETTER_RECORD_PART;
    return out;
}

static bool get_original_headers(struct bytes headers, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer name = {0};

    for (struct header header; headers_next(&headers, &header); name.size = 0) {
        if (!bytes_start_with(header.name, ORIGINAL_HEADER))
            continue;
        if (!percent_decode(&name, bytes_after(header.name, ORIGINAL_HEADER.size)))
            return false;
        headers_append(out, buffer_bytes(&name), header.value);
    }
    return true;
}

static bool get_content(struct fields *fields, struct bytes content, struct message *message)
{
    struct unpacker in = {content};

    if (get_number(fields, FIELD_CHECKSUM, UINT64_MAX) != XXH3_64bits(content.data, content.size))
        return false;
    message->id = unpack_bytes(&in);
    message->key = unpack_bytes(&in);
    message->headers = unpack_bytes(&in);
    message->value = unpack_bytes(&in);
    struct bytes rest = message->headers;

    for (struct header header; headers_next(&rest, &header);)
        continue;
    return !in.failed && in.rest.size == 0 && rest.size == 0;
}

/* A history that cannot be read is no reason to withhold the message. */
static json_t *get_history(const struct fields *fields)
{
    struct bytes text = fields->values[FIELD_HISTORY];
    json_t *history = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);

    if (json_is_array(history))
        return history;
    json_decref(history);
    return json_array();
}

struct letter *letter_decode(const struct message *head, struct bytes content, struct error *err)
{
    struct letter_record record = letter_record_read(head);

    if (record.kind != LETTER_RECORD_HEAD) {
        error_set(err, ERROR_REFUSED, "its record is not a dead letter of format 1");
        return NULL;
    }
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct fields fields = fields_of(head->headers);
    struct message message = get_message(&fields, head->value);
    bool whole;

    if (record.summary.parts > 0) {
        whole = get_content(&fields, content, &message);
    } else {
        whole = get_original_headers(head->headers, &headers);
        message.headers = buffer_bytes(&headers);
    }
    if (!whole) {
        error_set(err, ERROR_REFUSED, "its records are damaged");
        return NULL;
    }
    letter_summarize_message(&record.summary, &message);
    return letter_new(&record.summary, &message, get_history(&fields));
}
