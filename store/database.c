#include "store/database.h"

#include <rocksdb/c.h>
#include <uv.h>

#include "base/memory.h"
#include "store/changes.h"
#include "store/keys.h"

enum {
    FLUSH_WAIT_MS = 5000,
    FLUSH_POLL_MS = 2
};

struct database {
    rocksdb_t *rocks;
    rocksdb_readoptions_t *reading;
    rocksdb_writeoptions_t *synced;
    rocksdb_writeoptions_t *unsynced;
};

static const char fixed_options[] =
    "create_if_missing=true;compression=kNoCompression;"
    /* Some builds abort when they cannot write their own log, as on a full disk. */
    "info_log_level=HEADER_LEVEL;keep_log_file_num=1;"
    /* No wake-ups when idle, and no visit to every file when opening. */
    "stats_dump_period_sec=0;stats_persist_period_sec=0;skip_stats_update_on_db_open=true;"
    "max_open_files=128;max_file_opening_threads=1;"
    "max_manifest_file_size=1048576;manifest_preallocation_size=65536;"
    "max_write_buffer_number=3;arena_block_size=65536;writable_file_max_buffer_size=524288;"
    /* Deletes must go on while a full disk holds compaction up. Writes still slow down. */
    "level0_stop_writes_trigger=1000;"
    "compaction_readahead_size=0;max_background_jobs=2;level_compaction_dynamic_level_bytes=true;";

/* Indexes and filters are read in small parts through the cache, so that memory does not grow with
 * the data. The format is pinned, so that every supported release opens the files. */
static const char table_options[] =
    "format_version=5;block_size=16384;filter_policy=bloomfilter:10:false;"
    "index_type=kTwoLevelIndexSearch;partition_filters=true;cache_index_and_filter_blocks=true;";

static const char *const replay_modes[] = {
    [REPLAY_ALL_OR_FAIL] = "kAbsoluteConsistency",
    [REPLAY_UNTIL_DAMAGE] = "kPointInTimeRecovery",
    [REPLAY_AROUND_DAMAGE] = "kSkipAnyCorruptedRecords",
};

/* Turns RocksDB's way to fail into ours. */
static int outcome(char *failure, struct error *err)
{
    if (failure == NULL)
        return 0;
    error_set(err, ERROR_IO, "%s", failure);
    rocksdb_free(failure);
    return -1;
}

static rocksdb_options_t *rocks_options(struct database_options options, struct error *err)
{
    size_t unit = options.memtable_size;
    CLEANUP(release_memory)
    char *text = text_format("%swal_recovery_mode=%s;force_consistency_checks=%s;"
                             "write_buffer_size=%zu;target_file_size_base=%zu;"
                             "max_bytes_for_level_base=%zu;max_compaction_bytes=%zu;"
                             "block_based_table_factory={%sblock_cache=%zu}",
                             fixed_options, replay_modes[options.replay],
                             options.repaired ? "false" : "true", unit, 2 * unit, 8 * unit,
                             12 * unit, table_options, options.cache_size);
    rocksdb_options_t *defaults = rocksdb_options_create();
    rocksdb_options_t *result = rocksdb_options_create();
    char *failure = NULL;

    rocksdb_get_options_from_string(defaults, text, result, &failure);
    rocksdb_options_destroy(defaults);
    if (outcome(failure, err) < 0) {
        rocksdb_options_destroy(result);
        return NULL;
    }
    if (options.read_only)
        rocksdb_options_set_create_if_missing(result, false);
    return result;
}

struct database *database_open(const char *path, struct database_options options, struct error *err)
{
    rocksdb_options_t *chosen = rocks_options(options, err);
    char *failure = NULL;

    if (chosen == NULL)
        return NULL;
    rocksdb_t *rocks = options.read_only ? rocksdb_open_for_read_only(chosen, path, false, &failure)
                                         : rocksdb_open(chosen, path, &failure);
    rocksdb_options_destroy(chosen);
    if (outcome(failure, err) < 0)
        return NULL;

    struct database *database = NEW(struct database);

    *database = (struct database){.rocks = rocks,
                                  .reading = rocksdb_readoptions_create(),
                                  .synced = rocksdb_writeoptions_create(),
                                  .unsynced = rocksdb_writeoptions_create()};
    rocksdb_writeoptions_set_sync(database->synced, true);
    return database;
}

void database_close(struct database *database)
{
    if (database == NULL)
        return;
    rocksdb_close(database->rocks);
    rocksdb_readoptions_destroy(database->reading);
    rocksdb_writeoptions_destroy(database->synced);
    rocksdb_writeoptions_destroy(database->unsynced);
    free(database);
}

int database_repair(const char *path, struct database_options options, struct error *err)
{
    rocksdb_options_t *chosen = rocks_options(options, err);
    char *failure = NULL;

    if (chosen == NULL)
        return -1;
    rocksdb_repair_db(chosen, path, &failure);
    rocksdb_options_destroy(chosen);
    return outcome(failure, err);
}

static void add_change(rocksdb_writebatch_t *batch, const struct change *change)
{
    struct bytes key = change->key;
    struct bytes value = change->value;

    switch (change->type) {
    case CHANGE_PUT:
        rocksdb_writebatch_putv(
            batch, 1, &key.data, &key.size, change->tail.size > 0 ? 2 : 1,
            (const char *[]){value.size > 0 ? value.data : "", change->tail.data},
            (size_t[]){value.size, change->tail.size});
        break;
    case CHANGE_DELETE:
        rocksdb_writebatch_delete(batch, key.data, key.size);
        break;
    case CHANGE_DELETE_RANGE:
        rocksdb_writebatch_delete_range(batch, key.data, key.size, value.data, value.size);
        break;
    }
}

/* Destroys the batch. */
static int write_with(struct database *database, rocksdb_writebatch_t *batch, struct bytes changes,
                      bool sync, struct error *err)
{
    struct unpacker in = {changes};
    struct change change;
    char *failure = NULL;

    while (changes_next(&in, &change))
        add_change(batch, &change);
    rocksdb_write(database->rocks, sync ? database->synced : database->unsynced, batch, &failure);
    rocksdb_writebatch_destroy(batch);
    return outcome(failure, err);
}

static uint64_t property(struct database *database, const char *name)
{
    uint64_t value = 0;

    return rocksdb_property_int(database->rocks, name, &value) == 0 ? value : 0;
}

/* A memtable grows to the size of the write that fills it, so a huge write waits until the last
 * such memtable is on disk. An empty write starts that: unlike a flush, it cannot wait for ever. */
static int await_flush(struct database *database, struct error *err)
{
    if (write_with(database, rocksdb_writebatch_create(), BYTES(""), true, err) < 0)
        return -1;
    for (int waited_ms = 0;
         waited_ms < FLUSH_WAIT_MS && property(database, "rocksdb.num-immutable-mem-table") > 0 &&
         property(database, "rocksdb.background-errors") == 0;
         waited_ms += FLUSH_POLL_MS)
        uv_sleep(FLUSH_POLL_MS);
    return 0;
}

/* Growing would copy the batch. Older releases reserve room only by way of clearing a full one. */
static rocksdb_writebatch_t *batch_with_room(size_t size)
{
    CLEANUP(release_memory) char *zeros = memory_zeroed(size, 1);
    rocksdb_writebatch_t *batch = rocksdb_writebatch_create_from(zeros, size);

    rocksdb_writebatch_clear(batch);
    return batch;
}

static size_t size_with_tails(struct bytes changes)
{
    struct unpacker in = {changes};
    size_t size = changes.size;

    for (struct change change; changes_next(&in, &change);)
        size += change.tail.size;
    return size;
}

int database_write(struct database *database, struct bytes changes, bool sync, struct error *err)
{
    size_t size = size_with_tails(changes);

    if (!sync || size < MEMORY_HUGE_SIZE)
        return write_with(database, rocksdb_writebatch_create(), changes, sync, err);
    if (await_flush(database, err) < 0)
        return -1;
    rocksdb_writebatch_t *batch = batch_with_room(size);

    memory_trim();
    return write_with(database, batch, changes, sync, err);
}

int database_get(struct database *database, struct bytes key, struct buffer *value,
                 struct error *err)
{
    char *failure = NULL;
    rocksdb_pinnableslice_t *found =
        rocksdb_get_pinned(database->rocks, database->reading, key.data, key.size, &failure);
    struct bytes bytes;

    value->size = 0;
    if (found == NULL)
        return outcome(failure, err);
    bytes.data = rocksdb_pinnableslice_value(found, &bytes.size);
    buffer_append(value, bytes);
    rocksdb_pinnableslice_destroy(found);
    return 1;
}

static void walk(rocksdb_iterator_t *iterator, bool backwards, database_visit_fn *visit,
                 void *context)
{
    (backwards ? rocksdb_iter_seek_to_last : rocksdb_iter_seek_to_first)(iterator);
    while (rocksdb_iter_valid(iterator)) {
        struct bytes key;
        struct bytes value;

        key.data = rocksdb_iter_key(iterator, &key.size);
        value.data = rocksdb_iter_value(iterator, &value.size);
        if (!visit(context, key, value))
            return;
        (backwards ? rocksdb_iter_prev : rocksdb_iter_next)(iterator);
    }
}

int database_scan(struct database *database, struct key_range range, database_visit_fn *visit,
                  void *context, struct error *err)
{
    if (!bytes_is_null(range.upper) && key_compare(range.lower, range.upper) >= 0)
        return 0;

    rocksdb_readoptions_t *options = rocksdb_readoptions_create();
    char *failure = NULL;

    rocksdb_readoptions_set_fill_cache(options, range.cached);
    rocksdb_readoptions_set_iterate_lower_bound(options, range.lower.data, range.lower.size);
    rocksdb_readoptions_set_iterate_upper_bound(options, range.upper.data, range.upper.size);
    rocksdb_iterator_t *iterator = rocksdb_create_iterator(database->rocks, options);

    walk(iterator, range.backwards, visit, context);
    rocksdb_iter_get_error(iterator, &failure);
    rocksdb_iter_destroy(iterator);
    rocksdb_readoptions_destroy(options);
    return outcome(failure, err);
}

void database_file_bounds(struct database *database, struct buffer *keys)
{
    const rocksdb_livefiles_t *files = rocksdb_livefiles(database->rocks);
    struct bytes key;

    for (int i = 0; i < rocksdb_livefiles_count(files); i++) {
        key.data = rocksdb_livefiles_smallestkey(files, i, &key.size);
        pack_bytes(keys, key);
        key.data = rocksdb_livefiles_largestkey(files, i, &key.size);
        pack_bytes(keys, key);
    }
    rocksdb_livefiles_destroy(files);
}

void database_compact(struct database *database, struct key_range range)
{
    rocksdb_compactoptions_t *options = rocksdb_compactoptions_create();

    rocksdb_compactoptions_set_exclusive_manual_compaction(options, false);
    rocksdb_compact_range_opt(database->rocks, options, range.lower.data, range.lower.size,
                              range.upper.data, range.upper.size);
    rocksdb_compactoptions_destroy(options);
}

void database_cancel_compacting(struct database *database)
{
    rocksdb_cancel_all_background_work(database->rocks, false);
}

int database_check(struct database *database, struct error *err)
{
    if (property(database, "rocksdb.background-errors") == 0)
        return 0;
    /* Only a write tells the cause. */
    if (database_write(database, BYTES(""), false, err) < 0)
        return -1;
    return error_set(err, ERROR_IO, "a table file could not be written");
}

uint64_t database_sequence(struct database *database)
{
    return rocksdb_get_latest_sequence_number(database->rocks);
}

uint64_t database_table_files_size(struct database *database)
{
    return property(database, "rocksdb.live-sst-files-size");
}

/* RocksDB's C interface gives failures as text alone. */
static bool mentions(const struct error *err, const char *text)
{
    return strstr(err->message, text) != NULL;
}

bool database_error_is_damage(const struct error *err)
{
    return mentions(err, "Corruption: ") || mentions(err, "No such file or directory") ||
           mentions(err, "NotFound: ");
}

bool database_error_is_full_disk(const struct error *err)
{
    return mentions(err, "No space left on device") || mentions(err, "uota exceeded");
}
