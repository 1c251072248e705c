/* The reading half of a queue. Chunks become ready straight from the write or by a read from disk,
 * are taken, and are released in the same order. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/changes.h"
#include "store/queue_state.h"

/* Of the ready chunks of all queues together. */
#define READY_SIZE_MAX (3 * MIB)
/* A read from disk ends with the chunk that passes this. */
#define LOAD_SIZE (512 * KIB)
#define RETRY_DELAY_MS SECOND_MS

struct chunk_read {
    struct read read;
    struct queue *queue;
    struct position from;
    struct position until;
    struct list chunks;
    size_t size;
    chunk_fn *peeked;
    void *context;
};

static void notify_from(struct list *queues)
{
    struct list due;

    list_init(&due);
    list_append_all(&due, queues);
    while (!list_is_empty(&due)) {
        struct queue *queue = LIST_FIRST(&due, struct queue, in_notices);

        list_remove(&queue->in_notices);
        if (queue->readable != NULL)
            queue->readable(queue->readable_context);
    }
}

static void on_notify(void *context)
{
    notify_from(&((struct queues *)context)->notices);
}

static void on_retry(void *context)
{
    notify_from(&((struct queues *)context)->retries);
}

static void notify_soon(struct queue *queue)
{
    if (!list_is_empty(&queue->in_notices))
        return;
    list_append(&queue->all->notices, &queue->in_notices);
    timer_soon(queue->all->notify);
}

void queues_start_reading(struct queues *all)
{
    list_init(&all->holders);
    list_init(&all->notices);
    list_init(&all->retries);
    all->notify = timer_new(all->store->loop, on_notify, all);
    all->retry = timer_new(all->store->loop, on_retry, all);
}

void queue_watch(struct queue *queue, done_fn *readable, void *context)
{
    queue->readable = readable;
    queue->readable_context = context;
    if (queue->head.serial < queue->synced.serial)
        notify_soon(queue);
}

static struct loaded_chunk *pop_ready(struct queue *queue)
{
    struct loaded_chunk *chunk = loaded_chunk_of(queue->ready.next);

    list_remove(&chunk->link);
    queue->all->ready_size -= chunk->memory_size;
    list_remove(&queue->in_holders);
    if (!list_is_empty(&queue->ready))
        list_append(&queue->all->holders, &queue->in_holders);
    return chunk;
}

/* Its chunks will be read from disk when its reader wants them. */
static void evict(struct queue *queue)
{
    queue->cursor = loaded_chunk_of(queue->ready.next)->extent.start;
    while (!list_is_empty(&queue->ready))
        free(pop_ready(queue));
}

/* Evicts queues that have waited longer, so that a stuck one cannot keep the memory. */
static bool make_room(struct queue *queue, size_t size)
{
    struct queues *all = queue->all;

    while (all->ready_size + size > READY_SIZE_MAX && !list_is_empty(&all->holders)) {
        struct queue *holder = LIST_FIRST(&all->holders, struct queue, in_holders);

        if (holder == queue)
            return false;
        evict(holder);
    }
    return true;
}

/* Frees the chunk if there is no room for it. */
static bool make_ready(struct queue *queue, struct loaded_chunk *chunk)
{
    if (!make_room(queue, chunk->memory_size)) {
        free(chunk);
        return false;
    }
    if (list_is_empty(&queue->ready))
        list_append(&queue->all->holders, &queue->in_holders);
    list_append(&queue->ready, &chunk->link);
    queue->all->ready_size += chunk->memory_size;
    queue->cursor = chunk->extent.end;
    return true;
}

void queue_hand_over(struct queue *queue, struct loaded_chunk *chunk)
{
    if (queue->cursor.serial == chunk->extent.start.serial)
        make_ready(queue, chunk);
    else
        free(chunk);
    notify_soon(queue);
}

static const struct extent *oldest_taken(const struct queue *queue)
{
    if (queue->taken_from == queue->taken.size)
        return NULL;
    return (const struct extent *)(const void *)(queue->taken.data + queue->taken_from);
}

static void forget_oldest_taken(struct queue *queue)
{
    struct buffer *taken = &queue->taken;

    queue->taken_from += sizeof(struct extent);
    if (2 * queue->taken_from < taken->size)
        return;
    taken->size -= queue->taken_from;
    memmove(taken->data, taken->data + queue->taken_from, taken->size);
    queue->taken_from = 0;
    if (taken->size == 0 && taken->capacity > KIB)
        buffer_free(taken);
}

/* Moves the head up to the oldest record that is left. True if it moved. */
static bool advance_head(struct queue *queue)
{
    const struct extent *oldest = oldest_taken(queue);

    if (oldest == NULL && !list_is_empty(&queue->ready))
        oldest = &loaded_chunk_of(queue->ready.next)->extent;
    if (oldest != NULL)
        queue->oldest_ms = oldest->appended_ms;

    struct position head = oldest != NULL ? oldest->start : queue->cursor;
    bool moved = head.serial > queue->head.serial;

    /* After damage, a chunk's offset may not fit its queue's summary. */
    head.offset = MAX(queue->head.offset, MIN(head.offset, queue->synced.offset));
    queue->all->store->used -= head.offset - queue->head.offset;
    queue->head = head;
    return moved;
}

void queue_release(struct store_batch *batch, struct queue *queue, const struct chunk *chunk)
{
    const struct extent *oldest = oldest_taken(queue);

    INVARIANT(oldest != NULL && oldest->start.serial == chunk->first_serial);
    changes_delete(&batch->changes, key_numbered(&batch->store->key, KEY_QUEUE, queue->name,
                                                 oldest->end.serial - 1));
    forget_oldest_taken(queue);
    advance_head(queue);
    member_join(&queue->member, batch);
}

bool queue_rewind(struct queue *queue)
{
    if (queue->loading)
        return false;
    if (!list_is_empty(&queue->ready))
        evict(queue);
    if (oldest_taken(queue) != NULL)
        queue->cursor = oldest_taken(queue)->start;
    buffer_free(&queue->taken);
    queue->taken_from = 0;
    return true;
}

/* On a worker. */
static bool load_chunk(void *context, struct bytes key, struct bytes value)
{
    struct chunk_read *request = context;
    struct extent extent;
    struct bytes records;

    (void)key;
    if (!chunk_unpack(value, &extent, &records))
        return true; /* It shows as a gap. */
    struct loaded_chunk *chunk = memory_allocate(sizeof(*chunk) + records.size);

    *chunk = (struct loaded_chunk){
        .chunk = {.first_serial = extent.start.serial,
                  .count = extent.end.serial - extent.start.serial,
                  .records = bytes_at(memcpy(chunk + 1, records.data, records.size), records.size)},
        .extent = extent,
        .memory_size = sizeof(*chunk) + records.size};
    list_append(&request->chunks, &chunk->link);
    request->size += chunk->memory_size;
    return request->peeked == NULL && request->size < LOAD_SIZE;
}

/* On a worker. A queue's name never changes, and the queue outlasts the read. */
static int load_chunks(struct read *read, struct database *database, struct error *err)
{
    struct chunk_read *request = CONTAINER_OF(read, struct chunk_read, read);
    struct bytes name = request->queue->name;
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};
    struct key_range range = {key_numbered(&lower, KEY_QUEUE, name, request->from.serial),
                              key_numbered(&upper, KEY_QUEUE, name, request->until.serial)};

    return database_scan(database, range, load_chunk, request, err);
}

static struct chunk_read *start_read(struct queue *queue, struct position from,
                                     void (*done)(struct read *, const struct error *))
{
    struct chunk_read *request = NEW(struct chunk_read);

    request->read =
        (struct read){.work = load_chunks,
                      .done = done,
                      .size = MIN(LOAD_SIZE, queue->synced.offset - queue->head.offset)};
    request->queue = queue;
    request->from = from;
    request->until = queue->synced;
    list_init(&request->chunks);
    queue->reads++;
    reads_add(queue->all->store, &request->read);
    return request;
}

static void end_read(struct chunk_read *request)
{
    request->queue->reads--;
    chunks_free(&request->chunks);
    free(request);
}

/* Moves the cursor over records that the disk should have and does not. */
static void skip_to(struct queue *queue, struct position next)
{
    struct store *store = queue->all->store;
    uint64_t lost = next.serial - queue->cursor.serial;
    struct error cause;

    error_set(&cause, ERROR_IO, "%" PRIu64 " records of %.*s are lost", lost,
              BYTES_PRINTF(queue->name));
    log_error("the journal is damaged: %s", cause.message);
    store->counters.lost_records += lost;
    queue->cursor = next;
    if (!store_has_reported_damage(store))
        commits_break(store, REMEDY_KEEP_COPY, &cause);
}

/* Only the first chunk may follow a gap, so that an eviction never moves the cursor back over one.
 */
static void accept_chunks(struct queue *queue, struct chunk_read *request)
{
    struct position next = list_is_empty(&request->chunks)
                               ? request->until
                               : loaded_chunk_of(request->chunks.next)->extent.start;

    if (next.serial > queue->cursor.serial)
        skip_to(queue, next);
    LIST_EACH (link, &request->chunks) {
        if (loaded_chunk_of(link)->extent.start.serial > queue->cursor.serial)
            break;
        list_remove(link);
        if (!make_ready(queue, loaded_chunk_of(link)))
            break;
    }
    if (advance_head(queue)) {
        struct store_batch *batch = store_begin(queue->all->store);

        member_join(&queue->member, batch);
        store_commit_lazily(batch);
    }
}

static void on_loaded(struct read *read, const struct error *err)
{
    struct chunk_read *request = CONTAINER_OF(read, struct chunk_read, read);
    struct queue *queue = request->queue;

    if (err == NULL)
        accept_chunks(queue, request);
    queue->loading = false;
    end_read(request);
    list_remove(&queue->in_notices);
    if (err != NULL) {
        list_append(&queue->all->retries, &queue->in_notices);
        timer_start_by(queue->all->retry, RETRY_DELAY_MS);
    } else if (queue->readable != NULL) {
        queue->readable(queue->readable_context); /* Before another read can evict the chunks. */
    }
}

struct chunk *queue_take(struct queue *queue)
{
    if (!list_is_empty(&queue->ready)) {
        struct loaded_chunk *chunk = pop_ready(queue);

        buffer_append(&queue->taken, bytes_at(&chunk->extent, sizeof(chunk->extent)));
        return &chunk->chunk;
    }
    if (queue->cursor.serial < queue->synced.serial && !queue->loading &&
        !queue->all->store->commits.closing) {
        queue->loading = true;
        start_read(queue, queue->cursor, on_loaded);
    }
    return NULL;
}

static void on_peeked(struct read *read, const struct error *err)
{
    struct chunk_read *request = CONTAINER_OF(read, struct chunk_read, read);
    chunk_fn *peeked = request->peeked;
    void *context = request->context;
    struct chunk *found = NULL;

    if (err == NULL && !list_is_empty(&request->chunks)) {
        struct loaded_chunk *chunk = loaded_chunk_of(request->chunks.next);

        if (chunk->extent.start.serial <= request->from.serial &&
            request->queue->head.serial <= request->from.serial) {
            list_remove(&chunk->link);
            found = &chunk->chunk;
        }
    }
    end_read(request);
    peeked(context, found, err);
}

void queue_peek(struct queue *queue, uint64_t serial, chunk_fn *done, void *context)
{
    struct chunk_read *request = start_read(queue, (struct position){.serial = serial}, on_peeked);

    request->peeked = done;
    request->context = context;
    if (serial < queue->head.serial)
        request->until = request->from; /* Spares a walk over all that was deleted since. */
}
