/* The life of a queue, and its writing half. */
#include "base/clock.h"
#include "base/units.h"
#include "store/changes.h"
#include "store/queue_state.h"

enum {
    FIRST_SERIAL = 1,
    LENGTH_SIZE_MAX = 5, /* Of the number before a record. */
    SHARE_EIGHTHS = 7,   /* Of the room that the others leave, a queue may take this much. */
};

void chunks_free(struct list *chunks)
{
    LIST_EACH (link, chunks)
        free(loaded_chunk_of(link));
    list_init(chunks);
}

/* It moves as it grows. */
static struct loaded_chunk *filling_chunk(const struct queue *queue)
{
    return (struct loaded_chunk *)(void *)queue->filling.data;
}

static void charge(struct queue *queue, size_t size)
{
    queue->tail.offset += size;
    queue->all->store->used += size;
    queue->all->store->unwritten += size;
}

static void begin_chunk(struct queue *queue, size_t record_size)
{
    /* Under steady load the last chunk's size is a good guess, and saves growing. */
    size_t capacity = MAX(sizeof(struct loaded_chunk) + LENGTH_SIZE_MAX + record_size,
                          queue->last_chunk_size + queue->last_chunk_size / 8);

    queue->filling =
        (struct buffer){memory_allocate(capacity), sizeof(struct loaded_chunk), capacity};
    filling_chunk(queue)->extent =
        (struct extent){.start = queue->tail, .appended_ms = clock_wall_ms()};
    charge(queue, queue->name.size + 2 * ENTRY_OVERHEAD);
}

static void end_chunk(struct queue *queue, struct buffer *changes)
{
    struct store *store = queue->all->store;
    struct loaded_chunk *chunk = filling_chunk(queue);

    chunk->extent.end = queue->tail;
    chunk->memory_size = queue->filling.capacity;
    chunk->chunk =
        (struct chunk){.first_serial = chunk->extent.start.serial,
                       .count = queue->tail.serial - chunk->extent.start.serial,
                       .records = bytes_after(buffer_bytes(&queue->filling), sizeof(*chunk))};
    extent_pack(&store->value, chunk->extent);
    changes_put_borrowed(changes,
                         key_numbered(&store->key, KEY_QUEUE, queue->name, queue->tail.serial - 1),
                         buffer_bytes(&store->value), chunk->chunk.records);
    list_append(&queue->unsynced, &chunk->link);
    queue->last_chunk_size = MIN(queue->filling.size, CHUNK_SIZE_MAX);
    queue->filling = (struct buffer){0};
}

void queue_append(struct store_batch *batch, struct queue *queue, struct bytes record)
{
    struct buffer *filling = &queue->filling;

    if (filling->size > 0 && filling->size + LENGTH_SIZE_MAX + record.size > CHUNK_SIZE_MAX)
        end_chunk(queue, &batch->changes);
    if (filling->size == 0)
        begin_chunk(queue, record.size);
    size_t size_before = filling->size;

    pack_bytes(filling, record);
    charge(queue, filling->size - size_before);
    queue->tail.serial++;
    batch->store->counters.records++;
    member_join(&queue->member, batch);
}

/* An empty queue leaves nothing behind but a floor under all future serials. */
static void put_no_summary(struct queue *queue, struct buffer *changes)
{
    struct queues *all = queue->all;
    struct store *store = all->store;

    changes_delete(changes, key_of_summary(&store->key, KEY_QUEUE, queue->name));
    if (queue->tail.serial <= all->serial_floor)
        return;
    all->serial_floor = queue->tail.serial;
    store->value.size = 0;
    pack_number(&store->value, all->serial_floor);
    changes_put(changes, key_of_summary(&store->key, KEY_SERIAL_FLOOR, BYTES("")),
                buffer_bytes(&store->value));
}

static void seal(struct member *member, struct buffer *changes)
{
    struct queue *queue = CONTAINER_OF(member, struct queue, member);
    struct store *store = queue->all->store;

    if (queue->filling.size > 0)
        end_chunk(queue, changes);
    queue->sealed = queue->tail;
    queue->sealed_head = queue->head;
    if (queue->head.serial == queue->tail.serial) {
        put_no_summary(queue, changes);
        return;
    }
    int64_t oldest_ms = queue->head.serial < queue->synced.serial
                            ? queue->oldest_ms
                            : loaded_chunk_of(queue->unsynced.next)->extent.appended_ms;

    extent_pack(&store->value, (struct extent){queue->head, queue->tail, oldest_ms});
    changes_put(changes, key_of_summary(&store->key, KEY_QUEUE, queue->name),
                buffer_bytes(&store->value));
}

static void queue_free(struct queue *queue)
{
    HASH_DEL(queue->all->by_name, queue);
    list_remove(&queue->in_holders);
    list_remove(&queue->in_notices);
    chunks_free(&queue->unsynced);
    chunks_free(&queue->ready);
    buffer_free(&queue->filling);
    buffer_free(&queue->taken);
    free(queue);
}

static void on_written(struct member *member)
{
    struct queue *queue = CONTAINER_OF(member, struct queue, member);
    struct store *store = queue->all->store;

    store->unwritten -= queue->sealed.offset - queue->synced.offset;
    LIST_EACH (link, &queue->unsynced) {
        struct loaded_chunk *chunk = loaded_chunk_of(link);

        if (chunk->extent.end.serial > queue->sealed.serial)
            break;
        if (queue->head.serial == queue->synced.serial)
            queue->oldest_ms = chunk->extent.appended_ms;
        queue->synced = chunk->extent.end;
        list_remove(link);
        queue_hand_over(queue, chunk);
    }
    if (queue->sealed_head.offset > queue->swept_offset)
        sweeper_note(store->sweeper, KEY_QUEUE, queue->name, queue->sealed_head.serial,
                     queue->sealed_head.offset - queue->swept_offset);
    queue->swept_offset = queue->sealed_head.offset;
    if (queue->closed && member_is_written(member))
        queue_free(queue);
}

static struct queue *find(struct queues *all, struct bytes name)
{
    struct queue *queue = NULL;

    HASH_FIND(hh, all->by_name, name.data, name.size, queue);
    return queue;
}

static struct queue *queue_new(struct queues *all, struct bytes name, struct extent extent)
{
    struct queue *queue = memory_zeroed(1, sizeof(*queue) + name.size);

    queue->all = all;
    queue->name = bytes_at(memcpy(queue + 1, name.data, name.size), name.size);
    queue->head = queue->cursor = extent.start;
    queue->synced = queue->tail = extent.end;
    queue->swept_offset = extent.start.offset;
    queue->oldest_ms = extent.appended_ms;
    member_init(&queue->member, seal, on_written);
    list_init(&queue->unsynced);
    list_init(&queue->ready);
    list_init(&queue->in_holders);
    list_init(&queue->in_notices);
    HASH_ADD_KEYPTR(hh, all->by_name, queue->name.data, name.size, queue);
    all->store->used += extent.end.offset - extent.start.offset;
    return queue;
}

struct queue *queue_open(struct store *store, struct bytes name)
{
    struct queue *queue = find(store->queues, name);
    struct position start = {.serial = store->queues->serial_floor};

    if (queue == NULL)
        return queue_new(store->queues, name, (struct extent){start, start});
    queue->closed = false;
    return queue;
}

bool queue_close(struct queue *queue)
{
    if (queue->head.serial < queue->tail.serial || queue->reads > 0)
        return false;
    queue->closed = true;
    queue->readable = NULL;
    if (member_is_written(&queue->member))
        queue_free(queue);
    return true;
}

void queue_each(struct store *store, void (*visit)(void *context, struct bytes name), void *context)
{
    for (struct queue *queue = store->queues->by_name; queue != NULL; queue = queue->hh.next)
        if (queue->head.serial < queue->tail.serial)
            visit(context, queue->name);
}

int queue_admit(struct queue *queue, size_t size, struct error *err)
{
    struct store *store = queue->all->store;
    uint64_t held = queue->tail.offset - queue->head.offset;

    if (store_admit(store, size, err) < 0)
        return -1;
    if (held == 0 || held + size <= (held + store_room(store)) / 8 * SHARE_EIGHTHS)
        return 0;
    return error_set(
        err, ERROR_UNAVAILABLE,
        "the journal is full for %.*s, whose backlog of %s must leave room for others; "
        "try again once Kafka has taken some, or raise journal.max_size",
        BYTES_PRINTF(queue->name), size_format(held).text);
}

uint64_t queue_next_serial(const struct queue *queue)
{
    return queue->tail.serial;
}

struct queue_depth queue_depth(const struct queue *queue)
{
    uint64_t records = queue->synced.serial - queue->head.serial;

    return (struct queue_depth){.records = records,
                                .size = queue->synced.offset - queue->head.offset,
                                .oldest_ms = records > 0 ? queue->oldest_ms : 0,
                                .unsynced = queue->tail.serial - queue->synced.serial};
}

struct queues *queues_new(struct store *store)
{
    struct queues *all = NEW(struct queues);

    *all = (struct queues){.store = store, .serial_floor = FIRST_SERIAL};
    queues_start_reading(all);
    return all;
}

void queues_restore(struct queues *queues, enum key_kind kind, struct bytes name,
                    struct bytes summary)
{
    struct unpacker in = {summary};

    if (kind == KEY_SERIAL_FLOOR)
        queues->serial_floor = unpack_number(&in);
    else
        queue_new(queues, name, extent_unpack(&in));
}

void queues_free(struct queues *queues)
{
    while (queues->by_name != NULL)
        queue_free(queues->by_name); /* NOLINT(clang-analyzer-unix.Malloc): it unlinks the queue. */
    timer_free(queues->notify);
    timer_free(queues->retry);
    free(queues);
}
