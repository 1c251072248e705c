#include "sidecar/deadletter/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "http/percent.h"

enum field {
    FIELD_FORMAT,
    FIELD_APP,
    FIELD_SOURCE,
    FIELD_SUBSCRIPTION,
    FIELD_TOPIC,
    FIELD_PARTITION,
    FIELD_OFFSET,
    FIELD_TIMESTAMP,
    FIELD_ATTEMPTS,
    FIELD_REPLAYS,
    FIELD_ERROR,
    FIELD_DEAD_AT,
    FIELD_MESSAGE_ID,
    FIELD_KEY,
    FIELD_TOMBSTONE,
    FIELD_KEY_HASH,
    FIELD_PARTS,
    FIELD_SIZE,
    FIELD_CHECKSUM,
    FIELD_HISTORY,
    FIELD_COUNT,
};

static const char *const FIELD_NAMES[FIELD_COUNT] = {
    [FIELD_FORMAT] = "outrider-letter",
    [FIELD_APP] = "outrider-app",
    [FIELD_SOURCE] = "outrider-source",
    [FIELD_SUBSCRIPTION] = "outrider-subscription",
    [FIELD_TOPIC] = "outrider-topic",
    [FIELD_PARTITION] = "outrider-partition",
    [FIELD_OFFSET] = "outrider-offset",
    [FIELD_TIMESTAMP] = "outrider-timestamp",
    [FIELD_ATTEMPTS] = "outrider-attempts",
    [FIELD_REPLAYS] = "outrider-replays",
    [FIELD_ERROR] = "outrider-error",
    [FIELD_DEAD_AT] = "outrider-dead-at",
    [FIELD_KEY] = "outrider-key",
    [FIELD_MESSAGE_ID] = "outrider-message-id",
    [FIELD_TOMBSTONE] = "outrider-tombstone",
    [FIELD_KEY_HASH] = "outrider-key-hash",
    [FIELD_PARTS] = "outrider-parts",
    [FIELD_SIZE] = "outrider-size",
    [FIELD_CHECKSUM] = "outrider-checksum",
    [FIELD_HISTORY] = "outrider-history",
};

#define FORMAT BYTES("1")
#define ORIGINAL_HEADER BYTES("outrider-header-")

enum {
    /* What Kafka adds to a record alone in its batch, with room for the longest key. */
    RECORD_OVERHEAD = 160,
    /* Kafka's lengths are signed, so each of a header's two can be a byte longer than packed. */
    HEADER_OVERHEAD = 2,
    PART_OVERHEAD = RECORD_OVERHEAD + 32,
};

struct letter_key letter_key_format(const struct letter_id *id, struct letter_part part)
{
    struct letter_key key;

    if (part.count == 0)
        snprintf(key.text, sizeof(key.text), "%s", id->text);
    else
        snprintf(key.text, sizeof(key.text), "%s/%" PRIu32 "/%" PRIu32, id->text, part.number,
                 part.count);
    return key;
}

/* A null value leaves the field out. */
static void put(struct buffer *headers, enum field field, struct bytes value)
{
    if (!bytes_is_null(value))
        headers_append(headers, bytes_of(FIELD_NAMES[field]), value);
}

static void put_number(struct buffer *headers, enum field field, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, number);
    put(headers, field, bytes_of(text));
}

/* A negative number, which means "none", leaves the field out. */
static void put_optional(struct buffer *headers, enum field field, int64_t number)
{
    if (number >= 0)
        put_number(headers, field, (uint64_t)number);
}

static void put_common_fields(struct buffer *headers, const struct letter *letter)
{
    const struct letter_summary *summary = &letter->summary;
    struct time_text dead_at = time_format(summary->dead_at_ms);

    put(headers, FIELD_FORMAT, FORMAT);
    put(headers, FIELD_APP, summary->position.app);
    put(headers, FIELD_SOURCE, bytes_of(letter_source_name(summary->source)));
    put(headers, FIELD_SUBSCRIPTION, summary->position.subscription);
    /* A name that is too long may be the very fault, and must not make the record unreadable. */
    put(headers, FIELD_TOPIC, bytes_first(summary->position.topic, TOPIC_SIZE_MAX));
    put_optional(headers, FIELD_PARTITION, summary->position.partition);
    put_optional(headers, FIELD_OFFSET, summary->position.offset);
    put_optional(headers, FIELD_TIMESTAMP, letter->message.timestamp_ms);
    put_number(headers, FIELD_ATTEMPTS, summary->attempts);
    put_number(headers, FIELD_REPLAYS, summary->replays);
    put(headers, FIELD_ERROR, summary->error);
    put(headers, FIELD_DEAD_AT, bytes_of(dead_at.text));
}

static void put_history(struct buffer *headers, json_t *history)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    json_append(&text, json_incref(history));
    put(headers, FIELD_HISTORY, buffer_bytes(&text));
}

static void put_original_headers(struct buffer *headers, struct bytes originals)
{
    CLEANUP(buffer_free) struct buffer name = {0};

    for (struct header header; headers_next(&originals, &header); name.size = 0) {
        buffer_append(&name, ORIGINAL_HEADER);
        percent_encode(&name, header.name, "");
        headers_append(headers, buffer_bytes(&name), header.value);
    }
}

static bool head_fits(const struct letter_encoding *encoding, size_t size_max)
{
    struct bytes headers = buffer_bytes(&encoding->head_headers);
    size_t size = RECORD_OVERHEAD + encoding->head_value.size + headers.size;

    for (struct header header; headers_next(&headers, &header);)
        size += HEADER_OVERHEAD;
    return size <= size_max;
}

static bool encode_whole(const struct letter *letter, size_t size_max, struct letter_encoding *out)
{
    const struct message *message = &letter->message;
    struct buffer *headers = &out->head_headers;

    if (message_size(message) > size_max)
        return false;
    out->head_value = bytes_is_null(message->value) ? BYTES("") : message->value;
    put_common_fields(headers, letter);
    put(headers, FIELD_MESSAGE_ID, message->id);
    put(headers, FIELD_KEY, message->key);
    if (bytes_is_null(message->value))
        put(headers, FIELD_TOMBSTONE, BYTES("true"));
    put_history(headers, letter->history);
    put_original_headers(headers, message->headers);
    return head_fits(out, size_max);
}

/* Leaves out the oldest attempts until the head fits. */
static bool put_history_that_fits(const struct letter *letter, size_t size_max,
                                  struct letter_encoding *out)
{
    size_t size_without = out->head_headers.size;
    json_t *history = json_copy(letter->history);
    bool fits;

    do {
        out->head_headers.size = size_without;
        put_history(&out->head_headers, history);
        fits = head_fits(out, size_max);
    } while (!fits && json_array_remove(history, 0) == 0);
    json_decref(history);
    return fits;
}

static bool encode_split(const struct letter *letter, size_t size_max, struct letter_encoding *out)
{
    const struct letter_summary *summary = &letter->summary;
    struct buffer *headers = &out->head_headers;

    if (size_max <= PART_OVERHEAD)
        return false;
    pack_bytes(&out->content, letter->message.id);
    pack_bytes(&out->content, letter->message.key);
    pack_bytes(&out->content, letter->message.headers);
    pack_bytes(&out->content, letter->message.value);
    size_t parts = howmany(out->content.size, size_max - PART_OVERHEAD);

    out->parts = (uint32_t)parts;
    out->head_value = BYTES("");
    put(&out->part_headers, FIELD_FORMAT, FORMAT);
    put_common_fields(headers, letter);
    put(headers, FIELD_MESSAGE_ID, summary->message_id);
    put(headers, FIELD_KEY, summary->key);
    if (summary->key_is_cut)
        put_number(headers, FIELD_KEY_HASH, summary->key_hash);
    put_number(headers, FIELD_PARTS, parts);
    put_number(headers, FIELD_SIZE, summary->size);
    put_number(headers, FIELD_CHECKSUM, XXH3_64bits(out->content.data, out->content.size));
    return parts <= LETTER_PARTS_MAX && put_history_that_fits(letter, size_max, out);
}

bool letter_encode(const struct letter *letter, size_t size_max, struct letter_encoding *out)
{
    *out = (struct letter_encoding){0};
    if (encode_whole(letter, size_max, out))
        return true;
    letter_encoding_free(out);
    if (encode_split(letter, size_max, out))
        return true;
    letter_encoding_free(out);
    return false;
}

void letter_encoding_free(struct letter_encoding *encoding)
{
    buffer_free(&encoding->head_headers);
    buffer_free(&encoding->part_headers);
    buffer_free(&encoding->content);
    *encoding = (struct letter_encoding){0};
}

struct message letter_encoded_record(const struct letter_encoding *encoding, uint32_t number)
{
    if (number == 0)
        return (struct message){.value = encoding->head_value,
                                .headers = buffer_bytes(&encoding->head_headers)};
    /* Even cuts, so that the count alone decides where they fall. */
    uint64_t size = encoding->content.size;
    size_t start = size * (number - 1) / encoding->parts;
    size_t end = size * number / encoding->parts;

    return (struct message){.value = bytes_at(encoding->content.data + start, end - start),
                            .headers = buffer_bytes(&encoding->part_headers)};
}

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
