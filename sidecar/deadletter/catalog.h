/* The index of the dead-letter topic, on disk: this file changes it, and search.h and selection.h
 * read it. Every call that takes a catalog blocks; make them on a worker, one at a time. */
#pragma once

#include "sidecar/deadletter/record.h"

/* Where a record is in the dead-letter topic. */
struct letter_place {
    int32_t partition;
    int64_t offset;
};

struct letter_catalog;

/* `path` is a folder of its own, inside the journal's. */
struct letter_catalog *letter_catalog_open(const char *path, struct error *err);
void letter_catalog_close(struct letter_catalog *catalog);
int letter_catalog_clear(struct letter_catalog *catalog, struct error *err);

/* How many letters it holds. */
uint64_t letter_catalog_total(const struct letter_catalog *catalog);

/* What the last letter_catalog_apply was given; empty if the catalog is. */
struct bytes letter_catalog_bookmark(const struct letter_catalog *catalog);

/* Notes a readable record in `changes`. It does not block, and any thread may call it. */
void letter_changes_add(struct buffer *changes, const struct letter_record *record,
                        struct letter_place place);

/* After a crash the bookmark may be older than the contents. Applying the changes that followed it
 * once more is harmless. After an error, clear the catalog. */
int letter_catalog_apply(struct letter_catalog *catalog, struct bytes changes,
                         struct bytes bookmark, struct error *err);
