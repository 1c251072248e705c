#include "tests/unit/unit.h"

#include "base/memory.h"
#include "base/random.h"
#include "sidecar/message/http_form.h"

static const struct message_limits LIMITS = {1000000, 16 * MIB, 10000, 128};

enum {
    HEADERS_MAX = 32
};

/* `text` has one "Name: value" a line. */
static struct http_headers split_lines(const char *text, struct http_header *items)
{
    size_t count = 0;

    for (struct bytes rest = bytes_of(text); rest.size > 0; count++) {
        struct bytes line = bytes_split(&rest, '\n');

        items[count].name = bytes_split(&line, ':');
        items[count].value = bytes_trim(line);
    }
    return (struct http_headers){items, count};
}

static int read_request(const char *text, struct bytes body, struct publication *out,
                        struct error *err)
{
    struct http_header items[HEADERS_MAX];

    return http_form_read(BYTES("t"), split_lines(text, items), body, &LIMITS, out, err);
}

static void request_headers_become_the_key_and_kafka_headers(void **state)
{
    CLEANUP(publication_free) struct publication out = {0};
    CLEANUP(buffer_free) struct buffer expected = {0};
    struct error err;

    assert_int_equal(read_request("outrider-KEY: a+%00%ff\nAuthorization: secret\n"
                                  "Outrider-Headers: A=1, flag,,A=,b%2C=x==\nCONTENT-TYPE: Text/X\n"
                                  "TraceParent: 00\nCE-Subject: \"a\\\"%20%C3%A9\"\n"
                                  "Idempotency-Key: \"once\"\nOutrider-Partition: 3\n"
                                  "Outrider-Delay: 1m",
                                  BYTES(""), &out, &err),
                     0);
    headers_append(&expected, BYTES("A"), BYTES("1"));
    headers_append(&expected, BYTES("flag"), BYTES_NULL);
    headers_append(&expected, BYTES("A"), BYTES(""));
    headers_append(&expected, BYTES("b,"), BYTES("x=="));
    headers_append(&expected, BYTES("content-type"), BYTES("Text/X"));
    headers_append(&expected, BYTES("traceparent"), BYTES("00"));
    headers_append(&expected, BYTES("ce_subject"), BYTES("a\" é"));
    assert_bytes_equal(out.entries[0].message.headers, buffer_bytes(&expected));
    assert_bytes_equal(out.entries[0].message.key, BYTES("a+\0\xff"));
    assert_bytes_equal(out.entries[0].message.value, BYTES(""));
    assert_bytes_equal(out.idempotency_key, BYTES("once"));
    assert_int_equal(out.entries[0].message.partition, 3);
    assert_int_equal(out.entries[0].due.ms, 60000);
}

static void a_wrong_header_is_refused_by_name(void **state)
{
    const char *cases[][2] = {
        {"Outrider-Key: 100%", "Outrider-Key: bad percent-encoding"},
        {"Outrider-Key: a\noutrider-key: a", "Outrider-Key is repeated"},
        {"Outrider-Kye: a", "unknown header Outrider-Kye"},
        {"Outrider_Key: a", "unknown header"},
        {"X-Outrider-Key: a", "unknown header"},
        {"Outrider-Id: a", "unknown header"},
        {"Outrider-Headers: %4Futrider-Id=1", "reserved"},
        {"Outrider-Headers: a=%f", "Outrider-Headers"},
        {"Outrider-Partition: 2147483648", "Outrider-Partition"},
        {"Outrider-Tombstone: yes", "true or false"},
        {"Outrider-Tombstone: True", "empty body"},
        {"Outrider-Delay: soon", "Outrider-Delay"},
        {"Outrider-Delay: 4000d", "at most"},
        {"Outrider-Deliver-At: 2030-01-01T00:00:00", "zone"},
        {"Outrider-Delay: 1s\nOutrider-Deliver-At: 2030-01-01T00:00:00Z", "not both"},
        {"Outrider-Delay: 0s\nOutrider-Deliver-At: 2030-01-01T00:00:00Z", "not both"},
        {"Idempotency-Key: \"\"", "Idempotency-Key"},
        {"ce-type: %ff", "ce-type"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(publication_free) struct publication out = {0};
        struct error err;

        assert_int_equal(read_request(cases[i][0], BYTES("v"), &out, &err), -1);
        assert_error_mentions(&err, cases[i][1]);
    }
}

static void a_batch_takes_an_idempotency_key_and_no_header_of_one_message(void **state)
{
    const struct bytes body = BYTES("{\"messages\":[]}");
    CLEANUP(publication_free) struct publication out = {0};
    struct http_header items[HEADERS_MAX];
    struct error err;

    assert_int_equal(
        http_form_read_batch(split_lines("Idempotency-Key: k", items), body, &LIMITS, &out, &err),
        0);
    assert_bytes_equal(out.idempotency_key, BYTES("k"));
    assert_int_equal(
        http_form_read_batch(split_lines("Outrider-Delay: 1s", items), body, &LIMITS, &out, &err),
        -1);
    assert_error_mentions(&err, "Outrider-Delay does not apply to a batch");
}

static struct http_headers push(struct buffer *lines, const struct message *message,
                                const char *content_type, struct http_header *items)
{
    size_t count = 0;

    lines->size = 0;
    http_form_write(lines, message, &(struct push_details){7, 2, false, content_type});
    for (struct bytes rest = buffer_bytes(lines); http_lines_next(&rest, &items[count]); count++)
        assert_true(http_name_is_valid(items[count].name) &&
                    http_value_is_valid(items[count].value));
    return (struct http_headers){items, count};
}

static void a_push_gives_known_headers_their_own_lines_only_where_that_is_exact(void **state)
{
    CLEANUP(buffer_free) struct buffer kafka = {0};
    CLEANUP(buffer_free) struct buffer lines = {0};
    struct http_header items[HEADERS_MAX];

    headers_append(&kafka, BYTES("content-type"), BYTES("a\r\nb"));
    headers_append(&kafka, BYTES("ce_type"), BYTES("a/b\r\n"));
    headers_append(&kafka, BYTES("traceparent"), BYTES("00"));
    headers_append(&kafka, BYTES("Content-Length"), BYTES("1"));
    struct message message = {BYTES("id\n"), BYTES("t"), BYTES(""), BYTES("{}"),
                              buffer_bytes(&kafka)};
    struct http_headers headers = push(&lines, &message, NULL, items);

    assert_bytes_equal(http_headers_find(headers, "Outrider-Headers"),
                       BYTES("content-type=a%0D%0Ab,Content-Length=1"));
    assert_bytes_equal(http_headers_find(headers, "ce-type"), BYTES("a/b%0D%0A"));
    assert_bytes_equal(http_headers_find(headers, "traceparent"), BYTES("00"));
    assert_bytes_equal(http_headers_find(headers, "Outrider-Id"), BYTES("id%0A"));
    assert_bytes_equal(http_headers_find(headers, "Outrider-Key"), BYTES(""));
    assert_bytes_equal(http_headers_find(headers, "Outrider-Offset"), BYTES("7"));
    assert_bytes_equal(http_headers_find(headers, "Outrider-Attempt"), BYTES("2"));
    assert_bytes_equal(http_headers_find(headers, "Content-Length"), BYTES_NULL);
}

static void assert_content_type(struct message message, const char *preset, const char *expected)
{
    CLEANUP(buffer_free) struct buffer lines = {0};
    struct http_header items[HEADERS_MAX];

    assert_bytes_equal(http_headers_find(push(&lines, &message, preset, items), "Content-Type"),
                       bytes_of(expected));
}

static void the_content_type_is_the_messages_then_the_subscriptions_then_a_guess(void **state)
{
    CLEANUP(buffer_free) struct buffer kafka = {0};

    headers_append(&kafka, BYTES("Content-Type"), BYTES("a/own"));
    assert_content_type((struct message){.value = BYTES("1"), .headers = buffer_bytes(&kafka)},
                        "a/preset", "a/own");
    assert_content_type((struct message){.value = BYTES("1")}, "a/preset", "a/preset");
    assert_content_type((struct message){.value = BYTES("{}\n")}, NULL, "application/json");
    assert_content_type((struct message){.value = BYTES("{")}, NULL, "application/octet-stream");
    assert_content_type((struct message){.value = BYTES_NULL}, "a/preset", NULL);
}

static size_t count_header(struct bytes headers, struct header wanted)
{
    size_t count = 0;

    for (struct header header; headers_next(&headers, &header);)
        count += bytes_equal(header.name, wanted.name) && bytes_equal(header.value, wanted.value);
    return count;
}

static void every_header_of_a_push_can_be_read_back(void **state)
{
    const char *names[] = {"ce_a",        "ce_A",        "ce_a b", "baggage",
                           "traceparent", "TraceParent", "a,="};
    const struct bytes values[] = {BYTES_NULL,       BYTES(""),    BYTES("v"),      BYTES(" v"),
                                   BYTES("\"%41\""), BYTES("é\n"), BYTES("\0\xff,")};
    uint64_t random = 4;

    for (int round = 0; round < 5000; round++) {
        CLEANUP(buffer_free) struct buffer kafka = {0};
        CLEANUP(buffer_free) struct buffer lines = {0};
        CLEANUP(publication_free) struct publication out = {0};
        struct http_header items[HEADERS_MAX];
        struct error err;

        for (int count = round % 6; count > 0; count--) {
            const char *name = names[random_next(&random) % COUNT_OF(names)];

            headers_append(&kafka, bytes_of(name), values[random_next(&random) % COUNT_OF(values)]);
        }
        struct message message = {.key = values[round % 7], .headers = buffer_bytes(&kafka)};
        struct http_headers headers = push(&lines, &message, NULL, items);

        /* The first four give the position and the attempt, which cannot be published. */
        headers = (struct http_headers){items + 4, headers.count - 4};
        assert_int_equal(http_form_read(BYTES("t"), headers, BYTES(""), &LIMITS, &out, &err), 0);
        struct message back = out.entries[0].message;
        struct bytes rest = message.headers;

        assert_bytes_equal(back.key, message.key);
        assert_bytes_equal(back.value, BYTES_NULL);
        assert_int_equal(back.headers.size, message.headers.size);
        for (struct header header; headers_next(&rest, &header);)
            assert_int_equal(count_header(back.headers, header),
                             count_header(message.headers, header));
    }
}

static void a_cloud_event_attribute_keeps_a_name_of_any_length(void **state)
{
    for (int length = 1; length < 600; length++) {
        CLEANUP(release_memory) char *request = text_format("ce-%0*d: v", length, 0);
        CLEANUP(release_memory) char *name = text_format("ce_%0*d", length, 0);
        CLEANUP(publication_free) struct publication out = {0};
        struct bytes value;
        struct error err;

        assert_int_equal(read_request(request, BYTES(""), &out, &err), 0);
        assert_true(headers_find(out.entries[0].message.headers, bytes_of(name), &value));
    }
}

static void a_repeated_trace_header_does_not_overtake_one_that_http_cannot_carry(void **state)
{
    CLEANUP(buffer_free) struct buffer kafka = {0};
    CLEANUP(buffer_free) struct buffer lines = {0};
    struct http_header items[HEADERS_MAX];

    headers_append(&kafka, BYTES("baggage"), BYTES("é"));
    headers_append(&kafka, BYTES("baggage"), BYTES("b"));
    struct http_headers headers =
        push(&lines, &(struct message){.headers = buffer_bytes(&kafka)}, NULL, items);

    assert_bytes_equal(http_headers_find(headers, "baggage"), BYTES_NULL);
    assert_bytes_equal(http_headers_find(headers, "Outrider-Headers"),
                       BYTES("baggage=%C3%A9,baggage=b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(request_headers_become_the_key_and_kafka_headers),
        cmocka_unit_test(a_wrong_header_is_refused_by_name),
        cmocka_unit_test(a_batch_takes_an_idempotency_key_and_no_header_of_one_message),
        cmocka_unit_test(a_push_gives_known_headers_their_own_lines_only_where_that_is_exact),
        cmocka_unit_test(the_content_type_is_the_messages_then_the_subscriptions_then_a_guess),
        cmocka_unit_test(every_header_of_a_push_can_be_read_back),
        cmocka_unit_test(a_cloud_event_attribute_keeps_a_name_of_any_length),
        cmocka_unit_test(a_repeated_trace_header_does_not_overtake_one_that_http_cannot_carry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
