#include "tests/unit/unit.h"

#include "base/random.h"
#include "sidecar/message/json_form.h"

static const struct message_limits LIMITS = {1000, 16 * MIB, 3, 4};

/* Tests write ' for ", to stay readable. The result lasts as long as the publication. */
static struct bytes with_quotes(struct publication *owner, const char *text)
{
    struct bytes copy = publication_keep(owner, bytes_of(text));

    for (size_t i = 0; i < copy.size; i++)
        if (text[i] == '\'')
            ((char *)copy.data)[i] = '"';
    return copy;
}

static void read_batch(const char *text, struct publication *out)
{
    struct error err;

    if (json_form_read_batch(with_quotes(out, text), &LIMITS, out, &err) < 0)
        fail_msg("%s: %s", text, err.message);
}

static void assert_refused(const char *text, enum error_kind kind, const char *mention)
{
    CLEANUP(publication_free) struct publication out = {0};
    struct error err;

    assert_int_equal(json_form_read_batch(with_quotes(&out, text), &LIMITS, &out, &err), -1);
    assert_error_mentions(&err, mention);
    assert_int_equal(err.kind, kind);
}

static void a_value_keeps_its_source_text_and_is_not_copied(void **state)
{
    const struct bytes body = BYTES("{\"topic\":\"t\",\"value\": [1.10, 1e400,\"\\u0000\"] }");
    CLEANUP(publication_free) struct publication out = {0};
    struct error err;

    assert_int_equal(json_form_read_batch(body, &LIMITS, &out, &err), 0);
    assert_bytes_equal(out.entries[0].message.value, BYTES("[1.10, 1e400,\"\\u0000\"]"));
    assert_ptr_equal(out.entries[0].message.value.data, strchr(body.data, '['));
    assert_null(out.blocks);
}

static void a_batch_reads_the_same_however_it_was_saved(void **state)
{
    const char *texts[] = {
        "{'messages':[{'topic':'t','value':1},{'topic':'t','value':2}]}",
        "\xef\xbb\xbf {\r\n 'messages' : [ {'topic':'t','value':1} ,{'value':2,'topic':'t'}]}\r\n",
        "{'topic':'t','value':1}\n{'topic':'t','value':2}",
        "\xef\xbb\xbf\r\n{'topic':'t','value':1}\r\n\r\n  \n{'topic':'t',\n'value':2}\r\n\r\n"};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        CLEANUP(publication_free) struct publication out = {0};

        read_batch(texts[i], &out);
        assert_int_equal(out.count, 2);
        assert_bytes_equal(out.entries[0].message.value, BYTES("1"));
        assert_bytes_equal(out.entries[1].message.value, BYTES("2"));
    }
}

static void null_stands_for_a_field_left_out_except_as_the_value(void **state)
{
    CLEANUP(publication_free) struct publication out = {0};

    read_batch("{'topic':'t','key':null,'text':null,'tombstone':false,'headers':null,"
               "'partition':null,'delay':null,'value':null}",
               &out);
    assert_bytes_equal(out.entries[0].message.value, BYTES("null"));
    assert_bytes_equal(out.entries[0].message.key, BYTES_NULL);
    assert_int_equal(out.entries[0].message.partition, PARTITION_ANY);
    assert_int_equal(out.entries[0].due.kind, DUE_NOW);
}

static void partition_due_time_and_an_object_of_headers_are_read(void **state)
{
    CLEANUP(publication_free) struct publication out = {0};
    CLEANUP(buffer_free) struct buffer headers = {0};

    read_batch(
        "{'topic':'t','text':'','partition':7,'delay':'2s','headers':{'a\\n':'b\\t','c':null}}"
        "{'topic':'t','text':'','deliver_at':'1970-01-01T01:00:01+01:00'}",
        &out);
    headers_append(&headers, BYTES("a\n"), BYTES("b\t"));
    headers_append(&headers, BYTES("c"), BYTES_NULL);
    assert_bytes_equal(out.entries[0].message.headers, buffer_bytes(&headers));
    assert_int_equal(out.entries[0].message.partition, 7);
    assert_int_equal(out.entries[0].due.kind, DUE_AFTER);
    assert_int_equal(out.entries[0].due.ms, 2000);
    assert_int_equal(out.entries[1].due.kind, DUE_AT);
    assert_int_equal(out.entries[1].due.ms, 1000);
}

static void an_error_names_the_message_and_the_field(void **state)
{
    const char *cases[][2] = {
        {"{'messages':[{'topic':'t','value':1},{'topic':'t','key':5}]}",
         "messages[1]: field \"key\": it must be a string"},
        {"{'topic':'t','value':1}\n\n{'topic':'t','vaule':1}",
         "message 2, on line 3: unknown field \"vaule\""},
        {"{'topic':'t','value':1,'value':2}", "\"value\" is repeated"},
        {"{'topic':'t','value':1,'tombstone':true}", "\"value\" or \"tombstone\", not both"},
        {"{'topic':'t','key':'','key_base64':''}", "\"key\" or \"key_base64\", not both"},
        {"{'topic':'t','delay':'1s','deliver_at':''}", "not both"},
        {"{'topic':'t'}", "payload is missing"},
        {"{'value':1}", "\"topic\" is missing"},
        {"{'topic':'a b','value':1}", "field \"topic\""},
        {"{'topic':'t','base64':'a'}", "field \"base64\""},
        {"{'topic':'t','text':'\\ud800'}", "surrogate"},
        {"{'topic':'t','value':1,'partition':-1}", "field \"partition\""},
        {"{'topic':'t','value':1,'headers':[{'value':''}]}", "headers[0]: the field \"name\""},
        {"{'topic':'t','value':1,'headers':{'n':1}}", "header \"n\""},
        {"{'topic':'t','value':1,'headers':{'OUTRIDER-\\u0049d':''}}", "reserved"},
        {"{'topic':'t','value':1,'headers':{'a\\u0000':''}}", "zero byte"},
        {"{'topic':'t','value':{", "ends too soon"},
        {"{'messages':[],'more':1}", "\"more\""},
        {"{'messages':[]}\n{'messages':[]}", "on line 2"},
        {"{'messages':{}}", "must be an array"},
        {"[]", "not a batch"},
        {" \n", "empty"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], ERROR_INVALID, cases[i][1]);
}

static void each_limit_is_named_when_it_is_passed(void **state)
{
    CLEANUP(publication_free) struct publication out = {0};
    CLEANUP(buffer_free) struct buffer text = {0};

    read_batch("{'messages':[{'topic':'t','value':[[[[]]]]}]}", &out);
    assert_refused("{'topic':'t','value':[[[[[]]]]]}", ERROR_TOO_LARGE, "limits.json_depth");
    buffer_printf(&text, "{'topic':'t','key':'k','text':'%01000d'}", 0);
    read_batch(buffer_text(&text), &out);
    buffer_printf(&text, "{'topic':'t','text':'%01001d'}", 0);
    assert_refused(buffer_text(&text), ERROR_TOO_LARGE, "limits.message_size");
    text.size = 0;
    for (int i = 0; i < 4; i++)
        buffer_printf(&text, "{'topic':'t','value':%d}\n", i);
    assert_refused(buffer_text(&text), ERROR_TOO_LARGE, "limits.batch_messages");
}

static void assert_written(struct bytes value, enum payload_encoding encoding, const char *member)
{
    CLEANUP(publication_free) struct publication owner = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    CLEANUP(buffer_free) struct buffer expected = {0};

    json_form_write(&out, &(struct message){.topic = BYTES("t"), .value = value}, encoding);
    buffer_printf(&expected, "'topic':'t','key':null,%s,'headers':[]", member);
    assert_bytes_equal(buffer_bytes(&out), with_quotes(&owner, buffer_text(&expected)));
}

static void output_uses_the_first_form_that_keeps_every_byte(void **state)
{
    assert_written(BYTES("1.10"), ENCODING_FIRST_FIT, "'value':1.10");
    assert_written(BYTES("null"), ENCODING_FIRST_FIT, "'value':null");
    assert_written(BYTES("{}\n"), ENCODING_FIRST_FIT, "'text':'{}\\n'");
    assert_written(BYTES("{"), ENCODING_FIRST_FIT, "'text':'{'");
    assert_written(BYTES(""), ENCODING_FIRST_FIT, "'text':''");
    assert_written(BYTES("\xff"), ENCODING_FIRST_FIT, "'base64':'/w=='");
    assert_written(BYTES("1"), ENCODING_BASE64, "'base64':'MQ=='");
    assert_written(BYTES_NULL, ENCODING_BASE64, "'tombstone':true");
}

static struct bytes any_bytes(uint64_t *random)
{
    const struct bytes samples[] = {BYTES_NULL,   BYTES(""),       BYTES("null"),
                                    BYTES(" 1"),  BYTES("\"\\"),   BYTES("\0\xff\r"),
                                    BYTES("é\0"), BYTES("[1e400]")};

    return samples[random_next(random) % COUNT_OF(samples)];
}

static void whatever_is_written_reads_back_as_the_same_message(void **state)
{
    const struct bytes names[] = {BYTES(""), BYTES("a\"b"), BYTES("\xfe"), BYTES("name")};
    uint64_t random = 3;

    for (int round = 0; round < 5000; round++) {
        CLEANUP(buffer_free) struct buffer headers = {0};
        CLEANUP(buffer_free) struct buffer text = {0};
        CLEANUP(publication_free) struct publication out = {0};
        struct message message = {.topic = BYTES("t"), .key = any_bytes(&random)};
        struct error err;

        for (int count = round % 5; count > 0; count--)
            headers_append(&headers, names[(round + count) % COUNT_OF(names)], any_bytes(&random));
        message.value = any_bytes(&random);
        message.headers = buffer_bytes(&headers);
        buffer_append_byte(&text, '{');
        json_form_write(&text, &message, round % 3 == 0 ? ENCODING_BASE64 : ENCODING_FIRST_FIT);
        buffer_append_byte(&text, '}');

        assert_int_equal(
            json_form_read(&(struct json_scanner){buffer_bytes(&text)}, &LIMITS, &out, &err), 0);
        assert_bytes_equal(out.entries[0].message.key, message.key);
        assert_bytes_equal(out.entries[0].message.value, message.value);
        assert_bytes_equal(out.entries[0].message.headers, message.headers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_keeps_its_source_text_and_is_not_copied),
        cmocka_unit_test(a_batch_reads_the_same_however_it_was_saved),
        cmocka_unit_test(null_stands_for_a_field_left_out_except_as_the_value),
        cmocka_unit_test(partition_due_time_and_an_object_of_headers_are_read),
        cmocka_unit_test(an_error_names_the_message_and_the_field),
        cmocka_unit_test(each_limit_is_named_when_it_is_passed),
        cmocka_unit_test(output_uses_the_first_form_that_keeps_every_byte),
        cmocka_unit_test(whatever_is_written_reads_back_as_the_same_message),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
