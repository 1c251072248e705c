#include "sidecar/deadletter/loader.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/timer.h"

enum {
    BATCH_SIZE_MAX = 4 * MIB,
    SKIPPED_RECORDS_MAX = 32, /* Past this many unwanted records, a new fetch is cheaper. */
};

/* One record of a letter. */
struct piece {
    struct letter_part_place where;
    const struct letter_id *id;
    bool arrived;
    struct buffer bytes; /* A head's packed record, or a part's value. */
};

struct load {
    struct list link;
    const struct letter_entry *entry;
    struct piece *pieces; /* The head, then the parts in order. */
    size_t piece_count;
    letter_loaded_fn *done;
    void *context;
};

/* Works in batches: takes the loads that wait, fetches their pieces in the topic's order, and
 * answers them all. */
struct letter_loader {
    struct kafka_reader *reader;
    struct timer *starter;
    struct list waiting;
    struct list batch;
    struct piece **pieces; /* Of the batch, sorted. */
    size_t piece_count;
    size_t piece_capacity;
    size_t next;      /* The first piece that has not gone by. */
    size_t fetch_end; /* The first that the fetch under way does not cover. */
};

static struct letter *assemble(struct load *load, struct error *err)
{
    CLEANUP(buffer_free) struct buffer content = {0};
    struct message head;

    if (load->piece_count != 1 + load->entry->summary.parts) {
        error_set(err, ERROR_REFUSED, "some of its parts are missing");
        return NULL;
    }
    for (size_t i = 0; i < load->piece_count; i++) {
        if (!load->pieces[i].arrived) {
            error_set(err, ERROR_CONFLICT, "it was replaced or removed just now; try again");
            return NULL;
        }
        if (i > 0) {
            buffer_append(&content, buffer_bytes(&load->pieces[i].bytes));
            buffer_free(&load->pieces[i].bytes);
        }
    }
    message_unpack(&(struct unpacker){buffer_bytes(&load->pieces[0].bytes)}, &head);
    return letter_decode(&head, buffer_bytes(&content), err);
}

static void end_load(struct load *load, const struct error *fetch_error)
{
    struct letter *letter = NULL;
    struct error err;

    if (fetch_error != NULL)
        err = *fetch_error;
    else
        letter = assemble(load, &err);
    if (letter == NULL)
        error_wrap(&err, "cannot read dead letter %s", load->entry->summary.id.text);
    for (size_t i = 0; i < load->piece_count; i++)
        buffer_free(&load->pieces[i].bytes);
    load->done(load->context, letter, letter == NULL ? &err : NULL);
    free(load->pieces);
    free(load);
}

static void end_batch(struct letter_loader *loader, const struct error *err)
{
    LIST_EACH (link, &loader->batch) {
        list_remove(link);
        end_load(CONTAINER_OF(link, struct load, link), err);
    }
    loader->piece_count = loader->next = 0;
    timer_soon(loader->starter);
}

static void fill_piece(struct piece *piece, const struct message *record)
{
    struct letter_key key = letter_key_format(piece->id, piece->where.part);

    piece->arrived = bytes_equal(record->key, bytes_of(key.text));
    if (piece->where.part.count == 0)
        message_pack(&piece->bytes, record);
    else
        buffer_append(&piece->bytes, record->value);
}

static void on_record(void *context, const struct message *record, int64_t offset)
{
    struct letter_loader *loader = context;

    for (; loader->next < loader->fetch_end; loader->next++) {
        struct piece *piece = loader->pieces[loader->next];

        if (piece->where.place.offset > offset)
            return;
        if (piece->where.place.offset == offset)
            fill_piece(piece, record);
    }
}

static void fetch_next(struct letter_loader *loader);

static void on_fetched(void *context, const struct error *err)
{
    struct letter_loader *loader = context;

    loader->next = loader->fetch_end;
    if (err != NULL || loader->next == loader->piece_count)
        end_batch(loader, err);
    else
        fetch_next(loader);
}

static void fetch_next(struct letter_loader *loader)
{
    struct letter_place first = loader->pieces[loader->next]->where.place;
    int64_t last = first.offset;
    size_t end = loader->next;

    for (; end < loader->piece_count; end++) {
        struct letter_place place = loader->pieces[end]->where.place;

        if (place.partition != first.partition || place.offset - last > SKIPPED_RECORDS_MAX)
            break;
        last = place.offset;
    }
    loader->fetch_end = end;
    kafka_reader_fetch(loader->reader, first.partition, first.offset, last, on_record, on_fetched,
                       loader);
}

static int by_place(const void *a, const void *b)
{
    const struct letter_place *left = &(*(const struct piece *const *)a)->where.place;
    const struct letter_place *right = &(*(const struct piece *const *)b)->where.place;

    if (left->partition != right->partition)
        return left->partition < right->partition ? -1 : 1;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

static void add_piece(struct letter_loader *loader, struct load *load,
                      struct letter_part_place where)
{
    struct piece *piece = &load->pieces[load->piece_count++];

    *piece = (struct piece){.where = where, .id = &load->entry->summary.id};
    loader->pieces = memory_grow(loader->pieces, &loader->piece_capacity, loader->piece_count + 1,
                                 sizeof(*loader->pieces));
    loader->pieces[loader->piece_count++] = piece;
}

static void add_to_batch(struct letter_loader *loader, struct load *load)
{
    const struct letter_entry *entry = load->entry;

    list_remove(&load->link);
    list_append(&loader->batch, &load->link);
    load->pieces = memory_zeroed(1 + entry->part_count, sizeof(*load->pieces));
    add_piece(loader, load, (struct letter_part_place){.place = entry->place});
    for (size_t i = 0; i < entry->part_count; i++)
        if (entry->parts[i].part.count == entry->summary.parts)
            add_piece(loader, load, entry->parts[i]);
}

static void start_batch(void *context)
{
    struct letter_loader *loader = context;
    uint64_t size = 0;

    if (loader->piece_count > 0 || list_is_empty(&loader->waiting))
        return;
    while (size < BATCH_SIZE_MAX && !list_is_empty(&loader->waiting)) {
        struct load *load = LIST_FIRST(&loader->waiting, struct load, link);

        size += load->entry->summary.size + KIB; /* With about its head. */
        add_to_batch(loader, load);
    }
    qsort(loader->pieces, loader->piece_count, sizeof(*loader->pieces), by_place);
    fetch_next(loader);
}

struct letter_loader *letter_loader_new(uv_loop_t *loop, struct kafka_reader *reader)
{
    struct letter_loader *loader = NEW(struct letter_loader);

    loader->reader = reader;
    loader->starter = timer_new(loop, start_batch, loader);
    list_init(&loader->waiting);
    list_init(&loader->batch);
    return loader;
}

void letter_loader_load(struct letter_loader *loader, const struct letter_entry *entry,
                        letter_loaded_fn *done, void *context)
{
    struct load *load = NEW(struct load);

    *load = (struct load){.entry = entry, .done = done, .context = context};
    list_append(&loader->waiting, &load->link);
    timer_soon(loader->starter);
}
