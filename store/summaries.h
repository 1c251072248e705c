/* A summary is one small entry that holds the counts and bounds of a queue, table or schedule. It
 * is written with each change, so that opening the journal reads the summaries and nothing else.
 * docs/journal.md describes them. Any thread. */
#pragma once

#include "store/database.h"
#include "store/keys.h"

/* A place between two records of a queue. `offset` counts the quota taken by all before it, so the
 * size of any stretch is a subtraction, also across a gap. */
struct position {
    uint64_t serial;
    uint64_t offset;
};

/* A stretch of a queue. It heads each chunk, and is the summary of the whole queue. */
struct extent {
    struct position start;
    struct position end;
    int64_t appended_ms; /* Of its first record. */
};

struct table_summary {
    uint64_t generation;
    uint64_t newer_size;
    uint64_t older_size;
    uint64_t age_ms; /* Of the newer generation, in running time. */
};

struct schedule_summary {
    uint64_t count;
    uint64_t size;
    uint64_t next_number;
    uint64_t first_due_ms;
};

/* These replace the contents of `out`, and return them. */
struct bytes extent_pack(struct buffer *out, struct extent extent);
struct bytes table_summary_pack(struct buffer *out, struct table_summary summary);
struct bytes schedule_summary_pack(struct buffer *out, struct schedule_summary summary);

/* Null bytes give zeros. */
struct extent extent_unpack(struct unpacker *in);
struct table_summary table_summary_unpack(struct bytes value);
struct schedule_summary schedule_summary_unpack(struct bytes value);

/* Splits the value of a chunk. False if it is not one. */
bool chunk_unpack(struct bytes value, struct extent *extent, struct bytes *records);

/* What an entry of a table or schedule takes of its budget. */
static inline size_t entry_size(struct bytes key, struct bytes value)
{
    return key.size + value.size + ENTRY_OVERHEAD;
}

/* Writes every summary anew from the entries, since damage may have taken it. Blocks. */
int summaries_rebuild(struct database *database, struct error *err);
