/* Durable first-in, first-out queues of records, each with a name and one reader.
 *
 * The records that one sync adds to a queue are packed into chunks, so RocksDB pays per sync and
 * not per record. Each record has a serial. Serials rise within a queue, and a name never gets the
 * same one twice for synced records, also after the queue was empty or the process restarted. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

struct queue;

/* Records with consecutive serials, each written by pack_bytes. A chunk passes 256 KiB only for a
 * single record. It is one allocation, which its receiver frees. */
struct chunk {
    uint64_t first_serial;
    size_t count;
    struct bytes records;
};

/* Finds or makes the queue. An empty one costs nothing on disk. */
struct queue *queue_open(struct store *store, struct bytes name);
/* Frees a queue that is idle: all its records are released, and no read is under way. False if it
 * is not. */
bool queue_close(struct queue *queue);
/* Visits the queues that hold records, as after a restart. */
void queue_each(struct store *store, void (*visit)(void *context, struct bytes name),
                void *context);

/* store_admit, and also that this queue leaves room for the others. */
int queue_admit(struct queue *queue, size_t size, struct error *err);

/* The serial that the next record will get. */
uint64_t queue_next_serial(const struct queue *queue);
/* Copies `record`. */
void queue_append(struct store_batch *batch, struct queue *queue, struct bytes record);

/* `readable` is called whenever queue_take may have a chunk that it did not have before. */
void queue_watch(struct queue *queue, done_fn *readable, void *context);

/* The next synced chunk, or NULL. A reader that keeps up gets chunks straight from memory; for one
 * that is behind, NULL starts a read from disk. Serials are skipped where damage took records. */
struct chunk *queue_take(struct queue *queue);

/* Has the chunks that were taken and not released come again. False while a read is under way,
 * after which `readable` is called. */
bool queue_rewind(struct queue *queue);

/* Deletes the oldest chunk that was taken and not yet released. */
void queue_release(struct store_batch *batch, struct queue *queue, const struct chunk *chunk);

/* The chunk is NULL if there is none, or after an error. */
typedef void chunk_fn(void *context, struct chunk *chunk, const struct error *err);

/* Reads the chunk that holds `serial`, without taking it. */
void queue_peek(struct queue *queue, uint64_t serial, chunk_fn *done, void *context);

/* Of the records that are synced and not released. */
struct queue_depth {
    uint64_t records;
    uint64_t size;     /* What they take of the quota. */
    int64_t oldest_ms; /* Wall time of the oldest one's append; 0 if there is none. */
    uint64_t unsynced; /* Records that follow those. */
};

struct queue_depth queue_depth(const struct queue *queue);
