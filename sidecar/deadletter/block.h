/* What filters look at, for the letters at a run of offsets of the dead-letter topic. Blocks are so
 * dense that one pass over all of them answers any mix of filters, with its total, and no filter
 * needs an index of its own. No I/O; any thread. */
#pragma once

#include "sidecar/deadletter/filter.h"

enum {
    LETTER_BLOCK_SLOTS = 512
};

/* Stored as it lies in memory, since an index never leaves its machine. */
struct letter_row {
    int64_t dead_at_ms;
    uint64_t key_hash;
    uint16_t slot; /* Its offset, from the block's first. */
    uint16_t group;
} __attribute__((packed));

/* A block that is being changed. A zeroed block is empty. */
struct letter_block {
    struct buffer rows;   /* By slot. */
    struct buffer groups; /* Each one once. */
};

void letter_block_load(struct letter_block *block, struct bytes stored);
void letter_block_store(const struct letter_block *block, struct buffer *out);
void letter_block_free(struct letter_block *block);

/* Replaces whatever is in the slot. */
void letter_block_put(struct letter_block *block, uint16_t slot,
                      const struct letter_summary *summary);
void letter_block_remove(struct letter_block *block, uint16_t slot);

/* The rows of a stored block that pass a filter, by slot. The groups point into the block. */
struct letter_matches {
    size_t count;
    struct letter_row rows[LETTER_BLOCK_SLOTS];
    struct bytes groups[LETTER_BLOCK_SLOTS]; /* Packed. */
};

void letter_block_match(struct bytes stored, const struct letter_filter *filter,
                        struct letter_matches *out);
