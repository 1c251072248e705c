/* An ordered map on disk for what can be rebuilt from elsewhere. It is never synced and lies
 * outside the journal's quota. A crash may lose its latest batches, but whole and newest first, so
 * a position that is written with the entries stays true.
 *
 * Every call blocks on the disk, and any thread may make it, also several at once. Failures are
 * ERROR_IO; index_clear then makes a fresh start. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct index;

/* Lives in the folder `name` inside the journal's, which store_open must have made. What cannot be
 * opened is wiped. An index that was never written costs no disk and next to no memory. */
struct index *index_open(const char *journal_path, const char *name, struct error *err);
/* No other call may be under way. */
void index_close(struct index *index);

/* Replaces the contents of `value`. Returns 1, 0 if there is no such entry, or -1. */
int index_get(struct index *index, struct bytes key, struct buffer *value, struct error *err);

/* Changes that are stored whole or not at all. A zeroed batch is empty. Reads do not see it until
 * it is written. Filling one does not block. */
struct index_batch {
    struct buffer changes;
};

void index_put(struct index_batch *batch, struct bytes key, struct bytes value);
void index_delete(struct index_batch *batch, struct bytes key);
/* Leaves the batch empty and freed, whatever the outcome. */
int index_write(struct index *index, struct index_batch *batch, struct error *err);

/* The keys from `lower` up to but without `upper`. A null bound is open. */
struct index_range {
    struct bytes lower;
    struct bytes upper;
    bool backwards;
};

/* Returns whether to go on. The bytes last only for the call, which may use index_get and
 * index_write. */
typedef bool index_visit_fn(void *context, struct bytes key, struct bytes value);

/* Visits the entries as they were when the scan began. */
int index_scan(struct index *index, struct index_range range, index_visit_fn *visit, void *context,
               struct error *err);

/* Deletes everything, files too. Waits for the calls that are under way. */
int index_clear(struct index *index, struct error *err);
