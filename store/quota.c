/* Whether new work fits: in the quota, and on the disk. */
#include "base/log.h"
#include "base/units.h"
#include "store/internal.h"

enum {
    RESERVE_DIVISOR = 16 /* This fraction of the quota is for deletes and decisions. */
};

static uint64_t limit_of(const struct store *store)
{
    return store->settings->max_size - store->settings->max_size / RESERVE_DIVISOR;
}

uint64_t store_room(const struct store *store)
{
    return limit_of(store) - MIN(store->used, limit_of(store));
}

/* Others may fill the disk at any time, so it is asked anew each millisecond that brings work. */
static uint64_t free_space(struct store *store)
{
    if (store->free_space_ms != uv_now(store->loop)) {
        store->free_space_ms = uv_now(store->loop);
        store->free_space = folder_space(&store->disk.folder).free;
    }
    return store->free_space;
}

/* A record is on disk twice for a while: in the write-ahead log and in a table file. */
uint64_t store_space_needed(const struct store *store, size_t size)
{
    return store->disk.headroom + 2 * (store->unwritten + size);
}

int store_admit(struct store *store, size_t size, struct error *err)
{
    if (size > limit_of(store))
        return error_set(err, ERROR_TOO_LARGE,
                         "%s would not fit even in an empty journal of %s; send less at a time, or "
                         "raise journal.max_size",
                         size_format(size).text, size_format(store->settings->max_size).text);
    if (size > store_room(store) || store_room(store) == 0)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the journal is full: it holds %s of %s and has no room for %s more; try "
                         "again once Kafka has taken some, or raise journal.max_size",
                         size_format(store->used).text, size_format(store->settings->max_size).text,
                         size_format(size).text);
    if (free_space(store) < store_space_needed(store, size)) {
        error_set(err, ERROR_UNAVAILABLE,
                  "the journal's disk is full: %s is free and it needs %s; try again once Kafka "
                  "has taken some of the backlog, or make room on the volume",
                  size_format(store->free_space).text,
                  size_format(store_space_needed(store, size)).text);
        if (!store->disk_was_full)
            log_error("%s", err->message);
        store->disk_was_full = true;
        return -1;
    }
    store->disk_was_full = false;
    return commits_check(store, err);
}
