/* One partition's unfinished messages, and the commit that describes them. No I/O.
 *
 * Acks take no memory: an offset that was fetched and is not among the unfinished is done. Marks
 * inherited from the previous owner stay in their encoded form until fetching reaches them. */
#pragma once

#include "sidecar/deliver/delivery.h"

struct ack_window {
    struct list unfinished; /* By offset. */
    int64_t next_offset;    /* The first that is not fetched yet. */
    int64_t touched_end;    /* No fetched message from here on is done or has failed. */

    struct buffer inherited_metadata;
    struct mark_reader inherited;
    struct mark ahead; /* The inherited mark that holds `next_offset`, unless it ends by then. */
};

/* Starts from a commit, which anyone may have made. */
void ack_window_open(struct ack_window *window, int64_t committed, struct bytes metadata,
                     struct moment now);
/* The deliveries must be finished first. */
void ack_window_close(struct ack_window *window);

/* Says that no record is still to come below `next_offset`. */
void ack_window_advance(struct ack_window *window, int64_t next_offset);

/* Says that the record at `offset` has arrived, and returns what the previous owner knew of it.
 * It counts as done unless ack_window_add follows. */
struct mark ack_window_reach(struct ack_window *window, int64_t offset);
void ack_window_add(struct ack_window *window, struct delivery *delivery);

/* Says that the message at `offset` has failed, or was done without being added. */
void ack_window_touch(struct ack_window *window, int64_t offset);
void ack_window_finish(struct ack_window *window, struct delivery *delivery);

/* The unfinished message with the lowest offset, or NULL. */
struct delivery *ack_window_oldest(const struct ack_window *window);

/* Returns the offset to commit, and appends its metadata. */
int64_t ack_window_commit(const struct ack_window *window, struct moment now,
                          struct buffer *metadata);

/* How many offsets below `end` are neither fetched nor known to be done. */
uint64_t ack_window_unfetched(const struct ack_window *window, int64_t end);
