/* Bounds the memory of loaded rows. The writer budgets only for topics that flow, so topics in
 * trouble and rows on their way to the dead letters have budgets here. */
#include "sidecar/outbox/lane.h"

/* Each may be passed by one row. */
#define HELD_SIZE_MAX (16 * MIB)
#define UNFIT_SIZE_MAX MIB
/* Above the first, of all rows, topics in trouble take turns. They keep no more than the second. */
#define HELD_SIZE_EASY (4 * MIB)
#define TROUBLED_SIZE_MAX (6 * MIB)

enum {
    UNFIT_OVERHEAD = 4096, /* What a dead letter costs beyond its message. */
    TURN_MS = 3000,        /* Longer than the writer waits between attempts. */
};

static bool is_oversized(const struct lane *lane, const struct stub *stub)
{
    return stub->size > lane->lanes->parts.max_row_size;
}

static bool looks_unfit(const struct lane *lane, const struct stub *stub)
{
    return lane->feed == NULL || stub->size > lane->lanes->parts.max_message_size;
}

static size_t cost_of(const struct row *row)
{
    return row->is_oversized ? 0 : row->stub.size;
}

/* Not what holds up every topic, such as an outage: the writer's budget still applies then. */
static bool has_own_trouble(const struct lane *lane)
{
    const char *trouble = lane_trouble(lane);

    return trouble != NULL &&
           trouble != kafka_writer_topic_trouble(lane->lanes->parts.writer, BYTES(""));
}

bool room_for_unfit(const struct lanes *lanes)
{
    return lanes->unfit_size < UNFIT_SIZE_MAX;
}

/* A topic that has taken nothing yet gets one row, so many denied topics cost little memory. */
bool room_for_next(const struct lane *lane, bool in_trouble)
{
    const struct lanes *lanes = lane->lanes;
    const struct stub *next = lane_next(lane);

    if (lane->feed == NULL)
        return room_for_unfit(lanes);
    if (!kafka_feed_has_room(lane->feed) || lane->is_unloading || lanes->held_size >= HELD_SIZE_MAX)
        return false;
    if (looks_unfit(lane, next) && !is_oversized(lane, next) && !room_for_unfit(lanes))
        return false;
    if (in_trouble)
        return lane->held == 0 &&
               (lane->has_turn || lanes->held_size < HELD_SIZE_EASY || !has_own_trouble(lane));
    return lane->held == 0 || lane->is_proven;
}

void room_take_unfit(struct row *row, size_t size)
{
    row->unfit_size = size + UNFIT_OVERHEAD;
    row->lane->lanes->unfit_size += row->unfit_size;
}

void room_free_unfit(struct row *row)
{
    row->lane->lanes->unfit_size -= row->unfit_size;
    row->unfit_size = 0;
}

void room_take(struct row *row)
{
    struct lane *lane = row->lane;

    row->is_oversized = is_oversized(lane, &row->stub);
    lane->held++;
    lane->held_size += cost_of(row);
    lane->lanes->held_size += cost_of(row);
    if (lane->feed != NULL)
        kafka_feed_hold(lane->feed, cost_of(row), 1);
    if (!row->is_oversized && looks_unfit(lane, &row->stub))
        room_take_unfit(row, row->stub.size);
}

void room_free(struct row *row)
{
    struct lane *lane = row->lane;

    lane->held--;
    lane->held_size -= cost_of(row);
    lane->lanes->held_size -= cost_of(row);
    if (lane->feed != NULL)
        kafka_feed_release(lane->feed, cost_of(row), 1);
    room_free_unfit(row);
}

static void begin_unloading(struct lane *lane)
{
    if (lane->is_unloading || lane->sending == 0)
        return;
    lane->is_unloading = true;
    lane->lanes->unloading++;
    kafka_writer_withdraw(lane->lanes->parts.writer, lane->topic);
}

/* Only a send can show that a denied topic is allowed again. */
static bool wants_turn(const struct lane *lane)
{
    return lane->held == 0 && !list_is_empty(&lane->link) && kafka_feed_has_room(lane->feed);
}

void room_share_out(struct lanes *lanes)
{
    struct lane *holder = NULL;
    struct lane *next = NULL;
    size_t troubled_size = 0;

    if (lanes->held_size < HELD_SIZE_EASY)
        return;
    for (struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        if (lane->feed == NULL || !has_own_trouble(lane))
            lane->has_turn = false;
        else if (lane->has_turn)
            holder = lane;
        else if (wants_turn(lane))
            next = next == NULL || lane->turn_ms < next->turn_ms ? lane : next;
        else if (troubled_size + lane->held_size > TROUBLED_SIZE_MAX)
            begin_unloading(lane);
        else
            troubled_size += lane->held_size;
    }
    if (next == NULL || (holder != NULL && lanes_now_ms(lanes) - holder->turn_ms < TURN_MS))
        return;
    if (holder != NULL)
        holder->has_turn = false;
    next->has_turn = true;
    next->turn_ms = lanes_now_ms(lanes);
}
