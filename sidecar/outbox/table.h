/* The outbox table, through one connection: the SQL that all databases share. Private to this
 * folder. Calls block, one thread at a time. After any failure the table must be closed. */
#pragma once

#include "sidecar/outbox/driver.h"

/* Below every id. */
#define ID_START (-INT64_MAX)

/* What is known of a row before it is loaded. */
struct stub {
    int64_t id;
    int64_t created_us;
    uint64_t size; /* Of key, payload and headers. */
};

/* Committed rows in the order of their ids, all seen in one snapshot. */
struct listing {
    int64_t after;
    size_t limit;
    struct buffer skipped; /* Topics to leave out, each by pack_bytes. */

    struct stub *stubs;
    size_t count;
    struct buffer topics; /* One for each stub, by pack_bytes. */
};

void listing_free(struct listing *listing);

/* Rows to load or delete. Zeroed at first. */
struct selection {
    struct buffer ids;
    int64_t first;
    int64_t last;
    bool has_gaps;     /* Unless the ids came one after the other. */
    int64_t newest_us; /* A newer row with one of the ids is another, and is spared. */
};

void selection_add(struct selection *selection, const struct stub *stub);
void selection_free(struct selection *selection);

struct outbox_table {
    const struct driver *driver;
    struct session *session;
    uint64_t identity; /* The same from every pod. */
};

/* Succeeds only if the table has its columns, and may be read and deleted from. */
struct outbox_table *outbox_table_open(const struct outbox_settings *settings, struct error *err);
void outbox_table_close(struct outbox_table *table); /* Frees the lock. Takes NULL too. */

/* Returns 1 if this connection now holds the lock, and 0 if another does. */
int outbox_table_try_lock(struct outbox_table *table, struct error *err);

/* A statement that names no table and gives no rows of interest. */
int outbox_table_execute(struct outbox_table *table, const char *sql, struct error *err);

int outbox_table_list(struct outbox_table *table, struct listing *listing, struct error *err);

enum column {
    COLUMN_NUMBER,
    COLUMN_KEY,
    COLUMN_PAYLOAD,
    COLUMN_HEADERS,
    COLUMN_TOPIC,
};

/* Gives each row that is still there, in any order. The number is its id. */
int outbox_table_load(struct outbox_table *table, const struct selection *selection, cells_fn *each,
                      void *context, struct error *err);
/* Gives `size` bytes or characters from `offset` on of the key, the payload and the headers, if the
 * row is still as it was listed. The number is the length of the longest of them. */
int outbox_table_load_part(struct outbox_table *table, const struct stub *stub, uint64_t offset,
                           uint64_t size, cells_fn *each, void *context, struct error *err);
int outbox_table_delete(struct outbox_table *table, const struct selection *selection,
                        struct error *err);

/* Raises `*last` to the highest id in the table, and notes who may still commit a lower one. */
int outbox_table_mark(struct outbox_table *table, int64_t *last, struct error *err);
