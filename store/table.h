/* Durable maps from keys to values, in key order. */
#pragma once

#include "base/bytes.h"
#include "store/store.h"

struct table;

/* With neither limit, entries stay until they are deleted, and their owner bounds them. Otherwise
 * old entries are dropped in bulk, at no cost an entry. */
struct table_options {
    const char *name;
    /* Entries last at least this long and about twice that at most, counted in running time, so
     * that neither a restart nor a clock jump ends them early. */
    uint64_t keep_ms;
    /* The table's own budget, outside the quota: the oldest entries go when it is used up. A table
     * that has only `keep_ms` counts against the quota instead. */
    uint64_t max_size;
};

/* Lasts as long as the store. */
struct table *table_open(struct store *store, const struct table_options *options);

void table_put(struct store_batch *batch, struct table *table, struct bytes key,
               struct bytes value);
void table_delete(struct store_batch *batch, struct table *table, struct bytes key);

/* For a table without a limit: counts `change` more bytes of it against the quota. Its owner knows
 * what its entries take, and says so again after a restart. */
void table_charge(struct store_batch *batch, struct table *table, int64_t change);

/* A null `key` means that there is no such entry. The bytes last only for the call. */
struct table_entry {
    struct bytes key;
    struct bytes value;
};

typedef void table_found_fn(void *context, struct table_entry entry, const struct error *err);

/* Reads run on a worker, and see every batch that has ended or was committed lazily before. */
void table_get(struct table *table, struct bytes key, table_found_fn *done, void *context);
/* Finds the first entry whose key is `key` or follows it. */
void table_seek(struct table *table, struct bytes key, table_found_fn *done, void *context);

/* The bytes last only for the call. `more` says that entries follow the last of these. */
struct table_page {
    const struct table_entry *entries;
    size_t count;
    bool more;
};

typedef void table_page_fn(void *context, struct table_page page, const struct error *err);

/* Reads, in key order, the entries whose keys start with `prefix` and follow `after`, which is null
 * for the first page. A page ends at `limit` entries or about 1 MiB. */
void table_scan(struct table *table, struct bytes prefix, struct bytes after, size_t limit,
                table_page_fn *done, void *context);
