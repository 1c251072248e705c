/* The journal on disk: a folder with a database in it, opened so that no loss goes unnoticed.
 * Every call blocks. One thread at a time; others may use `database` between two disk_recover. */
#pragma once

#include "store/database.h"
#include "store/folder.h"

/* What is known to be wrong. Each includes those before it. */
enum remedy {
    REMEDY_REOPEN,    /* A write failed, or nothing did. */
    REMEDY_KEEP_COPY, /* Records are missing. */
    REMEDY_SALVAGE,   /* A file cannot be read. */
};

struct disk {
    struct folder folder;
    struct database *database; /* After a failed disk_recover: read-only, or NULL. */
    enum remedy remedy;        /* For the next disk_recover, which lowers it. */
    /* These three never change. */
    size_t memtable_size;
    uint64_t headroom; /* The free space that compaction needs, and new work must leave. */
    char *database_path;
};

/* Claims the folder. disk_recover opens the database. Call disk_free also after a failure. */
int disk_open(struct disk *disk, const char *path, uint64_t quota, struct error *err);

/* Opens the database afresh, and deals with any damage. Whatever it then holds is durable, also
 * what an earlier sync failed on. */
int disk_recover(struct disk *disk, struct error *err);

/* Writes and syncs a list of changes. After a failure, only disk_recover helps. ERROR_UNAVAILABLE
 * says that the cause was one that it may cure at once, such as a full disk. */
int disk_write(struct disk *disk, struct bytes changes, struct error *err);

/* Lets another process have the journal. */
void disk_close(struct disk *disk);
void disk_free(struct disk *disk);
