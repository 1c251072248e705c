/* Input: a line with the topic's size limit, then a Kafka record as take_message reads it. It is
 * read as a record of the dead-letter topic, and also parked as a message that failed. Any letter
 * that results must fit the topic and be read back whole. */
#include "sidecar/deadletter/record.h"
#include "tests/fuzz/fuzz.h"

enum {
    TOPIC_LIMIT_MIN = 600,
    ROOM_FOR_ANY_HEAD = 4096,
    BATCH_OVERHEAD = 70, /* Of Kafka's format, at the least. */
};

static void release_letter(struct letter **letter)
{
    letter_free(*letter);
}

static void expect_same_letter(const struct letter *read, const struct letter *written)
{
    const struct letter_summary *a = &read->summary;
    const struct letter_summary *b = &written->summary;

    expect_same_content(&read->message, &written->message);
    INVARIANT(bytes_equal(read->message.id, written->message.id));
    INVARIANT(read->message.timestamp_ms == written->message.timestamp_ms);
    INVARIANT(strcmp(letter_id_prefix(&a->position).text, letter_id_prefix(&b->position).text) ==
              0);
    INVARIANT(a->source == b->source && bytes_equal(a->error, b->error));
    INVARIANT(a->attempts == b->attempts && a->replays == b->replays);
    INVARIANT(a->key_hash == b->key_hash && a->size == b->size);
    /* A split letter may give up its oldest attempts. */
    INVARIANT(a->parts > 0 || json_equal(read->history, written->history));
}

static struct message record_of(const struct letter *letter, const struct letter_encoding *encoding,
                                uint32_t number, size_t size_max)
{
    struct letter_part part = {number, number > 0 ? encoding->parts : 0};
    struct letter_key key = letter_key_format(&letter->summary.id, part);
    struct message record = letter_encoded_record(encoding, number);

    record.key = keep(bytes_of(key.text));
    INVARIANT(!bytes_is_null(record.value) && message_size(&record) + BATCH_OVERHEAD <= size_max);
    struct letter_record read = letter_record_read(&record);

    INVARIANT(read.kind == (number > 0 ? LETTER_RECORD_PART : LETTER_RECORD_HEAD));
    INVARIANT(read.part.number == part.number && read.part.count == part.count);
    /* The list is made from heads alone, and must find a letter by its whole key. */
    INVARIANT(number > 0 || read.summary.key_hash == letter->summary.key_hash);
    return record;
}

static void expect_round_trip(const struct letter *letter, size_t size_max)
{
    CLEANUP(letter_encoding_free) struct letter_encoding encoding = {0};
    CLEANUP(buffer_free) struct buffer content = {0};
    struct error err;

    if (!letter_encode(letter, size_max, &encoding)) {
        INVARIANT(size_max < ROOM_FOR_ANY_HEAD);
        return;
    }
    struct message head = record_of(letter, &encoding, 0, size_max);

    for (uint32_t number = 1; number <= encoding.parts; number++)
        buffer_append(&content, record_of(letter, &encoding, number, size_max).value);
    CLEANUP(release_letter)
    struct letter *read = letter_decode(&head, keep(buffer_bytes(&content)), &err);

    INVARIANT(read != NULL);
    expect_same_letter(read, letter);
    if (encoding.parts == 0)
        return;
    content.data[size_max % content.size] ^= 1;
    INVARIANT(letter_decode(&head, buffer_bytes(&content), &err) == NULL);
}

void fuzz(struct bytes input)
{
    size_t size_max = take_number(&input, MIB);
    struct message record = take_message(&input);
    struct failed_attempt attempt = {1, 500, .error = record.key, .body = record.value};
    struct failure failure = {.source = FAILURE_DELIVER,
                              .subscription = "orders",
                              .message = record,
                              .attempts = 1,
                              .history = &attempt,
                              .history_count = 1};
    struct error err;

    size_max = MAX(size_max, TOPIC_LIMIT_MIN);
    CLEANUP(release_letter) struct letter *parked = letter_of_failure("billing", &failure, 0);
    CLEANUP(release_letter) struct letter *found = letter_decode(&record, input, &err);

    expect_round_trip(parked, size_max);
    if (found == NULL) {
        INVARIANT(err.kind == ERROR_REFUSED);
        return;
    }
    CLEANUP(release_letter) struct letter *again = letter_after_replay(found, &failure, 0);

    expect_round_trip(again, size_max);
}
