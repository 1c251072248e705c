/* Gives disk space back. RocksDB compacts when data is written, not when it is deleted, so a
 * drained backlog would stay on disk. Only the ranges that saw deletes are compacted, which leaves
 * another queue's backlog alone. What died in the memtable never shows as waste. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/worker.h"
#include "store/internal.h"

#define QUIET_MS SECOND_MS

enum {
    RANGES_MAX = 16,    /* More are joined into one. */
    WASTE_DIVISOR = 8,  /* Waste may be this fraction of the live data, */
    BUSY_MEMTABLES = 4, /* or this much while deletes go on, */
    QUIET_DIVISOR = 4,  /* or this fraction of a memtable once they have stopped. */
};

struct span {
    struct buffer lower;
    struct buffer upper;
};

struct spans {
    struct span items[RANGES_MAX];
    size_t count;
};

struct sweeper {
    struct store *store;
    struct timer *quiet;
    struct spans noted;
    bool first_look;  /* An earlier process may have left waste anywhere. */
    uint64_t deleted; /* Since the last look. */
    uint64_t noted_ms;

    /* While it is running, the worker owns the rest. */
    bool running;
    struct spans taken;
    uint64_t files_size_max;
    bool swept;
    bool failed;
    struct error failure;
};

static bool span_overlaps(const struct span *span, struct bytes lower, struct bytes upper)
{
    return key_compare(lower, buffer_bytes(&span->upper)) <= 0 &&
           key_compare(buffer_bytes(&span->lower), upper) <= 0;
}

static void span_widen(struct span *span, struct bytes lower, struct bytes upper)
{
    if (key_compare(lower, buffer_bytes(&span->lower)) < 0)
        key_copy(&span->lower, lower);
    if (key_compare(upper, buffer_bytes(&span->upper)) > 0)
        key_copy(&span->upper, upper);
}

static void spans_add(struct spans *spans, struct bytes lower, struct bytes upper)
{
    struct span *items = spans->items;

    for (size_t i = 0; i < spans->count; i++)
        if (span_overlaps(&items[i], lower, upper)) {
            span_widen(&items[i], lower, upper);
            return;
        }
    if (spans->count == RANGES_MAX) {
        for (size_t i = 1; i < spans->count; i++)
            span_widen(&items[0], buffer_bytes(&items[i].lower), buffer_bytes(&items[i].upper));
        spans->count = 1;
    }
    key_copy(&items[spans->count].lower, lower);
    key_copy(&items[spans->count++].upper, upper);
}

static void spans_move(struct spans *to, struct spans *from)
{
    for (size_t i = 0; i < from->count; i++)
        spans_add(to, buffer_bytes(&from->items[i].lower), buffer_bytes(&from->items[i].upper));
    from->count = 0;
}

static void spans_free(struct spans *spans)
{
    for (size_t i = 0; i < RANGES_MAX; i++) {
        buffer_free(&spans->items[i].lower);
        buffer_free(&spans->items[i].upper);
    }
}

static void sweep(void *context)
{
    struct sweeper *sweeper = context;
    struct database *database = sweeper->store->disk.database;

    sweeper->swept = database_table_files_size(database) > sweeper->files_size_max;
    for (size_t i = 0; sweeper->swept && i < sweeper->taken.count; i++) {
        struct span *span = &sweeper->taken.items[i];

        database_compact(
            database, (struct key_range){buffer_bytes(&span->lower), buffer_bytes(&span->upper)});
    }
    sweeper->failed = database_check(database, &sweeper->failure) < 0;
}

static void on_swept(void *context)
{
    struct sweeper *sweeper = context;
    struct store *store = sweeper->store;
    bool cut_short = store->commits.broken || store->commits.closing;

    sweeper->running = false;
    if (sweeper->failed && !cut_short)
        commits_fail(store, &sweeper->failure);
    if (sweeper->first_look && sweeper->noted.count > 0)
        timer_start_by(sweeper->quiet, QUIET_MS);
    if (sweeper->failed || cut_short)
        timer_start(sweeper->quiet, QUIET_MS);
    else if (sweeper->swept || sweeper->first_look)
        sweeper->taken.count = 0;
    sweeper->first_look = false;
    spans_move(&sweeper->noted, &sweeper->taken);
    timer_soon(store->commits.advance);
}

static uint64_t live_size(const struct store *store)
{
    return store->used + store->used_outside;
}

static uint64_t waste_allowed(const struct store *store, bool quiet)
{
    size_t memtable_size = store->disk.memtable_size;

    return MAX(live_size(store) / WASTE_DIVISOR,
               quiet ? memtable_size / QUIET_DIVISOR : memtable_size * BUSY_MEMTABLES);
}

static bool start(struct sweeper *sweeper, bool quiet)
{
    struct store *store = sweeper->store;

    if (sweeper->running || store->commits.broken || !commits_allow_workers(store))
        return false;
    sweeper->running = true;
    sweeper->deleted = 0;
    sweeper->files_size_max = live_size(store) + waste_allowed(store, quiet);
    if (sweeper->first_look)
        spans_add(&sweeper->taken, BYTES("\x00"), BYTES("\xff"));
    else
        spans_move(&sweeper->taken, &sweeper->noted);
    worker_run(store->loop, sweep, on_swept, sweeper);
    return true;
}

static void on_quiet(void *context)
{
    struct sweeper *sweeper = context;
    struct store *store = sweeper->store;
    bool quiet = uv_now(store->loop) - sweeper->noted_ms >= QUIET_MS / 2;

    if (!(quiet && start(sweeper, true)) && !store->commits.closing)
        timer_start(sweeper->quiet, QUIET_MS);
}

void sweeper_note(struct sweeper *sweeper, enum key_kind kind, struct bytes name, uint64_t before,
                  uint64_t size)
{
    struct store *store = sweeper->store;

    spans_add(&sweeper->noted, key_numbered(&store->key, kind, name, 0),
              key_numbered(&store->value, kind, name, before));
    sweeper->deleted += size;
    sweeper->noted_ms = uv_now(store->loop);
    timer_start_by(sweeper->quiet, QUIET_MS);
    if (sweeper->deleted > waste_allowed(store, false) / 2)
        start(sweeper, false);
}

bool sweeper_is_running(const struct sweeper *sweeper)
{
    return sweeper->running;
}

struct sweeper *sweeper_new(struct store *store)
{
    struct sweeper *sweeper = NEW(struct sweeper);

    sweeper->store = store;
    sweeper->quiet = timer_new(store->loop, on_quiet, sweeper);
    sweeper->first_look = true;
    timer_start(sweeper->quiet, QUIET_MS);
    return sweeper;
}

void sweeper_free(struct sweeper *sweeper)
{
    timer_free(sweeper->quiet);
    spans_free(&sweeper->noted);
    spans_free(&sweeper->taken);
    free(sweeper);
}
