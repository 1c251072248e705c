/* How far the catalog has read the dead-letter topic, and whether reading on from there is sound.
 * It is not once records that it has read are deleted, or records that it has not read, which may
 * have been tombstones. No I/O; any thread. A zeroed bookmark is at the start. */
#pragma once

#include "sidecar/deadletter/catalog.h"

struct partition_mark {
    int64_t first_offset; /* The partition's, when the reading began. */
    int64_t next_offset;
    int64_t end_offset;
    /* A reading from the start misses nothing by the gaps that were there before it. */
    int64_t harmless_gaps_until;
};

/* A record that was read. While it is still there, the topic is the same one. */
struct letter_anchor {
    struct letter_place place;
    uint64_t fingerprint; /* 0 if there is no anchor. */
};

struct letter_bookmark {
    struct partition_mark *partitions;
    size_t count;
    struct letter_anchor anchor;
};

struct letter_anchor letter_anchor_of(const struct message *record, int64_t offset);

void letter_bookmark_free(struct letter_bookmark *bookmark);
int64_t letter_bookmark_position(const struct letter_bookmark *bookmark, int32_t partition);

/* These three return false if the catalog must be built again. */
bool letter_bookmark_see_bounds(struct letter_bookmark *bookmark, int32_t partition,
                                int64_t first_offset, int64_t end_offset);
bool letter_bookmark_see_record(struct letter_bookmark *bookmark, struct letter_place place);
bool letter_bookmark_skip_to(struct letter_bookmark *bookmark, struct letter_place place);

/* The reading broke off, and may stay so for longer than Kafka keeps tombstones. */
void letter_bookmark_interrupt(struct letter_bookmark *bookmark);

/* In offsets, as of the last bounds. */
struct letter_progress {
    uint64_t read;
    uint64_t total;
};

struct letter_progress letter_bookmark_progress(const struct letter_bookmark *bookmark);

/* Unpacking is false for a bookmark of another topic, and counts as an interruption. */
void letter_bookmark_pack(struct buffer *out, const struct letter_bookmark *bookmark,
                          const char *topic);
bool letter_bookmark_unpack(struct bytes packed, const char *topic, struct letter_bookmark *out);
