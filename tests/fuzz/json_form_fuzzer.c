/* Input: the body of a batch. What is accepted must be what jansson reads there, lie within the
 * limits, and survive the journal and a pull. */
#include "base/json.h"
#include "sidecar/message/json_form.h"
#include "tests/fuzz/round_trip.h"

enum {
    JANSSON_FLAGS = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL
};

static void expect_text(const json_t *form, const char *name, struct bytes read)
{
    const json_t *text = json_object_get(form, name);

    INVARIANT(!json_is_string(text) || bytes_equal(json_bytes(text), read));
}

static void expect_as_written(const json_t *form, const struct message *message)
{
    const json_t *value = json_object_get(form, "value");
    const json_t *partition = json_object_get(form, "partition");

    expect_text(form, "topic", message->topic);
    expect_text(form, "key", message->key);
    expect_text(form, "text", message->value);
    INVARIANT(json_is_true(json_object_get(form, "tombstone")) == bytes_is_null(message->value));
    INVARIANT(message->partition ==
              (json_is_number(partition) ? json_number_value(partition) : PARTITION_ANY));
    if (value == NULL)
        return;
    CLEANUP(release_json)
    json_t *read = json_loadb(message->value.data, message->value.size, JANSSON_FLAGS, NULL);

    INVARIANT(json_equal(read, value));
}

/* Says nothing about NDJSON of several lines, or about JSON that jansson cannot hold. */
static void expect_jansson_agrees(struct bytes body, const struct publication *publication)
{
    CLEANUP(release_json) json_t *root = json_loadb(body.data, body.size, JANSSON_FLAGS, NULL);
    const json_t *forms = json_object_get(root, "messages");

    if (root == NULL)
        return;
    INVARIANT(publication->count == (forms != NULL ? json_array_size(forms) : 1));
    for (size_t i = 0; i < publication->count; i++)
        expect_as_written(forms != NULL ? json_array_get(forms, i) : root,
                          &publication->entries[i].message);
}

static void expect_all_is_json(struct bytes body)
{
    struct json_scanner scanner = {body};
    struct bytes span;
    struct error err;

    while (json_scan_peek(&scanner) >= 0)
        INVARIANT(json_scan_value(&scanner, JSON_DEPTH_MAX, &span, &err) == 0);
}

void fuzz(struct bytes input)
{
    CLEANUP(publication_free) struct publication publication = {0};
    struct error err;

    if (json_form_read_batch(input, &TIGHT_LIMITS, &publication, &err) < 0) {
        expect_refusal(&err);
        return;
    }
    expect_all_is_json(bytes_skip_bom(input));
    expect_jansson_agrees(bytes_skip_bom(input), &publication);
    INVARIANT(publication.count <= TIGHT_LIMITS.batch_messages);
    for (size_t i = 0; i < publication.count; i++) {
        const struct message *message = &publication.entries[i].message;

        INVARIANT(message->value.size <= TIGHT_LIMITS.message_size);
        expect_journal_round_trip(message);
        expect_json_round_trip(message);
    }
}
