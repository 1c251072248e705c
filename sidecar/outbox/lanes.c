/* Chooses the rows to load: it sorts listings into lanes, and picks from those that have room. */
#include "sidecar/outbox/lane.h"

enum {
    LANES_MAX = 1024,
    PATIENCE_MS = 500, /* How long one lane that gets nowhere may keep the next listing waiting. */
    RECALL_MS = 5000,  /* The rows of a lane that is set aside may have been deleted meanwhile. */
    IDLE_MS = 10000,
};

#define BATCH_SIZE_MAX MIB

static void tell_change(void *context)
{
    const struct lanes *lanes = context;

    lanes->parts.changed(lanes->parts.context);
}

static void forget_listed(struct lane *lane)
{
    free(lane->stubs);
    lane->stubs = NULL;
    lane->next = lane->count = lane->capacity = 0;
    list_remove(&lane->link);
    lane->lanes->tally.waiting--;
}

/* `first` is the first row that it leaves in the table. */
static void set_aside(struct lanes *lanes, struct lane *lane, struct stub first)
{
    lane->resume_after = MIN(lanes->parts.scan->position, first.id - 1);
    lane->left = first;
    lane->progress_ms = lanes_now_ms(lanes);
    if (lane->is_aside)
        return;
    if (lane->count > 0)
        forget_listed(lane);
    lane->is_aside = true;
    list_append(&lanes->aside, &lane->link);
    lanes->tally.aside++;
}

static void bring_back(struct lanes *lanes, struct lane *lane)
{
    lane->is_aside = false;
    lane->progress_ms = lanes_now_ms(lanes);
    list_remove(&lane->link);
    lanes->tally.aside--;
    scan_rewind(lanes->parts.scan, lane->resume_after);
}

static void free_idle_lanes(struct lanes *lanes, uint64_t idle_ms)
{
    for (struct lane *lane = lanes->by_topic, *next; lane != NULL; lane = next) {
        next = lane->hh.next;
        if (lane->held > 0 || !list_is_empty(&lane->link) ||
            lanes_now_ms(lanes) - lane->progress_ms < idle_ms)
            continue;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that the head moves on. */
        HASH_DEL(lanes->by_topic, lane);
        if (lane->feed != NULL)
            kafka_feed_close(lane->feed);
        free(lane);
    }
}

static void end_unloading(struct lanes *lanes)
{
    for (struct lane *lane = lanes->by_topic; lane != NULL && lanes->unloading > 0;
         lane = lane->hh.next) {
        if (!lane->is_unloading || lane->sending > 0)
            continue;
        lane->is_unloading = false;
        lanes->unloading--;
        if (list_is_empty(&lane->sent))
            continue;
        set_aside(lanes, lane, LIST_FIRST(&lane->sent, struct row, link)->stub);
        lane->resume_after = ID_START; /* Rows that committed late were sent after higher ids. */
        flight_release_all(lanes, &lane->sent);
    }
}

bool lanes_review(struct lanes *lanes)
{
    end_unloading(lanes);
    room_share_out(lanes);
    LIST_EACH (link, &lanes->waiting) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);
        bool in_trouble = lane_trouble(lane) != NULL;

        if (!room_for_next(lane, in_trouble) &&
            (in_trouble || lanes_now_ms(lanes) - lane->progress_ms >= PATIENCE_MS))
            set_aside(lanes, lane, *lane_next(lane));
    }
    size_t aside = lanes->tally.aside;

    LIST_EACH (link, &lanes->aside) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);

        if (room_for_next(lane, lane_trouble(lane) != NULL))
            bring_back(lanes, lane);
    }
    if (lanes_now_ms(lanes) >= lanes->sweep_due_ms) {
        lanes->sweep_due_ms = lanes_now_ms(lanes) + IDLE_MS;
        free_idle_lanes(lanes, IDLE_MS);
    }
    return lanes->tally.aside < aside;
}

void lanes_plan_listing(struct lanes *lanes, struct listing *listing)
{
    scan_plan(lanes->parts.scan, listing, lanes->tally.held, lanes_now_ms(lanes));
    LIST_EACH (link, &lanes->aside) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);

        if (listing->after == ID_START && lanes_now_ms(lanes) - lane->progress_ms >= RECALL_MS &&
            lane->held == 0 && !lanes->tally.is_crowded)
            bring_back(lanes, lane);
        else
            pack_bytes(&listing->skipped, lane->topic);
    }
}

/* NULL if there are too many. */
static struct lane *obtain_lane(struct lanes *lanes, struct bytes topic)
{
    struct lane *lane = NULL;
    struct error ignored;

    HASH_FIND(hh, lanes->by_topic, topic.data, topic.size, lane);
    if (lane != NULL)
        return lane;
    if (HASH_COUNT(lanes->by_topic) >= LANES_MAX)
        free_idle_lanes(lanes, 0);
    if (HASH_COUNT(lanes->by_topic) >= LANES_MAX)
        return NULL;
    lane = memory_zeroed(1, sizeof(*lane) + topic.size);
    lane->lanes = lanes;
    lane->topic = bytes_at(memcpy(lane->name, topic.data, topic.size), topic.size);
    if (topic_check(topic, &ignored) == 0)
        lane->feed = kafka_feed_open(lanes->parts.writer, topic, tell_change, lanes);
    list_init(&lane->link);
    list_init(&lane->sent);
    HASH_ADD_KEYPTR(hh, lanes->by_topic, lane->name, topic.size, lane);
    return lane;
}

static bool is_held(struct lanes *lanes, const struct stub *stub, struct bytes topic)
{
    struct row *row = NULL;

    HASH_FIND(hh, lanes->by_id, &stub->id, sizeof(stub->id), row);
    if (row == NULL)
        return false;
    if (memcmp(&row->stub, stub, sizeof(*stub)) == 0 && bytes_equal(row->topic, topic))
        return true;
    flight_unlist(lanes, row);
    row->is_superseded = true;
    return false;
}

static void add_listed(struct lanes *lanes, struct lane *lane, const struct stub *stub)
{
    if (lane->count == 0) {
        lane->progress_ms = lanes_now_ms(lanes);
        list_append(&lanes->waiting, &lane->link);
        lanes->tally.waiting++;
    }
    lane->stubs = memory_grow(lane->stubs, &lane->capacity, lane->count + 1, sizeof(*stub));
    lane->stubs[lane->count++] = *stub;
}

/* A settled id has been used after all, so there may be rows below any position. */
static void forget_positions(struct lanes *lanes)
{
    LIST_EACH (link, &lanes->aside)
        CONTAINER_OF(link, struct lane, link)->resume_after = ID_START;
}

struct intake lanes_take_listing(struct lanes *lanes, const struct listing *listing)
{
    struct unpacker topics = {buffer_bytes(&listing->topics)};
    struct intake intake = {.first_new = INT64_MAX};

    lanes->tally.is_crowded = false;
    for (; intake.count < listing->count; intake.count++) {
        const struct stub *stub = &listing->stubs[intake.count];
        struct bytes topic = unpack_bytes(&topics);

        if (is_held(lanes, stub, topic))
            continue;
        struct lane *lane = obtain_lane(lanes, topic);

        if (lane == NULL) {
            lanes->tally.is_crowded = true;
            break;
        }
        if (lane->is_aside)
            continue; /* The database did not know its name again. */
        intake.first_new = MIN(intake.first_new, stub->id);
        if (listing->after != ID_START && stub->id <= lanes->parts.scan->position)
            break; /* Earlier rows of its key may lie before the listing's start. */
        add_listed(lanes, lane, stub);
    }
    if (intake.first_new <= lanes->parts.scan->position)
        forget_positions(lanes);
    return intake;
}

static struct row *pick_row(struct lanes *lanes, struct lane *lane)
{
    struct row *row = NEW(struct row);

    row->stub = lane->stubs[lane->next++];
    row->topic = lane->topic;
    row->lane = lane;
    list_init(&row->link);
    HASH_ADD(hh, lanes->by_id, stub.id, sizeof(row->stub.id), row);
    lanes->tally.held++;
    lane->progress_ms = lanes_now_ms(lanes);
    room_take(row);
    return row;
}

static bool is_full(const struct batch *batch, size_t size)
{
    return batch->count == BATCH_ROWS_MAX || size >= BATCH_SIZE_MAX;
}

/* Adds the size of what it picks to `*size`. */
static void pick_from(struct lanes *lanes, struct lane *lane, struct batch *batch, size_t *size)
{
    bool in_trouble = lane_trouble(lane) != NULL;

    while (lane->next < lane->count && !is_full(batch, *size) && room_for_next(lane, in_trouble)) {
        struct row *row = pick_row(lanes, lane);

        if (row->is_oversized) {
            lane->is_proven = true;
            list_append(&lanes->oversized, &row->link);
        } else {
            batch->rows[batch->count++] = row;
            *size += row->stub.size;
        }
    }
    list_remove(&lane->link);
    list_append(&lanes->waiting, &lane->link);
    if (lane->next == lane->count)
        forget_listed(lane);
}

void lanes_pick(struct lanes *lanes, struct batch *batch)
{
    size_t size = 0;

    for (size_t turns = lanes->tally.waiting; turns > 0 && !is_full(batch, size); turns--)
        pick_from(lanes, LIST_FIRST(&lanes->waiting, struct lane, link), batch, &size);
    if (batch->count == BATCH_ROWS_MAX || list_is_empty(&lanes->oversized) ||
        !room_for_unfit(lanes))
        return;
    struct row *row = LIST_FIRST(&lanes->oversized, struct row, link);

    list_remove(&row->link);
    room_take_unfit(row, ROW_PART_SIZE);
    batch->rows[batch->count++] = row;
}

/* Confirmed rows are not deleted later: another relay may have sent only some of them again. */
void lanes_clear(struct lanes *lanes)
{
    lanes->withdrawing = lanes->tally.is_crowded = false;
    lanes->unloading = 0;
    flight_release_all(lanes, &lanes->oversized);
    flight_release_all(lanes, &lanes->finished);
    for (struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        lane->is_unloading = false;
        flight_release_all(lanes, &lane->sent);
        if (lane->is_aside)
            bring_back(lanes, lane);
        else if (lane->count > 0)
            forget_listed(lane);
    }
    free_idle_lanes(lanes, 0);
}

bool lanes_are_moving(const struct lanes *lanes)
{
    for (const struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next)
        if ((lane->held > 0 || lane->count > 0) && lane_trouble(lane) == NULL)
            return true;
    return false;
}

const struct lanes_tally *lanes_tally(const struct lanes *lanes)
{
    return &lanes->tally;
}

struct lanes *lanes_new(const struct lanes_parts *parts)
{
    struct lanes *lanes = NEW(struct lanes);

    lanes->parts = *parts;
    list_init(&lanes->waiting);
    list_init(&lanes->aside);
    list_init(&lanes->oversized);
    list_init(&lanes->finished);
    return lanes;
}
