#include "tests/unit/unit.h"

#include "base/encoding.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/random.h"
#include "sidecar/message/json_scan.h"
#include "sidecar/message/limits.h"

/* In memory of its exact size, so that a sanitizer sees any read past the end. */
static bool is_valid(struct bytes text)
{
    CLEANUP(release_memory) char *copy = memory_allocate(MAX(text.size, 1));

    return json_text_is_valid(bytes_at(memcpy(copy, text.data, text.size), text.size), 128);
}

static void numbers_that_no_machine_type_holds_are_valid(void **state)
{
    const char *texts[] = {"18446744073709551616", "1.10", "1e400", "-0", "0E-0", " [1 ,\t2]\r\n"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_true(is_valid(bytes_of(texts[i])));
}

static void near_misses_are_invalid(void **state)
{
    const char *texts[] = {"",
                           " ",
                           "01",
                           "1.",
                           ".5",
                           "+1",
                           "1e",
                           "-",
                           "NaN",
                           "nul",
                           "truex",
                           "[1,]",
                           "[,1]",
                           "[1 2]",
                           "[}",
                           "{]",
                           "{\"a\"}",
                           "{\"a\":}",
                           "{\"a\":1,}",
                           "{a:1}",
                           "'a'",
                           "\"a",
                           "\"\n\"",
                           "\"\\x\"",
                           "\"\\u12\"",
                           "\"\\",
                           "1 2",
                           "[[]",
                           "[]]",
                           "\"\xff\"",
                           "\"\xc0\x80\"",
                           "\"\xed\xa0\x80\"",
                           "\"\xf4\x90\x80\x80\"",
                           "\"\xe2\x82"};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (is_valid(bytes_of(texts[i])))
            fail_msg("took %s", texts[i]);
    assert_false(is_valid(BYTES("1\0")));
}

static void mutated_documents_are_judged_as_jansson_judges_them(void **state)
{
    const struct bytes seed = BYTES("{\"a\": [1, -2.5e3, true, false, null, {}, []], \"long name "
                                    "here\": {\"é€😀\": \"x\\n\\u00e9\\\\ and a long tail\"}}");
    const char alphabet[] = "{}[]\",:\\ \n01-+.ue\x80\xc3\xff\x1f";
    uint64_t random = 1;
    size_t valid = 0;

    for (int round = 0; round < 100000; round++) {
        char text[256];
        size_t size = round % 10 == 0 ? random_next(&random) % seed.size : seed.size;
        json_error_t why;

        memcpy(text, seed.data, seed.size);
        for (int edits = 1 + round % 3; edits > 0; edits--) {
            size_t at = random_next(&random) % seed.size;

            text[at] = alphabet[random_next(&random) % (sizeof(alphabet) - 1)];
        }
        json_t *parsed = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);

        if (parsed == NULL && (json_error_code(&why) == json_error_numeric_overflow ||
                               json_error_code(&why) == json_error_null_byte_in_key))
            continue;
        if (is_valid(bytes_at(text, size)) != (parsed != NULL))
            fail_msg("disagree on %.*s", (int)size, text);
        valid += parsed != NULL;
        json_decref(parsed);
    }
    assert_in_range(valid, 1000, 99000);
}

static int scan_nested(size_t depth, size_t depth_max, struct error *err)
{
    CLEANUP(release_memory) char *text = memory_allocate(2 * depth);
    struct json_scanner scanner = {bytes_at(text, 2 * depth)};
    struct bytes span;

    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return json_scan_value(&scanner, depth_max, &span, err);
}

static void nesting_is_taken_up_to_the_limit_and_refused_beyond(void **state)
{
    struct error err;

    assert_int_equal(scan_nested(128, 128, &err), 0);
    assert_int_equal(scan_nested(JSON_DEPTH_MAX, JSON_DEPTH_MAX, &err), 0);
    assert_int_equal(scan_nested(129, 128, &err), -1);
    assert_int_equal(err.kind, ERROR_TOO_LARGE);
    assert_int_equal(scan_nested(1000000, SIZE_MAX, &err), -1);
}

static void an_error_gives_the_place_and_quotes_no_input(void **state)
{
    struct json_scanner scanner = {BYTES("{\n  \"secret\": tru }")};
    struct bytes span;
    struct error err;

    assert_int_equal(json_scan_value(&scanner, 9, &span, &err), -1);
    assert_string_equal(err.message, "invalid JSON at line 2, column 13: expected a value");
}

static void escapes_are_undone_and_half_a_pair_is_refused(void **state)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct bytes text;

    assert_true(
        json_unquote(BYTES("\"\\u0000\\/\\\\\\u00E9\\u20ac\\ud83d\\ude00.\\t\""), &scratch, &text));
    assert_bytes_equal(text, BYTES("\0/\\é€😀.\t"));
    assert_false(json_unquote(BYTES("\"\\ud83d\""), &scratch, &text));
    assert_false(json_unquote(BYTES("\"\\ud83d\\u0041\""), &scratch, &text));
    assert_false(json_unquote(BYTES("\"\\ude00\""), &scratch, &text));
}

static void quoting_takes_exactly_utf8_and_can_be_undone(void **state)
{
    const char *pieces[] = {"a",    "plain run",    "\"",           "\\",  "\x01",
                            "\x1f", "\n",           "\x7f",         "é",   "€",
                            "😀",    "\xed\x9f\xbf", "\xe0\x9f\x80", "\x80"};
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer quoted = {0};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    uint64_t random = 2;

    for (int round = 0; round < 20000; round++) {
        struct bytes back;

        text.size = quoted.size = 0;
        for (int count = round % 9; count > 0; count--)
            buffer_append(&text, bytes_of(pieces[random_next(&random) % COUNT_OF(pieces)]));
        bool fits = json_quote(&quoted, buffer_bytes(&text));

        assert_int_equal(fits, utf8_is_valid(buffer_bytes(&text)));
        assert_int_equal(fits, quoted.size > 0);
        if (!fits)
            continue;
        json_t *parsed = json_loadb(quoted.data, quoted.size, JSON_DECODE_ANY, NULL);

        assert_bytes_equal(json_bytes(parsed), buffer_bytes(&text));
        assert_true(json_unquote(buffer_bytes(&quoted), &scratch, &back));
        assert_bytes_equal(back, buffer_bytes(&text));
        json_decref(parsed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_that_no_machine_type_holds_are_valid),
        cmocka_unit_test(near_misses_are_invalid),
        cmocka_unit_test(mutated_documents_are_judged_as_jansson_judges_them),
        cmocka_unit_test(nesting_is_taken_up_to_the_limit_and_refused_beyond),
        cmocka_unit_test(an_error_gives_the_place_and_quotes_no_input),
        cmocka_unit_test(escapes_are_undone_and_half_a_pair_is_refused),
        cmocka_unit_test(quoting_takes_exactly_utf8_and_can_be_undone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
