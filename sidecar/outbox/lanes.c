#include "sidecar/outbox/lanes.h"

#include "base/clock.h"
#include "base/log.h"
#include "sidecar/kafka/feed.h"

enum {
    LANES_MAX = 1024,
    PATIENCE_MS = 500, /* How long one lane that gets nowhere may keep the next listing waiting. */
    RECALL_MS = 5000,  /* The rows of a lane that is set aside may have been deleted meanwhile. */
    IDLE_MS = 10000,
    UNFIT_ROWS_MAX = 64,
    TOPICS_SHOWN_MAX = 100,
};

#define BATCH_SIZE_MAX MIB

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
    size_t held;
    size_t held_size;
    bool is_proven; /* A row was confirmed, or parked: that one must not keep the next waiting. */

    bool is_aside;
    int64_t resume_after;
    int64_t left_us; /* The time of the first row that it left in the table, or 0. */
    char name[];
};

struct lanes {
    struct lanes_parts parts;
    struct lanes_tally tally;
    struct lane *by_topic;
    struct row *by_id;
    struct list waiting;
    struct list aside;
    struct list finished; /* Rows. */
    uint64_t sweep_due_ms;
    bool withdrawing;
};

static uint64_t now_ms(const struct lanes *lanes)
{
    return uv_now(lanes->parts.loop);
}

static void tell_change(void *context)
{
    const struct lanes *lanes = context;

    lanes->parts.changed(lanes->parts.context);
}

static const char *trouble_of(const struct lane *lane)
{
    return kafka_writer_topic_trouble(lane->lanes->parts.writer, lane->topic);
}

/* A topic that has taken nothing yet gets one row, so many denied topics cost little memory. */
static bool has_room(const struct lane *lane, bool in_trouble)
{
    if (lane->feed == NULL)
        return lane->held < UNFIT_ROWS_MAX && lane->held_size < BATCH_SIZE_MAX;
    return kafka_feed_has_room(lane->feed) && (lane->held == 0 || (lane->is_proven && !in_trouble));
}

static void forget_listed(struct lane *lane)
{
    free(lane->stubs);
    lane->stubs = NULL;
    lane->next = lane->count = lane->capacity = 0;
    list_remove(&lane->link);
    lane->lanes->tally.waiting--;
}

static void set_aside(struct lanes *lanes, struct lane *lane)
{
    const struct stub *first = &lane->stubs[lane->next];

    lane->is_aside = true;
    lane->resume_after = MIN(lanes->parts.scan->position, first->id - 1);
    lane->left_us = first->created_us;
    lane->progress_ms = now_ms(lanes);
    forget_listed(lane);
    list_append(&lanes->aside, &lane->link);
    lanes->tally.aside++;
}

static void bring_back(struct lanes *lanes, struct lane *lane)
{
    lane->is_aside = false;
    lane->progress_ms = now_ms(lanes);
    list_remove(&lane->link);
    lanes->tally.aside--;
    scan_rewind(lanes->parts.scan, lane->resume_after);
}

static void free_idle_lanes(struct lanes *lanes, uint64_t idle_ms)
{
    for (struct lane *lane = lanes->by_topic, *next; lane != NULL; lane = next) {
        next = lane->hh.next;
        if (lane->held > 0 || !list_is_empty(&lane->link) ||
            now_ms(lanes) - lane->progress_ms < idle_ms)
            continue;
        HASH_DEL(lanes->by_topic, lane);
        if (lane->feed != NULL)
            kafka_feed_close(lane->feed);
        free(lane);
    }
}

bool lanes_review(struct lanes *lanes)
{
    LIST_EACH (link, &lanes->waiting) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);
        bool in_trouble = trouble_of(lane) != NULL;

        if (!has_room(lane, in_trouble) &&
            (in_trouble || now_ms(lanes) - lane->progress_ms >= PATIENCE_MS))
            set_aside(lanes, lane);
    }
    size_t aside = lanes->tally.aside;

    LIST_EACH (link, &lanes->aside) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);

        if (has_room(lane, trouble_of(lane) != NULL))
            bring_back(lanes, lane);
    }
    if (now_ms(lanes) >= lanes->sweep_due_ms) {
        lanes->sweep_due_ms = now_ms(lanes) + IDLE_MS;
        free_idle_lanes(lanes, IDLE_MS);
    }
    return lanes->tally.aside < aside;
}

void lanes_plan_listing(struct lanes *lanes, struct listing *listing)
{
    scan_plan(lanes->parts.scan, listing, lanes->tally.held, now_ms(lanes));
    LIST_EACH (link, &lanes->aside) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);

        if (listing->after == ID_START && now_ms(lanes) - lane->progress_ms >= RECALL_MS &&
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

static void unlist_row(struct lanes *lanes, struct row *row)
{
    HASH_DEL(lanes->by_id, row);
    lanes->tally.held--;
}

static bool is_held(struct lanes *lanes, const struct stub *stub, struct bytes topic)
{
    struct row *row = NULL;

    HASH_FIND(hh, lanes->by_id, &stub->id, sizeof(stub->id), row);
    if (row == NULL)
        return false;
    if (memcmp(&row->stub, stub, sizeof(*stub)) == 0 &&
        (row->lane == NULL || bytes_equal(row->topic, topic)))
        return true;
    unlist_row(lanes, row);
    row->is_superseded = true;
    if (row->lane == NULL)
        free(row);
    return false;
}

static void add_listed(struct lanes *lanes, struct lane *lane, const struct stub *stub)
{
    if (lane->count == 0) {
        lane->progress_ms = now_ms(lanes);
        list_append(&lanes->waiting, &lane->link);
        lanes->tally.waiting++;
    }
    lane->stubs = memory_grow(lane->stubs, &lane->capacity, lane->count + 1, sizeof(*stub));
    lane->stubs[lane->count++] = *stub;
}

struct intake lanes_take_listing(struct lanes *lanes, const struct listing *listing)
{
    struct unpacker topics = {buffer_bytes(&listing->topics)};
    struct intake intake = {.first_new = INT64_MAX};

    for (; intake.count < listing->count; intake.count++) {
        const struct stub *stub = &listing->stubs[intake.count];
        struct bytes topic = unpack_bytes(&topics);

        if (is_held(lanes, stub, topic))
            continue;
        struct lane *lane = obtain_lane(lanes, topic);

        if (lane == NULL)
            break;
        if (lane->is_aside)
            continue; /* The database did not know its name again. */
        intake.first_new = MIN(intake.first_new, stub->id);
        add_listed(lanes, lane, stub);
    }
    lanes->tally.is_crowded = intake.count < listing->count;
    return intake;
}

static size_t cost_of(const struct row *row)
{
    return row->is_oversized ? 0 : row->stub.size;
}

static struct row *pick_row(struct lanes *lanes, struct lane *lane)
{
    struct row *row = NEW(struct row);

    row->stub = lane->stubs[lane->next++];
    row->topic = lane->topic;
    row->is_oversized = row->stub.size > lanes->parts.max_row_size;
    row->lane = lane;
    list_init(&row->link);
    HASH_ADD(hh, lanes->by_id, stub.id, sizeof(row->stub.id), row);
    lanes->tally.held++;
    lane->held++;
    lane->held_size += cost_of(row);
    lane->progress_ms = now_ms(lanes);
    if (lane->feed != NULL)
        kafka_feed_hold(lane->feed, cost_of(row), 1);
    return row;
}

void lanes_pick(struct lanes *lanes, struct batch *batch)
{
    size_t size = 0;

    for (size_t turns = lanes->tally.waiting; turns > 0; turns--) {
        struct lane *lane = LIST_FIRST(&lanes->waiting, struct lane, link);
        bool in_trouble = trouble_of(lane) != NULL;

        if (batch->count == BATCH_ROWS_MAX || size >= BATCH_SIZE_MAX)
            return;
        while (lane->next < lane->count && batch->count < BATCH_ROWS_MAX && size < BATCH_SIZE_MAX &&
               has_room(lane, in_trouble)) {
            batch->rows[batch->count] = pick_row(lanes, lane);
            size += cost_of(batch->rows[batch->count++]);
        }
        list_remove(&lane->link);
        list_append(&lanes->waiting, &lane->link);
        if (lane->next == lane->count)
            forget_listed(lane);
    }
}

static void leave_lane(struct row *row)
{
    struct lane *lane = row->lane;

    lane->held--;
    lane->held_size -= cost_of(row);
    lane->progress_ms = now_ms(lane->lanes);
    if (lane->feed != NULL)
        kafka_feed_release(lane->feed, cost_of(row), 1);
    list_remove(&row->link);
    row_unload(row);
    row->lane = NULL;
}

static void release_row(struct lanes *lanes, struct row *row)
{
    leave_lane(row);
    if (!row->is_superseded)
        unlist_row(lanes, row);
    free(row);
}

void lanes_release(struct lanes *lanes, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        release_row(lanes, batch->rows[i]);
    batch->count = 0;
}

static void on_parked(void *context)
{
    struct row *row = context;
    struct lanes *lanes = row->lane->lanes;

    lanes->tally.parking--;
    lanes->tally.parked_total++;
    if (row->is_oversized && !row->is_superseded)
        leave_lane(row); /* It stays held, so that listings pass it. */
    else
        list_append(&lanes->finished, &row->link);
    tell_change(lanes);
}

static void park(struct lanes *lanes, struct row *row, const char *reason)
{
    row->lane->is_proven = true;
    lanes->tally.parking++;
    park_unpublished(&lanes->parts.park, &row->send.message, bytes_of(reason), on_parked, row);
}

/* A lane's rows finish in order, so whatever is sent again runs on to each key's newest message. */
static void finish_confirmed(struct lane *lane)
{
    LIST_EACH (link, &lane->sent) {
        if (!CONTAINER_OF(link, struct row, link)->is_confirmed)
            return;
        list_remove(link);
        list_append(&lane->lanes->finished, link);
    }
}

static void on_sent(struct kafka_send *send, const struct kafka_result *result)
{
    struct row *row = CONTAINER_OF(send, struct row, send);
    struct lane *lane = row->lane;
    struct lanes *lanes = lane->lanes;

    lanes->tally.sending--;
    tell_change(lanes);
    if (lanes->withdrawing)
        return;
    if (result->outcome == KAFKA_CONFIRMED) {
        row->is_confirmed = lane->is_proven = true;
        lanes->tally.relayed_total++;
    } else {
        list_remove(&row->link);
        park(lanes, row, result->reason);
    }
    finish_confirmed(lane);
}

void lanes_launch(struct lanes *lanes, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct row *row = batch->rows[i];

        if (row->memory == NULL) {
            release_row(lanes, row);
        } else if (row->fault != NULL) {
            park(lanes, row, row->fault);
        } else {
            row->send.done = on_sent;
            list_append(&row->lane->sent, &row->link);
            lanes->tally.sending++;
            kafka_writer_send(lanes->parts.writer, &row->send);
        }
    }
    batch->count = 0;
}

void lanes_take_finished(struct lanes *lanes, struct batch *batch)
{
    while (!list_is_empty(&lanes->finished) && batch->count < BATCH_ROWS_MAX) {
        struct row *row = LIST_FIRST(&lanes->finished, struct row, link);

        list_remove(&row->link);
        batch->rows[batch->count++] = row;
    }
}

void lanes_withdraw(struct lanes *lanes)
{
    lanes->withdrawing = true;
    for (const struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        LIST_EACH (link, &lane->sent) {
            struct row *row = CONTAINER_OF(link, struct row, link);

            if (!row->is_confirmed)
                kafka_writer_recall(lanes->parts.writer, &row->send);
        }
    }
}

static void release_all(struct lanes *lanes, struct list *rows)
{
    LIST_EACH (link, rows)
        release_row(lanes, CONTAINER_OF(link, struct row, link));
}

/* Confirmed rows are not deleted later: another relay may have sent only some of them again. */
void lanes_clear(struct lanes *lanes)
{
    lanes->withdrawing = lanes->tally.is_crowded = false;
    release_all(lanes, &lanes->finished);
    for (struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        release_all(lanes, &lane->sent);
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
        if ((lane->held > 0 || lane->count > 0) && trouble_of(lane) == NULL)
            return true;
    return false;
}

static int64_t oldest_ms_of(const struct lane *lane)
{
    if (!list_is_empty(&lane->sent))
        return LIST_FIRST(&lane->sent, struct row, link)->stub.created_us / 1000;
    if (lane->count > 0)
        return lane->stubs[lane->next].created_us / 1000;
    return lane->is_aside ? lane->left_us / 1000 : 0;
}

int64_t lanes_oldest_ms(const struct lanes *lanes)
{
    int64_t oldest_ms = 0;

    for (const struct lane *lane = lanes->by_topic; lane != NULL; lane = lane->hh.next) {
        int64_t ms = oldest_ms_of(lane);

        if (ms != 0 && (oldest_ms == 0 || ms < oldest_ms))
            oldest_ms = ms;
    }
    return oldest_ms;
}

json_t *lanes_status(const struct lanes *lanes)
{
    json_t *topics = json_array();

    for (const struct lane *lane = lanes->by_topic;
         lane != NULL && json_array_size(topics) < TOPICS_SHOWN_MAX; lane = lane->hh.next) {
        if (trouble_of(lane) == NULL || oldest_ms_of(lane) == 0)
            continue;
        json_array_append_new(topics, json_pack("{so so so}", "topic", json_readable(lane->topic),
                                                "oldest_at", json_time(oldest_ms_of(lane)), "error",
                                                json_readable(bytes_of(trouble_of(lane)))));
    }
    return topics;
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
    list_init(&lanes->finished);
    return lanes;
}
