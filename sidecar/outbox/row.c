#include "sidecar/outbox/row.h"

#include <inttypes.h>

#include "base/units.h"
#include "sidecar/message/id.h"
#include "sidecar/message/json_form.h"

enum {
    ID_LOW_BITS = 24
};

/* Publishing refuses these headers, so a replay cannot send a message that lacks a part. */
#define UNREAD_HEADERS BYTES("outrider-outbox-headers")
#define UNREAD_ROW BYTES("outrider-outbox-row")

struct loader {
    struct batch by_id;
    uint64_t identity;
    const struct message_limits *limits;
};

/* Consumers order the ids of one origin by their serials, so the row's id leads in both. A hash of
 * its time and content fills the rest, since a TRUNCATE or a second database uses ids again. */
static struct id id_of(uint64_t identity, const struct stub *stub, const struct message *message)
{
    const struct bytes parts[] = {message->key, message->value, message->headers};
    uint64_t number = (uint64_t)stub->id;
    uint64_t hash = (uint64_t)stub->created_us;

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        hash = XXH3_64bits_withSeed(parts[i].data, parts[i].size, hash);
    return (struct id){
        .origin = identity + (number >> ID_LOW_BITS),
        .serial = number << (64 - ID_LOW_BITS) | hash >> ID_LOW_BITS,
        .topic_tag = id_topic_tag(message->topic),
    };
}

static void keep(struct row *row, struct message message, uint64_t identity)
{
    message.topic = row->topic;
    message.timestamp_ms = row->stub.created_us / 1000;
    message.partition = PARTITION_ANY;
    struct id_text id = id_format(id_of(identity, &row->stub, &message));

    message.id = id_bytes(&id);
    row->memory = memory_allocate(message_copy_size(&message));
    row->send.message = message_copy(&message, row->memory);
}

static void convert(struct row *row, const struct cell *cells, const struct loader *loader)
{
    struct message message = {
        .topic = row->topic, .key = cells[1].bytes, .value = cells[2].bytes, .headers = BYTES("")};
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct error err;

    if (cells[3].bytes.size > 0 && json_form_read_headers(cells[3].bytes, &headers, &err) < 0) {
        row->fault = text_format("outbox row %" PRId64 ": headers: %s", row->stub.id, err.message);
        headers.size = 0;
        headers_append(&headers, UNREAD_HEADERS, cells[3].bytes);
    }
    message.headers = buffer_bytes(&headers);
    if (row->fault == NULL && publication_check(&message, loader->limits, &err) < 0)
        row->fault = text_format("outbox row %" PRId64 ": %s", row->stub.id, err.message);
    keep(row, message, loader->identity);
}

static void describe_oversized(struct row *row, uint64_t identity)
{
    CLEANUP(buffer_free) struct buffer headers = {0};
    CLEANUP(release_memory) char *id = text_format("%" PRId64, row->stub.id);

    headers_append(&headers, UNREAD_ROW, bytes_of(id));
    keep(row, (struct message){.value = BYTES(""), .headers = buffer_bytes(&headers)}, identity);
    row->fault =
        text_format("outbox row %s is too large: its %s are past `outbox.max_row_size`, so "
                    "it stays in the table until you delete or shorten it",
                    id, size_format(row->stub.size).text);
}

static int compare_ids(const void *left, const void *right)
{
    int64_t a = (*(struct row *const *)left)->stub.id;
    int64_t b = (*(struct row *const *)right)->stub.id;

    return (a > b) - (a < b);
}

static void on_cells(void *context, const struct cell *cells)
{
    struct loader *loader = context;
    struct row wanted;
    const struct row *key = &wanted;

    wanted.stub.id = cells[0].number;
    struct row **found =
        bsearch(&key, loader->by_id.rows, loader->by_id.count, sizeof(struct row *), compare_ids);

    if (found != NULL && (*found)->memory == NULL)
        convert(*found, cells, loader);
}

int batch_load(struct batch *batch, struct outbox_table *table, const struct message_limits *limits,
               struct error *err)
{
    struct loader loader;
    struct selection selection = {0};

    loader.by_id.count = 0;
    loader.identity = table->identity;
    loader.limits = limits;
    for (size_t i = 0; i < batch->count; i++) {
        struct row *row = batch->rows[i];

        if (row->is_oversized) {
            describe_oversized(row, table->identity);
            continue;
        }
        selection_add(&selection, &row->stub);
        loader.by_id.rows[loader.by_id.count++] = row;
    }
    qsort(loader.by_id.rows, loader.by_id.count, sizeof(struct row *), compare_ids);
    int status = outbox_table_load(table, &selection, on_cells, &loader, err);

    buffer_free(&selection.ids);
    return status;
}

int batch_delete(const struct batch *batch, struct outbox_table *table, struct error *err)
{
    struct selection selection = {0};

    for (size_t i = 0; i < batch->count; i++)
        if (!batch->rows[i]->is_superseded)
            selection_add(&selection, &batch->rows[i]->stub);
    int status = outbox_table_delete(table, &selection, err);

    buffer_free(&selection.ids);
    return status;
}

void row_unload(struct row *row)
{
    free(row->memory);
    free(row->fault);
    row->memory = row->fault = NULL;
}
