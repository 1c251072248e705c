/* A row on its way from the table to Kafka, and how it becomes a message. Private to this folder.
 * A row belongs to the loop, except to the worker while that loads or deletes its batch. */
#pragma once

#include "base/hash.h"
#include "sidecar/kafka/writer.h"
#include "sidecar/message/limits.h"
#include "sidecar/outbox/table.h"

#define ROW_PART_SIZE (2 * MIB)

struct row {
    struct stub stub;
    struct bytes topic; /* Its lane's. */
    bool is_oversized;  /* It is loaded a part at a time, and each becomes a dead letter. */
    uint64_t part;      /* The one to load, from 0. */

    /* Set by loading. A row that was no longer there has no `memory`. */
    struct kafka_send send;
    char *memory;
    char *fault; /* Why it cannot be sent. */
    uint64_t parts;
    uint64_t loaded_us; /* By the steady clock. These two are of the first part. */
    uint64_t content_hash;

    /* For the lanes. */
    struct lane *lane;
    struct list link;
    UT_hash_handle hh;
    size_t unfit_size;
    bool is_confirmed;
    bool is_withdrawn;
    bool is_superseded; /* The table has another row under its id now. */
};

enum {
    BATCH_ROWS_MAX = 2000
};

struct batch {
    struct row *rows[BATCH_ROWS_MAX];
    size_t count;
};

/* Blocks. Gives each row its message, and a fault if it can only be a dead letter. */
int batch_load(struct batch *batch, struct outbox_table *table, const struct message_limits *limits,
               struct error *err);
/* Blocks. Fails, and deletes nothing, if the rows may have been replaced since their loading. */
int batch_delete(const struct batch *batch, struct outbox_table *table, struct error *err);

/* Frees what loading made. */
void row_unload(struct row *row);

/* Call it before copying a row. A large one's copies get fresh pages, which must not come on top of
 * those that the heap keeps for small rows. */
void row_make_way(const struct row *row);
