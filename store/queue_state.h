/* What the writing half of a queue (store/queue.c) and the reading half (store/queue_read.c) share.
 * Loop thread only. */
#pragma once

#include "base/hash.h"
#include "store/internal.h"
#include "store/queue.h"

#define CHUNK_SIZE_MAX (256 * KIB)

/* The records follow it in one allocation, which the reader frees through `chunk`. */
struct loaded_chunk {
    struct chunk chunk;
    struct extent extent;
    size_t memory_size;
    struct list link;
};

/* head <= cursor <= synced <= sealed <= tail */
struct queue {
    struct queues *all;
    struct member member;

    struct position head;   /* Before the oldest record that is not released. */
    struct position cursor; /* After the last that is taken or ready. */
    struct position synced;
    struct position sealed;
    struct position tail;
    int64_t oldest_ms;
    uint64_t swept_offset;       /* How far the sweeper knows that the head has come, */
    struct position sealed_head; /* and how far the sealed group takes it. */

    struct buffer filling; /* A loaded_chunk in the making, or empty. */
    size_t last_chunk_size;
    struct list unsynced; /* Of loaded_chunk, as is `ready`. */
    struct list ready;
    struct buffer taken; /* Of extent, from `taken_from` on. */
    size_t taken_from;

    done_fn *readable;
    void *readable_context;
    bool loading;
    size_t reads;
    bool closed; /* Freed once its last changes are written. */
    struct list in_holders;
    struct list in_notices; /* In `notices` or `retries`. */

    UT_hash_handle hh;
    struct bytes name;
};

struct queues {
    struct store *store;
    struct queue *by_name;
    uint64_t serial_floor; /* No queue without a summary has ever had a serial this high. */

    struct list holders; /* Queues with ready chunks, the longest waiting first. */
    size_t ready_size;
    struct list notices; /* Queues whose reader is to be called soon, */
    struct list retries; /* or after a pause, since a read failed. */
    struct timer *notify;
    struct timer *retry;
};

static inline struct loaded_chunk *loaded_chunk_of(struct list *link)
{
    return CONTAINER_OF(link, struct loaded_chunk, link);
}

void chunks_free(struct list *chunks);

void queues_start_reading(struct queues *all);
/* Takes over a chunk that was just synced: for the reader if it keeps up, or else to free it. */
void queue_hand_over(struct queue *queue, struct loaded_chunk *chunk);
