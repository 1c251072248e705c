/* What the parts of the lanes share: lanes.c chooses rows, room.c bounds their memory, and flight.c
 * sees them through. Private to these and report.c. */
#pragma once

#include "sidecar/kafka/feed.h"
#include "sidecar/outbox/lanes.h"

struct lane {
    struct lanes *lanes;
    UT_hash_handle hh;
    struct bytes topic;
    struct kafka_feed *feed; /* NULL for a name that no topic can have. */
    struct list link;        /* Among those that are waiting, or set aside. */
    uint64_t progress_ms;

    struct stub *stubs; /* Listed; those from `next` on are still to be picked. */
    size_t next;
    size_t count;
    size_t capacity;

    struct list sent; /* Oldest first. */
    size_t sending;   /* Of these, with the writer. */
    size_t held;
    size_t held_size;
    bool is_proven; /* A row was confirmed, or parked: that one must not keep the next waiting. */

    bool is_aside;
    int64_t resume_after;
    struct stub left; /* The first row that it left in the table. */

    bool has_turn; /* It may load a row although its topic is in trouble and memory is short. */
    uint64_t turn_ms;
    bool is_unloading; /* Its sent rows go back to the table once the writer has returned them. */
    char name[];
};

struct lanes {
    struct lanes_parts parts;
    struct lanes_tally tally;
    struct lane *by_topic;
    struct row *by_id;
    struct list waiting;
    struct list aside;
    struct list oversized; /* Rows whose next part is to be loaded. */
    struct list finished;  /* Rows. */
    uint64_t sweep_due_ms;
    bool withdrawing;

    size_t held_size;
    size_t unfit_size; /* Of the rows that are expected to become dead letters. */
    size_t unloading;  /* Lanes. */
};

static inline uint64_t lanes_now_ms(const struct lanes *lanes)
{
    return uv_now(lanes->parts.loop);
}

static inline const char *lane_trouble(const struct lane *lane)
{
    return kafka_writer_topic_trouble(lane->lanes->parts.writer, lane->topic);
}

/* The row that it would pick next. Only of a lane that is waiting, or set aside. */
static inline const struct stub *lane_next(const struct lane *lane)
{
    return lane->is_aside ? &lane->left : &lane->stubs[lane->next];
}

/* room.c */

bool room_for_next(const struct lane *lane, bool in_trouble);
bool room_for_unfit(const struct lanes *lanes);

/* For a row from its picking to its release. */
void room_take(struct row *row);
void room_free(struct row *row);
/* For as long as a row that is likely to become a dead letter, or a part of one, is in memory. */
void room_take_unfit(struct row *row, size_t size);
void room_free_unfit(struct row *row);

/* Has topics in trouble take turns, and begins to unload those that hold too much. */
void room_share_out(struct lanes *lanes);

/* flight.c */

/* Listings no longer pass the row. */
void flight_unlist(struct lanes *lanes, struct row *row);
/* Frees a list of rows. They stay in the table. */
void flight_release_all(struct lanes *lanes, struct list *rows);
