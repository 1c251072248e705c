#include "tests/fuzz/round_trip.h"

#include "base/memory.h"
#include "sidecar/message/http_form.h"
#include "sidecar/message/json_form.h"

/* A plain producer can write header names that Outrider refuses to publish. */
static bool can_be_published(const struct message *message)
{
    CLEANUP(publication_free) struct publication publication = {0};
    struct error err;

    return publication_add(&publication, &(struct publication_entry){*message}, &WIDE_LIMITS,
                           &err) == 0;
}

static void expect_json_round_trip_as(const struct message *message, enum payload_encoding encoding)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(publication_free) struct publication read = {0};
    struct error err;

    buffer_append_byte(&text, '{');
    json_form_write(&text, message, encoding);
    buffer_append_byte(&text, '}');
    INVARIANT(json_text_is_valid(buffer_bytes(&text), JSON_DEPTH_MAX));
    if (!can_be_published(message))
        return;
    INVARIANT(json_form_read_batch(keep(buffer_bytes(&text)), &WIDE_LIMITS, &read, &err) == 0);
    INVARIANT(read.count == 1 && bytes_equal(read.entries[0].message.topic, message->topic));
    expect_same_content(&read.entries[0].message, message);
}

void expect_json_round_trip(const struct message *message)
{
    expect_json_round_trip_as(message, ENCODING_FIRST_FIT);
    expect_json_round_trip_as(message, ENCODING_BASE64);
}

static bool describes_the_delivery(struct bytes name)
{
    static const char *const names[] = {"Outrider-Id",        "Outrider-Topic",
                                        "Outrider-Offset",    "Outrider-Attempt",
                                        "Outrider-Timestamp", "Outrider-Replay"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_equal(name, bytes_of(names[i])))
            return true;
    return false;
}

static void expect_valid_http(struct http_header line)
{
    INVARIANT(line.name.size > 0);
    for (size_t i = 0; i < line.name.size; i++)
        INVARIANT(line.name.data[i] > ' ' &&
                  strchr("\"(),/:;<=>?@[\\]{}", line.name.data[i]) == NULL);
    for (size_t i = 0; i < line.value.size; i++)
        INVARIANT(line.value.data[i] >= ' ' && line.value.data[i] <= '~');
    INVARIANT(bytes_trim(line.value).size == line.value.size);
}

static bool next_named(struct bytes *rest, struct bytes name, struct header *out)
{
    /* With an empty name and a null value it is an empty item in a list, which a request skips. */
    while (headers_next(rest, out))
        if (bytes_equal(out->name, name) && (name.size > 0 || !bytes_is_null(out->value)))
            return true;
    return false;
}

/* HTTP keeps the order only among headers of one name, and a push always has a content type. */
static void expect_same_values(struct bytes sent, struct bytes read, struct bytes name)
{
    struct header wanted;
    struct header found;

    while (next_named(&sent, name, &wanted))
        INVARIANT(next_named(&read, name, &found) && bytes_equal(found.value, wanted.value));
    if (bytes_equal(name, BYTES("content-type")))
        next_named(&read, name, &found);
    INVARIANT(!next_named(&read, name, &found));
}

static void expect_same_headers(struct bytes sent, struct bytes read)
{
    struct header header;

    for (struct bytes rest = sent; headers_next(&rest, &header);)
        expect_same_values(sent, read, header.name);
    for (struct bytes rest = read; headers_next(&rest, &header);)
        expect_same_values(sent, read, header.name);
}

void expect_push_round_trip(const struct message *message)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    CLEANUP(publication_free) struct publication read = {0};
    struct message pushed = *message;
    struct error err;

    pushed.partition = MAX(message->partition, 0);
    http_form_write(&lines, &pushed, &(struct push_details){.attempt = 1, .replay = true});
    if (!bytes_contain(buffer_bytes(&lines), BYTES("\0Content-Type:")))
        http_lines_append(&lines, BYTES("Content-Type"), BYTES("text/plain")); /* A tombstone. */
    CLEANUP(release_memory) struct http_header *items = memory_zeroed(lines.size, sizeof(*items));
    struct http_headers headers = {items};

    for (struct bytes rest = buffer_bytes(&lines); http_lines_next(&rest, &items[headers.count]);) {
        expect_valid_http(items[headers.count]);
        headers.count += !describes_the_delivery(items[headers.count].name);
    }
    if (!can_be_published(message))
        return;
    struct bytes body = bytes_is_null(message->value) ? BYTES("") : message->value;

    INVARIANT(http_form_read(message->topic, headers, body, &WIDE_LIMITS, &read, &err) == 0);
    INVARIANT(bytes_equal(read.entries[0].message.key, message->key));
    INVARIANT(bytes_equal(read.entries[0].message.value, message->value));
    INVARIANT(read.entries[0].message.partition == pushed.partition);
    expect_same_headers(message->headers, read.entries[0].message.headers);
}

void expect_journal_round_trip(const struct message *message)
{
    CLEANUP(buffer_free) struct buffer record = {0};
    struct message read;

    message_pack(&record, message);
    struct unpacker in = {keep(buffer_bytes(&record))};
    struct unpacker cut = {keep(bytes_first(in.rest, record.size - 1))};

    message_unpack(&in, &read);
    INVARIANT(!in.failed && in.rest.size == 0);
    INVARIANT(bytes_equal(read.id, message->id) && bytes_equal(read.topic, message->topic));
    INVARIANT(read.partition == message->partition && read.timestamp_ms == message->timestamp_ms);
    expect_same_content(&read, message);
    message_unpack(&cut, &read);
    INVARIANT(cut.failed);
}
