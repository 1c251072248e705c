/* The rows that the relay has taken on, in one lane for each topic. Private to this folder. Loop
 * thread only.
 *
 *   listed ─▶ picked ─▶ launched ─▶ confirmed, or parked ─▶ finished ─▶ released
 *
 * A lane picks rows while there is room for them. One that gets nowhere is set aside: it
 * forgets what was listed, and listings leave its topic out until it has room again. */
#pragma once

#include "sidecar/message/park.h"
#include "sidecar/outbox/row.h"
#include "sidecar/outbox/scan.h"

struct lanes_parts {
    uv_loop_t *loop;
    struct kafka_writer *writer; /* For the lanes alone. */
    struct park park;
    uint64_t max_row_size;
    uint64_t max_message_size;
    struct scan *scan; /* Rewound when a lane comes back. */
    done_fn *changed;  /* There may be more to do. It must not call back. */
    void *context;
};

struct lanes_tally {
    size_t held;    /* Rows that a listing may show again. */
    size_t sending; /* With the writer. */
    size_t parking;
    size_t waiting;  /* Lanes with listed rows. */
    size_t aside;    /* Lanes. */
    bool is_crowded; /* The last listing had a topic too many. */
    uint64_t relayed_total;
    uint64_t parked_total;
};

struct lanes;

struct lanes *lanes_new(const struct lanes_parts *parts);
const struct lanes_tally *lanes_tally(const struct lanes *lanes);

/* Sets lanes aside and brings them back, which must not happen during a listing. True if one came
 * back, so that there are rows to list. */
bool lanes_review(struct lanes *lanes);

/* Only while no lane is waiting. */
void lanes_plan_listing(struct lanes *lanes, struct listing *listing);
struct intake lanes_take_listing(struct lanes *lanes, const struct listing *listing);

/* Each fills an empty batch, whose rows must then be launched or released. */
void lanes_pick(struct lanes *lanes, struct batch *batch);
void lanes_take_finished(struct lanes *lanes, struct batch *batch);

/* Both empty the batch. */
void lanes_launch(struct lanes *lanes, struct batch *batch);
void lanes_release(struct lanes *lanes, struct batch *batch);

/* Once, when the lock is gone. When nothing is being sent, lanes_clear must follow. */
void lanes_withdraw(struct lanes *lanes);
void lanes_clear(struct lanes *lanes);

/* Whether rows are on their way, to a topic that is not known to be in trouble. */
bool lanes_are_moving(const struct lanes *lanes);
