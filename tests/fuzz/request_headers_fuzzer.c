/* Input: lines of "Name: value", an empty line and a body. What is accepted must survive the
 * journal and a push, and must not depend on the letter case of the names. */
#include <ctype.h>

#include "sidecar/message/http_form.h"
#include "tests/fuzz/round_trip.h"

enum {
    HEADERS_MAX = 100
};

static struct bytes in_upper_case(struct bytes name)
{
    CLEANUP(buffer_free) struct buffer upper = {0};

    for (size_t i = 0; i < name.size; i++)
        buffer_append_byte(&upper, (char)toupper((unsigned char)name.data[i]));
    return keep(buffer_bytes(&upper));
}

static int publish(struct bytes request, struct bytes (*spell)(struct bytes name),
                   struct publication *out, struct error *err)
{
    struct http_header items[HEADERS_MAX];
    struct http_headers headers = {items};

    for (struct bytes line; headers.count < HEADERS_MAX && request.size > 0 &&
                            (line = bytes_split(&request, '\n')).size > 0;) {
        items[headers.count].name = spell(bytes_split(&line, ':'));
        items[headers.count++].value = line.size > 0 ? keep(bytes_trim(line)) : BYTES("");
    }
    return http_form_read(BYTES("orders"), headers, request.size > 0 ? request : BYTES(""),
                          &TIGHT_LIMITS, out, err);
}

void fuzz(struct bytes input)
{
    CLEANUP(publication_free) struct publication plain = {0};
    CLEANUP(publication_free) struct publication shouted = {0};
    struct error err;
    int status = publish(input, keep, &plain, &err);

    INVARIANT(publish(input, in_upper_case, &shouted, &err) == status);
    if (status < 0) {
        expect_refusal(&err);
        return;
    }
    const struct publication_entry *entry = &plain.entries[0];

    expect_same_content(&entry->message, &shouted.entries[0].message);
    INVARIANT(bytes_equal(plain.idempotency_key, shouted.idempotency_key));
    INVARIANT(entry->due.kind != DUE_AFTER || entry->due.ms > 0);
    expect_journal_round_trip(&entry->message);
    expect_push_round_trip(&entry->message);
}
