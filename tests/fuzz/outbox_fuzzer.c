/* Input: the `headers` column of an outbox row, which must give the headers that it would give in a
 * batch. It is also read as what follows "mysql://". Nothing is connected to. */
#include "sidecar/message/json_form.h"
#include "sidecar/outbox/mysql_url.h"
#include "tests/fuzz/round_trip.h"

static void read_as_headers(struct bytes column)
{
    CLEANUP(buffer_free) struct buffer headers = {0};
    CLEANUP(buffer_free) struct buffer batch = {0};
    CLEANUP(publication_free) struct publication publication = {0};
    struct message message = {.topic = BYTES("orders"), .value = BYTES("1")};
    struct error err;

    if (json_form_read_headers(column, &headers, &err) < 0) {
        expect_refusal(&err);
        return;
    }
    message.headers = buffer_bytes(&headers);
    expect_journal_round_trip(&message);
    expect_json_round_trip(&message);
    column = bytes_trim(bytes_skip_bom(column));
    if (column.size == 0 || publication_check(&message, &WIDE_LIMITS, &err) < 0)
        return;
    buffer_append(&batch, BYTES("{\"topic\":\"orders\",\"value\":1,\"headers\":"));
    buffer_append(&batch, column);
    buffer_append_byte(&batch, '}');
    INVARIANT(json_text_is_valid(column, JSON_DEPTH_MAX));
    INVARIANT(json_form_read_batch(buffer_bytes(&batch), &WIDE_LIMITS, &publication, &err) == 0);
    expect_same_content(&publication.entries[0].message, &message);
}

static void read_as_url(struct bytes text)
{
    CLEANUP(mysql_url_free) struct mysql_url url = {0};
    struct error err;

    if (mysql_url_parse(text, &url, &err) < 0) {
        expect_refusal(&err);
        INVARIANT(strstr(err.message, "hunter2") == NULL); /* The seed's password. */
        return;
    }
    INVARIANT(url.database != NULL && url.port <= UINT16_MAX);
}

void fuzz(struct bytes input)
{
    read_as_headers(input);
    read_as_url(input);
}
