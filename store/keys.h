/* The keys of the journal's database. docs/journal.md describes them and their values. Any thread.
 */
#pragma once

#include "base/pack.h"

/* The first byte of a key. In the key of a summary, the second byte says what it sums up. */
enum key_kind {
    KEY_SUMMARY = 'm',
    KEY_QUEUE = 'q',
    KEY_SCHEDULE = 's',
    KEY_TABLE = 't',
    KEY_SERIAL_FLOOR = 'f', /* A summary only. */
};

/* What an entry takes on disk beside its key and value, roughly. */
enum {
    ENTRY_OVERHEAD = 24
};

/* These replace the contents of `out`, and return them. */

/* Of the entry that sums up a queue, table or schedule, so that opening needs no scan. */
struct bytes key_of_summary(struct buffer *out, enum key_kind kind, struct bytes name);
/* A queue's chunk by its last serial, or the start of a table's generation or of a due time. */
struct bytes key_numbered(struct buffer *out, enum key_kind kind, struct bytes name,
                          uint64_t number);
/* The first key after all that start with `prefix`, which must hold a byte other than 0xff. */
struct bytes key_after_prefix(struct buffer *out, struct bytes prefix);
struct bytes key_copy(struct buffer *out, struct bytes key);

/* The database's order. */
int key_compare(struct bytes a, struct bytes b);

/* The key halfway between two, and no longer than they are. If there is none, it is not between. */
struct bytes key_between(struct buffer *out, struct bytes lower, struct bytes upper);
/* Adds `step`, of at most 255 either way, to the key's first `size` bytes, read as a number. */
struct bytes key_moved(struct buffer *out, struct bytes key, size_t size, int step);
