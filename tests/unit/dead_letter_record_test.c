#include "base/memory.h"
#include "base/random.h"
#include "sidecar/deadletter/record.h"
#include "tests/unit/unit.h"

static const struct failed_attempt ATTEMPT = {1, 500, 1000, {"HTTP 500", 8}, {"no\nstock\n", 9}};

static struct failure failure_of(struct message message)
{
    message.topic = BYTES("orders");
    return (struct failure){FAILURE_DELIVER, 1, "s", message, 7, &ATTEMPT, 1};
}

static struct letter *letter_of(struct message message)
{
    struct failure failure = failure_of(message);

    return letter_of_failure("billing", &failure, 2000);
}

static struct letter_id id_of(struct failure failure, int64_t now_ms)
{
    struct letter *letter = letter_of_failure("billing", &failure, now_ms);
    struct letter_id id = letter->summary.id;

    letter_free(letter);
    return id;
}

static size_t varint_size(size_t number)
{
    size_t size = 1;

    for (number *= 2; number >= 128; number /= 128)
        size++;
    return size;
}

static size_t field_size(struct bytes field)
{
    return varint_size(field.size) + field.size;
}

/* As Kafka counts a batch of this one record: 61 bytes of batch, and at most 21 of framing. */
static size_t wire_size(struct message record)
{
    size_t size = 61 + 21 + field_size(record.key) + field_size(record.value);

    for (struct header header; headers_next(&record.headers, &header);)
        size += field_size(header.name) + field_size(header.value);
    return size;
}

static struct message head_of(const struct letter *letter, const struct letter_encoding *encoding)
{
    struct message head = letter_encoded_record(encoding, 0);

    head.key = letter_id_bytes(&letter->summary.id);
    return head;
}

static void join_parts(const struct letter *letter, const struct letter_encoding *encoding,
                       size_t size_max, struct buffer *content)
{
    for (uint32_t number = 1; number <= encoding->parts; number++) {
        struct letter_key key =
            letter_key_format(&letter->summary.id, (struct letter_part){number, encoding->parts});
        struct message part = letter_encoded_record(encoding, number);

        part.key = bytes_of(key.text);
        assert_in_range(wire_size(part), 0, size_max);
        assert_int_equal(letter_record_read(&part).kind, LETTER_RECORD_PART);
        assert_int_equal(letter_record_read(&part).part.number, number);
        buffer_append(content, part.value);
    }
}

static void assert_survives(struct message message, size_t size_max)
{
    CLEANUP(letter_encoding_free) struct letter_encoding encoding = {0};
    CLEANUP(buffer_free) struct buffer content = {0};
    struct letter *letter = letter_of(message);
    struct error err;

    assert_true(letter_encode(letter, size_max, &encoding));
    struct message head = head_of(letter, &encoding);

    assert_non_null(head.value.data);
    assert_in_range(wire_size(head), 0, size_max);
    assert_true(letter_record_read(&head).summary.key_hash == letter_key_hash(message.key));
    join_parts(letter, &encoding, size_max, &content);
    struct letter *decoded = letter_decode(&head, buffer_bytes(&content), &err);

    assert_non_null(decoded);
    assert_bytes_equal(decoded->message.id, message.id);
    assert_bytes_equal(decoded->message.key, message.key);
    assert_bytes_equal(decoded->message.value, message.value);
    assert_bytes_equal(decoded->message.headers, message.headers);
    assert_int_equal(decoded->message.timestamp_ms, message.timestamp_ms);
    assert_int_equal(decoded->summary.position.offset, 7);
    assert_bytes_equal(decoded->summary.error, BYTES("HTTP 500: no stock"));
    assert_true(json_equal(decoded->history, letter->history));
    letter_free(decoded);
    letter_free(letter);
}

static struct bytes any_bytes(uint64_t *seed, const char *noise)
{
    static const size_t SIZES[] = {1, 10, 300, 1500, 9000};
    uint64_t choice = random_next(seed) % (COUNT_OF(SIZES) + 1);

    if (choice == COUNT_OF(SIZES))
        return BYTES_NULL;
    return bytes_at(noise + random_next(seed) % 1000, random_next(seed) % SIZES[choice]);
}

static void any_message_survives_any_limit(void **state)
{
    static char noise[10000];
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof(noise); i++)
        noise[i] = (char)random_next(&seed);
    for (int round = 0; round < 2000; round++) {
        CLEANUP(buffer_free) struct buffer headers = {0};
        struct message message = {.timestamp_ms = round - 1};

        for (uint64_t count = random_next(&seed) % 4; count > 0; count--)
            headers_append(&headers, bytes_at(noise + round, random_next(&seed) % 40),
                           any_bytes(&seed, noise));
        message.id = any_bytes(&seed, noise);
        message.key = any_bytes(&seed, noise);
        message.value = any_bytes(&seed, noise);
        message.headers = buffer_bytes(&headers);
        assert_survives(message, 2048 + random_next(&seed) % 10000);
    }
}

static void a_limit_too_small_for_a_head_is_refused(void **state)
{
    struct letter *letter = letter_of((struct message){.value = BYTES("v")});
    struct letter_encoding encoding;

    assert_false(letter_encode(letter, 0, &encoding));
    assert_false(letter_encode(letter, 300, &encoding));
    letter_free(letter);
}

static void the_id_follows_from_what_failed_and_from_nothing_else(void **state)
{
    const struct failure first = failure_of((struct message){.id = BYTES("m"), .value = BYTES("")});
    struct failure again = first;
    struct failure others[] = {first, first, first, first, first, first, first};

    again.attempts = 9;
    assert_string_equal(id_of(first, 1).text, id_of(again, 2).text);
    others[0].subscription = "t";
    others[1].offset++;
    others[2].message.partition++;
    others[3].message.value = BYTES_NULL;
    others[4].message.key = BYTES("");
    others[5].message.timestamp_ms++;
    others[6].message.id = BYTES("n");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_string_not_equal(id_of(first, 1).text, id_of(others[i], 1).text);
}

static void a_reused_message_id_with_other_content_is_another_letter(void **state)
{
    struct failure first = failure_of((struct message){.id = BYTES("m"), .value = BYTES("1")});

    first.source = FAILURE_PUBLISH;
    first.subscription = NULL;
    first.offset = -1;
    struct failure second = first;

    second.message.value = BYTES("2");
    assert_string_not_equal(id_of(first, 1).text, id_of(second, 1).text);
}

static void a_failed_replay_changes_only_the_head(void **state)
{
    static const char VALUE[9000];
    struct letter *before = letter_of((struct message){.value = bytes_at(VALUE, sizeof(VALUE))});
    struct failure failure = failure_of(before->message);
    struct letter *after = letter_after_replay(before, &failure, 3000);
    CLEANUP(letter_encoding_free) struct letter_encoding old = {0};
    CLEANUP(letter_encoding_free) struct letter_encoding new = {0};

    assert_true(letter_encode(before, 2048, &old) && letter_encode(after, 2060, &new));
    assert_string_equal(after->summary.id.text, before->summary.id.text);
    assert_int_equal(json_array_size(after->history), 2);
    assert_int_equal(new.parts, old.parts);
    for (uint32_t number = 1; number <= old.parts; number++)
        assert_bytes_equal(letter_encoded_record(&new, number).value,
                           letter_encoded_record(&old, number).value);
    letter_free(before);
    letter_free(after);
}

/* A copy of `headers` in which byte `at` of all names and values together is wrong. */
static void garble(struct buffer *out, struct bytes headers, size_t at)
{
    for (struct header header; headers_next(&headers, &header);) {
        const struct bytes fields[] = {header.name, header.value};

        for (size_t i = 0; i < COUNT_OF(fields); at -= fields[i++].size) {
            pack_bytes(out, fields[i]);
            if (at < fields[i].size)
                out->data[out->size - 1 - at] ^= 0x41;
        }
    }
}

static void damage_never_passes_for_another_value(void **state)
{
    static const char VALUE[3000];
    struct letter *letter = letter_of((struct message){.value = bytes_at(VALUE, sizeof(VALUE))});
    CLEANUP(letter_encoding_free) struct letter_encoding encoding = {0};
    size_t refused = 0;
    struct error err;

    assert_true(letter_encode(letter, 2048, &encoding));
    const struct message head = head_of(letter, &encoding);

    for (size_t at = 0; at < head.headers.size; at++) {
        CLEANUP(buffer_free) struct buffer headers = {0};
        struct message damaged = head;

        garble(&headers, head.headers, at);
        damaged.headers = buffer_bytes(&headers);
        struct letter *decoded = letter_decode(&damaged, buffer_bytes(&encoding.content), &err);

        refused += decoded == NULL;
        if (decoded != NULL)
            assert_bytes_equal(decoded->message.value, letter->message.value);
        letter_free(decoded);
    }
    assert_true(refused > 0);
    encoding.content.data[100] ^= 1;
    assert_null(letter_decode(&head, buffer_bytes(&encoding.content), &err));
    assert_error_mentions(&err, "damaged");
    letter_free(letter);
}

static void only_exact_keys_are_a_letter_s(void **state)
{
    static const char *const TAILS[] = {"0", "/", "/1", "/0/0", "/3/2", "/01/2", "/1/2/", "/1/x"};

    for (size_t i = 0; i < COUNT_OF(TAILS); i++) {
        CLEANUP(release_memory) char *key = text_format("%032d%s", 1, TAILS[i]);

        assert_int_equal(letter_record_read(&(struct message){.key = bytes_of(key)}).kind,
                         LETTER_RECORD_UNREADABLE);
    }
    assert_int_equal(letter_record_read(&(struct message){0}).kind, LETTER_RECORD_UNREADABLE);
}

static void a_letter_whose_fault_is_its_topic_can_be_read(void **state)
{
    static const char TOO_LONG[1000];
    const struct bytes topics[] = {BYTES_NULL, BYTES(""), {TOO_LONG, sizeof(TOO_LONG)}};

    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        CLEANUP(letter_encoding_free) struct letter_encoding encoding = {0};
        struct failure failure = {FAILURE_PUBLISH, 1, NULL, {.topic = topics[i]}, -1, &ATTEMPT, 1};
        struct letter *letter = letter_of_failure("billing", &failure, 2000);

        assert_true(letter_encode(letter, MIB, &encoding));
        struct message head = head_of(letter, &encoding);

        assert_int_equal(letter_record_read(&head).kind, LETTER_RECORD_HEAD);
        letter_free(letter);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_message_survives_any_limit),
        cmocka_unit_test(a_limit_too_small_for_a_head_is_refused),
        cmocka_unit_test(the_id_follows_from_what_failed_and_from_nothing_else),
        cmocka_unit_test(a_reused_message_id_with_other_content_is_another_letter),
        cmocka_unit_test(a_failed_replay_changes_only_the_head),
        cmocka_unit_test(damage_never_passes_for_another_value),
        cmocka_unit_test(a_letter_whose_fault_is_its_topic_can_be_read),
        cmocka_unit_test(only_exact_keys_are_a_letter_s),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
