/* One RocksDB database with bounded memory. Every call blocks. Any thread may make it, also several
 * at once, except database_close. Failures are ERROR_IO. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct database;

/* What opening does about a write-ahead log that it cannot read to the end. */
enum replay {
    REPLAY_ALL_OR_FAIL,
    REPLAY_UNTIL_DAMAGE,
    REPLAY_AROUND_DAMAGE,
};

struct database_options {
    size_t memtable_size; /* The sizes of files and levels follow from it. */
    size_t cache_size;
    enum replay replay;
    bool read_only; /* Changes no file, so it works on a full disk. */
    bool repaired;  /* Made by database_repair, whose files are in no order. */
};

struct database *database_open(const char *path, struct database_options options,
                               struct error *err);
void database_close(struct database *database); /* Takes NULL too. */

/* Makes a closed database open again, by dropping every table file that has a fault. */
int database_repair(const char *path, struct database_options options, struct error *err);

/* Applies a list from store/changes.h, whole or not at all. */
int database_write(struct database *database, struct bytes changes, bool sync, struct error *err);

/* Replaces the contents of `value`. Returns 1, 0 if there is no such entry, or -1. */
int database_get(struct database *database, struct bytes key, struct buffer *value,
                 struct error *err);

/* The keys from `lower` up to but without `upper`. A null bound is open. */
struct key_range {
    struct bytes lower;
    struct bytes upper;
    bool backwards;
    bool cached; /* Whether what is read is likely to be read again. */
};

/* Returns whether to go on. The bytes last only for the call. */
typedef bool database_visit_fn(void *context, struct bytes key, struct bytes value);

int database_scan(struct database *database, struct key_range range, database_visit_fn *visit,
                  void *context, struct error *err);

/* Appends the first and the last key of each table file, with pack_bytes. Reads no block. */
void database_file_bounds(struct database *database, struct buffer *keys);

/* Gives back the space of what was deleted in the range. */
void database_compact(struct database *database, struct key_range range);
/* Ends database_compact early, now and until the database is closed. */
void database_cancel_compacting(struct database *database);

/* Fails if work in the background has failed. Only opening the database again cures that. */
int database_check(struct database *database, struct error *err);

/* Rises with every change. */
uint64_t database_sequence(struct database *database);
uint64_t database_table_files_size(struct database *database);

bool database_error_is_damage(const struct error *err);
bool database_error_is_full_disk(const struct error *err);
