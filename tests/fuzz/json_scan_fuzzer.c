/* Input: any text. The scanner must agree with jansson on whether it is JSON, and on what it says.
 */
#include "base/encoding.h"
#include "base/json.h"
#include "sidecar/message/json_scan.h"
#include "tests/fuzz/fuzz.h"

static json_t *jansson_load(struct bytes text, json_error_t *why)
{
    return json_loadb(text.data, text.size,
                      JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, why);
}

/* Valid JSON that jansson cannot hold, such as 1e400 or half a surrogate pair. */
static bool is_beyond_jansson(const json_error_t *why)
{
    enum json_error_code code = json_error_code(why);

    return code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
           code == json_error_stack_overflow || strstr(why->text, "invalid Unicode") == why->text;
}

static struct bytes unquoted(struct bytes span)
{
    CLEANUP(buffer_free) struct buffer scratch = {0};
    struct bytes text;

    INVARIANT(json_unquote(keep(span), &scratch, &text));
    return keep(text);
}

static json_t *scan_scalar(struct json_scanner *scanner)
{
    struct bytes span;
    struct error err;

    INVARIANT(json_scan_value(scanner, 0, &span, &err) == 0);
    if (span.data[0] != '"')
        return jansson_load(span, NULL);
    struct bytes text = unquoted(span);

    return json_stringn(text.data, text.size);
}

/* Builds the tree with the scanner's steps alone. */
static json_t *scan_tree(struct json_scanner *scanner, size_t depth, size_t *deepest)
{
    int first = json_scan_peek(scanner);
    size_t count = 0;
    struct bytes name;
    struct error err;

    if (first != '[' && first != '{')
        return scan_scalar(scanner);
    json_t *tree = first == '[' ? json_array() : json_object();

    *deepest = MAX(*deepest, depth + 1);
    while (first == '[' && json_scan_element(scanner, &count, &err) > 0)
        json_array_append_new(tree, scan_tree(scanner, depth + 1, deepest));
    while (first == '{' && json_scan_member(scanner, &count, &name, &err) > 0) {
        name = unquoted(name);
        json_object_setn_new(tree, name.data, name.size, scan_tree(scanner, depth + 1, deepest));
    }
    return tree;
}

static void expect_same_tree(struct bytes text, const json_t *wanted)
{
    size_t depth = 0;
    CLEANUP(release_json) json_t *tree = scan_tree(&(struct json_scanner){text}, 0, &depth);
    struct bytes span;
    struct error err;

    INVARIANT(json_equal(tree, wanted));
    INVARIANT(json_scan_value(&(struct json_scanner){text}, depth, &span, &err) == 0);
    INVARIANT(bytes_equal(span, bytes_trim(text)));
    if (depth == 0)
        return;
    INVARIANT(json_scan_value(&(struct json_scanner){text}, depth - 1, &span, &err) < 0);
    INVARIANT(err.kind == ERROR_TOO_LARGE);
}

static void expect_same_verdict(struct bytes text)
{
    bool valid = json_text_is_valid(text, JSON_DEPTH_MAX);
    json_error_t why;
    CLEANUP(release_json) json_t *wanted = jansson_load(text, &why);

    /* jansson overlooks a zero byte after a number or a word. */
    if (bytes_contain(text, BYTES("\0"))) {
        INVARIANT(!valid);
    } else if (wanted != NULL) {
        INVARIANT(valid);
        expect_same_tree(text, wanted);
    } else {
        INVARIANT(!valid || is_beyond_jansson(&why));
    }
}

static void expect_quoting_round_trip(struct bytes text)
{
    CLEANUP(buffer_free) struct buffer quoted = {0};

    if (!json_quote(&quoted, text)) {
        INVARIANT(!utf8_is_valid(text) && quoted.size == 0);
        return;
    }
    CLEANUP(release_json) json_t *string = jansson_load(buffer_bytes(&quoted), NULL);

    INVARIANT(bytes_equal(json_bytes(string), text));
    INVARIANT(bytes_equal(unquoted(buffer_bytes(&quoted)), text));
}

void fuzz(struct bytes input)
{
    struct bytes span;
    struct error err;

    if (json_scan_value(&(struct json_scanner){input}, TIGHT_LIMITS.json_depth, &span, &err) < 0)
        expect_refusal(&err);
    expect_same_verdict(input);
    expect_quoting_round_trip(input);
}
