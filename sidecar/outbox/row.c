#include "sidecar/outbox/row.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/units.h"
#include "sidecar/message/id.h"
#include "sidecar/message/json_form.h"

enum {
    ID_LOW_BITS = 24
};

/* Publishing refuses these headers, so a replay cannot send a message that lacks a part. */
#define UNREAD_HEADERS BYTES("outrider-outbox-headers")
#define OVERSIZED_ROW BYTES("outrider-outbox-row")
#define OVERSIZED_PART BYTES("outrider-outbox-part")

struct loader {
    struct batch by_id;
    struct row *oversized;
    uint64_t started_us;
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

static uint64_t hash_content(const struct cell *cells)
{
    uint64_t hash = 0;

    for (size_t i = COLUMN_KEY; i <= COLUMN_TOPIC; i++)
        hash = XXH3_64bits_withSeed(cells[i].bytes.data, cells[i].bytes.size, hash);
    return hash;
}

/* False if the row has another topic by now, so that it belongs in another lane. */
static bool note_loading(struct row *row, const struct cell *cells, const struct loader *loader)
{
    if (row->part == 0) {
        row->loaded_us = loader->started_us;
        row->content_hash = hash_content(cells);
    }
    return bytes_equal(cells[COLUMN_TOPIC].bytes, row->topic);
}

static void convert(struct row *row, const struct cell *cells, const struct loader *loader)
{
    struct message message = {.topic = row->topic,
                              .key = cells[COLUMN_KEY].bytes,
                              .value = cells[COLUMN_PAYLOAD].bytes,
                              .headers = BYTES("")};
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct bytes column = cells[COLUMN_HEADERS].bytes;
    struct error err;

    if (column.size > 0 && json_form_read_headers(column, &headers, &err) < 0) {
        row->fault = text_format("outbox row %" PRId64 ": headers: %s", row->stub.id, err.message);
        headers.size = 0;
        headers_append(&headers, UNREAD_HEADERS, column);
    }
    message.headers = buffer_bytes(&headers);
    if (row->fault == NULL && publication_check(&message, loader->limits, &err) < 0)
        row->fault = text_format("outbox row %" PRId64 ": %s", row->stub.id, err.message);
    keep(row, message, loader->identity);
}

static void on_part(void *context, const struct cell *cells)
{
    const struct loader *loader = context;
    struct row *row = loader->oversized;

    if (!note_loading(row, cells, loader))
        return;
    row->parts = howmany((uint64_t)cells[COLUMN_NUMBER].number, ROW_PART_SIZE);
    CLEANUP(buffer_free) struct buffer headers = {0};
    CLEANUP(release_memory) char *id = text_format("%" PRId64, row->stub.id);
    CLEANUP(release_memory)
    char *part = text_format("%" PRIu64 "/%" PRIu64, row->part + 1, row->parts);
    struct message message = {.key = cells[COLUMN_KEY].bytes, .value = cells[COLUMN_PAYLOAD].bytes};

    if (row->part > 0 && message.key.size == 0)
        message.key = BYTES_NULL;
    headers_append(&headers, OVERSIZED_ROW, bytes_of(id));
    headers_append(&headers, OVERSIZED_PART, bytes_of(part));
    if (cells[COLUMN_HEADERS].bytes.size > 0)
        headers_append(&headers, UNREAD_HEADERS, cells[COLUMN_HEADERS].bytes);
    message.headers = buffer_bytes(&headers);
    keep(row, message, loader->identity);
    row->fault = text_format(
        "outbox row %s is too large: its %s are past `outbox.max_row_size`, and this is part %s",
        id, size_format(row->stub.size).text, part);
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

    wanted.stub.id = cells[COLUMN_NUMBER].number;
    struct row **found =
        bsearch(&key, loader->by_id.rows, loader->by_id.count, sizeof(struct row *), compare_ids);

    if (found != NULL && (*found)->memory == NULL && note_loading(*found, cells, loader))
        convert(*found, cells, loader);
}

void row_make_way(const struct row *row)
{
    if (row->stub.size > ROW_PART_SIZE)
        memory_trim();
}

int batch_load(struct batch *batch, struct outbox_table *table, const struct message_limits *limits,
               struct error *err)
{
    struct loader loader;
    CLEANUP(selection_free) struct selection selection = {0};

    loader.by_id.count = 0;
    loader.started_us = clock_steady_us();
    loader.identity = table->identity;
    loader.limits = limits;
    for (size_t i = 0; i < batch->count; i++) {
        struct row *row = batch->rows[i];

        row_make_way(row);
        if (row->is_oversized) {
            loader.oversized = row;
            if (outbox_table_load_part(table, &row->stub, row->part * ROW_PART_SIZE, ROW_PART_SIZE,
                                       on_part, &loader, err) < 0)
                return -1;
        } else {
            selection_add(&selection, &row->stub);
            loader.by_id.rows[loader.by_id.count++] = row;
        }
    }
    qsort(loader.by_id.rows, loader.by_id.count, sizeof(struct row *), compare_ids);
    return outbox_table_load(table, &selection, on_cells, &loader, err);
}

static void keep_content_hash(void *context, const struct cell *cells)
{
    *(uint64_t *)context = hash_content(cells);
}

static int check_unchanged(const struct row *row, struct outbox_table *table, struct error *err)
{
    CLEANUP(selection_free) struct selection selection = {0};
    uint64_t hash = ~row->content_hash;

    selection_add(&selection, &row->stub);
    int status = row->is_oversized
                     ? outbox_table_load_part(table, &row->stub, 0, ROW_PART_SIZE,
                                              keep_content_hash, &hash, err)
                     : outbox_table_load(table, &selection, keep_content_hash, &hash, err);

    if (status == 0 && hash != row->content_hash)
        return error_set(err, ERROR_CONFLICT,
                         "row %" PRId64 " was changed or removed while it was being sent, as by a "
                         "TRUNCATE, so the relay starts over",
                         row->stub.id);
    return status;
}

/* After a TRUNCATE the ids may belong to new rows, whose times can be any. If the row that was
 * loaded first is still there, there has been none, and reading it keeps one out until the commit.
 */
int batch_delete(const struct batch *batch, struct outbox_table *table, struct error *err)
{
    CLEANUP(selection_free) struct selection selection = {0};
    const struct row *first = NULL;

    for (size_t i = 0; i < batch->count; i++) {
        const struct row *row = batch->rows[i];

        if (row->is_superseded)
            continue;
        selection_add(&selection, &row->stub);
        if (first == NULL || row->loaded_us < first->loaded_us)
            first = row;
    }
    if (first == NULL)
        return 0;
    if (outbox_table_execute(table, "BEGIN", err) < 0 || check_unchanged(first, table, err) < 0 ||
        outbox_table_delete(table, &selection, err) < 0)
        return -1;
    return outbox_table_execute(table, "COMMIT", err);
}

void row_unload(struct row *row)
{
    free(row->memory);
    free(row->fault);
    row->memory = row->fault = NULL;
}
