#include "store/summaries.h"

#include "store/changes.h"

struct bytes extent_pack(struct buffer *out, struct extent extent)
{
    out->size = 0;
    pack_number(out, extent.start.serial);
    pack_number(out, extent.end.serial - extent.start.serial);
    pack_number(out, extent.start.offset);
    pack_number(out, extent.end.offset - extent.start.offset);
    pack_signed(out, extent.appended_ms);
    return buffer_bytes(out);
}

struct extent extent_unpack(struct unpacker *in)
{
    struct extent extent;

    extent.start.serial = unpack_number(in);
    extent.end.serial = extent.start.serial + unpack_number(in);
    extent.start.offset = unpack_number(in);
    extent.end.offset = extent.start.offset + unpack_number(in);
    extent.appended_ms = unpack_signed(in);
    return extent;
}

bool chunk_unpack(struct bytes value, struct extent *extent, struct bytes *records)
{
    struct unpacker in = {value};

    *extent = extent_unpack(&in);
    *records = in.rest;
    /* Each record takes at least the byte for its size. */
    return !in.failed && extent->end.serial > extent->start.serial &&
           extent->end.serial - extent->start.serial <= records->size;
}

struct bytes table_summary_pack(struct buffer *out, struct table_summary summary)
{
    out->size = 0;
    pack_number(out, summary.generation);
    pack_number(out, summary.newer_size);
    pack_number(out, summary.older_size);
    pack_number(out, summary.age_ms);
    return buffer_bytes(out);
}

struct table_summary table_summary_unpack(struct bytes value)
{
    struct unpacker in = {value};
    struct table_summary summary;

    summary.generation = unpack_number(&in);
    summary.newer_size = unpack_number(&in);
    summary.older_size = unpack_number(&in);
    summary.age_ms = unpack_number(&in);
    return summary;
}

struct bytes schedule_summary_pack(struct buffer *out, struct schedule_summary summary)
{
    out->size = 0;
    pack_number(out, summary.count);
    pack_number(out, summary.size);
    pack_number(out, summary.next_number);
    pack_number(out, summary.first_due_ms);
    return buffer_bytes(out);
}

struct schedule_summary schedule_summary_unpack(struct bytes value)
{
    struct unpacker in = {value};
    struct schedule_summary summary;

    summary.count = unpack_number(&in);
    summary.size = unpack_number(&in);
    summary.next_number = unpack_number(&in);
    summary.first_due_ms = unpack_number(&in);
    return summary;
}

/* The entries of one owner lie together, so one summary is in the making at a time. */
struct rebuild {
    struct database *database;
    struct buffer changes;
    struct buffer key;   /* Of the summary; empty before the first. */
    struct buffer value; /* As it was, and in the end as it will be. */
    struct buffer scratch;
    struct extent queue;
    struct table_summary table;
    struct schedule_summary schedule;
};

static void end_summary(struct rebuild *rebuild)
{
    if (rebuild->key.size == 0)
        return;
    if (rebuild->key.data[1] == KEY_QUEUE)
        extent_pack(&rebuild->value, rebuild->queue);
    else if (rebuild->key.data[1] == KEY_TABLE)
        table_summary_pack(&rebuild->value, rebuild->table);
    else
        schedule_summary_pack(&rebuild->value, rebuild->schedule);
    changes_put(&rebuild->changes, buffer_bytes(&rebuild->key), buffer_bytes(&rebuild->value));
}

static void begin_summary(struct rebuild *rebuild, struct bytes key)
{
    struct error ignored;

    key_copy(&rebuild->key, key);
    rebuild->table = (struct table_summary){0};
    rebuild->schedule = (struct schedule_summary){0};
    /* A queue's old summary still tells what was released, and what is missing. */
    database_get(rebuild->database, key, &rebuild->value, &ignored);
    rebuild->queue = extent_unpack(&(struct unpacker){buffer_bytes(&rebuild->value)});
}

static void count_chunk(struct extent *queue, struct bytes value)
{
    struct extent chunk = extent_unpack(&(struct unpacker){value});

    if (queue->end.serial == 0)
        *queue = chunk;
    if (chunk.end.serial > queue->end.serial)
        queue->end = (struct position){chunk.end.serial, MAX(chunk.end.offset, queue->end.offset)};
}

static void count_table_entry(struct table_summary *table, uint64_t generation, size_t size)
{
    if (generation > table->generation)
        *table = (struct table_summary){.generation = generation, .older_size = table->newer_size};
    table->newer_size += size;
}

static void count_scheduled(struct schedule_summary *schedule, uint64_t due_ms, uint64_t number,
                            size_t size)
{
    if (schedule->count++ == 0)
        schedule->first_due_ms = due_ms;
    schedule->size += size;
    schedule->next_number = MAX(schedule->next_number, number + 1);
}

static bool count_entry(void *context, struct bytes key, struct bytes value)
{
    struct rebuild *rebuild = context;
    enum key_kind kind = (enum key_kind)key.data[0];
    struct unpacker in = {bytes_after(key, 1)};
    struct bytes summary_key = key_of_summary(&rebuild->scratch, kind, unpack_bytes(&in));
    uint64_t number = unpack_sorted(&in);

    if (!bytes_equal(summary_key, buffer_bytes(&rebuild->key))) {
        end_summary(rebuild);
        begin_summary(rebuild, summary_key);
    }
    if (kind == KEY_QUEUE)
        count_chunk(&rebuild->queue, value);
    else if (kind == KEY_TABLE)
        count_table_entry(&rebuild->table, number, entry_size(in.rest, value));
    else
        count_scheduled(&rebuild->schedule, number, unpack_sorted(&in), entry_size(key, value));
    return true;
}

int summaries_rebuild(struct database *database, struct error *err)
{
    struct rebuild rebuild = {.database = database};
    struct key_range entries = {.lower = bytes_at(&(char){KEY_SUMMARY + 1}, 1)};
    int status = database_scan(database, entries, count_entry, &rebuild, err);

    end_summary(&rebuild);
    if (status == 0)
        status = database_write(database, buffer_bytes(&rebuild.changes), true, err);
    buffer_free(&rebuild.changes);
    buffer_free(&rebuild.key);
    buffer_free(&rebuild.value);
    buffer_free(&rebuild.scratch);
    return status;
}
