/* The journal: what this pod must not forget, in RocksDB. It holds queues (store/queue.h), tables
 * (store/table.h) and schedules (store/schedule.h), and all three are written through one batch.
 *
 * All batches that are committed during a sync share the next one. Loop thread only; no callback
 * runs from within the call that asked for it. */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "base/json.h"
#include "base/metrics.h"
#include "base/settings.h"

struct store_settings {
    const char *path;
    uint64_t max_size;
    bool ephemeral; /* The disk dies with the pod. The store works the same; its users do not. */
};

extern const struct setting_table store_setting_table;

struct store;
struct store_batch;

/* Whether store_open would find a journal there, and not make one. If not, errno says why. */
bool store_exists(const char *path);

/* Blocks. Refuses a journal of a newer format, or one that another process has open. */
struct store *store_open(uv_loop_t *loop, const struct store_settings *settings, struct error *err);

/* Writes what is committed, then closes. Later calls do no harm: they are refused. */
void store_close(struct store *store, done_fn *done, void *context);
/* Frees a closed store with its queues, tables and schedules. */
void store_free(struct store *store);

/* Whether `size` more bytes of new work may be stored: 0, or ERROR_UNAVAILABLE while the quota or
 * the disk is full or the disk fails, or ERROR_TOO_LARGE if it could never fit. Deletes and
 * decisions do not ask, since room stays reserved for them. */
int store_admit(struct store *store, size_t size, struct error *err);

/* A batch is stored whole or not at all. Commit it before returning to the loop or calling out. */
struct store_batch *store_begin(struct store *store);

/* Calls `done` once the batch is synced; batches end in the order committed. ERROR_UNAVAILABLE
 * means that nothing was stored, and ERROR_IO that the outcome is unknown: the batch is written
 * once the disk works again, unless the process ends first. `done` may be NULL. */
void store_commit(struct store_batch *batch, result_fn *done, void *context);

/* For a batch that is safe to lose in a crash, such as deletes of finished work. It is written with
 * the next batch, or after a tenth of a second if none comes. */
void store_commit_lazily(struct store_batch *batch);

/* For one who commits batch after batch without returning to the loop, to call in between. It keeps
 * the disk busy meanwhile, and unlike the other calls it may run callbacks. */
void store_keep_pace(struct store *store);

json_t *store_status(const struct store *store);
void store_metrics(const struct store *store, struct metrics *out);
