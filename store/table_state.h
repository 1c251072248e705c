/* What the writing half of a table (store/table.c) and the reading half (store/table_read.c) share.
 * Loop thread only, except that a worker may call table_key. */
#pragma once

#include "store/internal.h"
#include "store/table.h"

struct table {
    struct store *store;
    struct table *next;
    struct member member;
    char *name;
    uint64_t keep_ms;
    uint64_t max_size;
    uint64_t bit; /* In a set of tables. Two that share one only wait for each other's writes. */

    uint64_t generation;
    uint64_t newer_size;
    uint64_t older_size;
    uint64_t expires_ms; /* The steady time of the next turn; 0 while the table is empty. */
    struct timer *expiry;
    uint64_t dropped_size;        /* By the open group, */
    uint64_t sealed_dropped_size; /* and by the sealed one. */
};

/* The database's key for an entry. It replaces the contents of `out`. */
static inline struct bytes table_key(struct buffer *out, const struct table *table,
                                     uint64_t generation, struct bytes key)
{
    key_numbered(out, KEY_TABLE, bytes_of(table->name), generation);
    buffer_append(out, key);
    return buffer_bytes(out);
}
