#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "http/percent.h"
#include "sidecar/deadletter/record_fields.h"

enum {
    /* What Kafka adds to a record alone in its batch, with room for the longest key. */
    RECORD_OVERHEAD = 160,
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

/* A name that is null or too long may be the very fault, and must not hide the letter. */
static struct bytes readable_topic(struct bytes topic)
{
    return bytes_is_null(topic) ? BYTES("") : bytes_first(topic, TOPIC_SIZE_MAX);
}

static void put_common_fields(struct buffer *headers, const struct letter *letter)
{
    const struct letter_summary *summary = &letter->summary;
    struct time_text dead_at = time_format(summary->dead_at_ms);

    put(headers, FIELD_FORMAT, FORMAT);
    put(headers, FIELD_APP, summary->position.app);
    put(headers, FIELD_SOURCE, bytes_of(letter_source_name(summary->source)));
    put(headers, FIELD_SUBSCRIPTION, summary->position.subscription);
    put(headers, FIELD_TOPIC, readable_topic(summary->position.topic));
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
