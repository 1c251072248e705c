/* What the relay can tell: where one message stands, and what each topic has waiting. */
#include "sidecar/publish/relay_state.h"

enum {
    STATUS_TOPICS_MAX = 100
};

struct search {
    struct relay *relay;
    struct place place;
    standing_fn *done;
    void *context;
    size_t lanes_passed; /* Of those with the id's tag, which topics can share. */
};

static struct lane *lane_of(const struct search *search)
{
    size_t to_pass = search->lanes_passed;

    for (struct lane *lane = search->relay->lanes; lane != NULL; lane = lane->hh.next)
        if (lane->id.topic_tag == search->place.id.topic_tag && to_pass-- == 0)
            return lane;
    return NULL;
}

/* `stored` is the chunk that the disk had at that place a moment ago, or NULL. */
static bool lane_find(const struct lane *lane, struct place place, const struct chunk *stored,
                      struct standing *out)
{
    LIST_EACH (link, &lane->flights)
        if (flight_find(CONTAINER_OF(link, struct flight, link), place, out))
            return true;
    *out = (struct standing){STATE_JOURNALED, lane->route.topic};
    return place.serial >= lane->taken_until && stored != NULL && chunk_holds(stored, place);
}

static void on_outcome(void *context, const struct standing *recorded, const struct error *err)
{
    CLEANUP(release_memory) struct search *search = context;

    if (err != NULL) {
        search->done(search->context, NULL, err);
        return;
    }
    struct standing standing = *recorded;

    if (standing.state == STATE_JOURNALED) {
        const struct lane *lane = relay_lane(search->relay, standing.topic);

        if (lane == NULL || !siding_holds(lane->route.siding, standing.siding_serial))
            standing.state = STATE_DEAD;
    }
    search->done(search->context, &standing, NULL);
}

static void search_on(struct search *search);

static void on_peeked(void *context, struct chunk *chunk, const struct error *err)
{
    struct search *search = context;
    const struct relay_parts *parts = &search->relay->parts;
    const struct lane *lane = lane_of(search);
    struct standing standing;

    if (lane != NULL && lane_find(lane, search->place, chunk, &standing)) {
        if (standing.state == STATE_JOURNALED && bytes_is_null(standing.error))
            standing.error = bytes_of(kafka_writer_topic_trouble(parts->writer, standing.topic));
        search->done(search->context, &standing, NULL);
        free(search);
    } else if (err != NULL) {
        on_outcome(search, NULL, err);
    } else {
        search->lanes_passed++;
        search_on(search);
    }
    free(chunk);
}

static void search_on(struct search *search)
{
    struct lane *lane = lane_of(search);

    if (lane != NULL)
        queue_peek(lane->route.queue, search->place.serial, on_peeked, search);
    else
        ledger_find_outcome(search->relay->parts.ledger, search->place, on_outcome, search);
}

void relay_find(struct relay *relay, struct place place, standing_fn *done, void *context)
{
    struct search *search = NEW(struct search);

    *search = (struct search){relay, place, done, context};
    search_on(search);
}

static struct queue_depth depth_sum(struct queue_depth total, struct queue_depth more)
{
    if (more.records > 0 && (total.records == 0 || more.oldest_ms < total.oldest_ms))
        total.oldest_ms = more.oldest_ms;
    total.records += more.records;
    total.size += more.size;
    return total;
}

static struct queue_depth lane_depth(const struct lane *lane)
{
    return depth_sum(queue_depth(lane->route.queue), siding_depth(lane->route.siding));
}

struct queue_depth relay_depth(const struct relay *relay)
{
    struct queue_depth total = {0};

    for (const struct lane *lane = relay->lanes; lane != NULL; lane = lane->hh.next)
        total = depth_sum(total, lane_depth(lane));
    return total;
}

static json_t *lane_status(const struct lane *lane, struct queue_depth depth)
{
    const char *trouble = kafka_writer_topic_trouble(lane->route.writer, lane->route.topic);

    return json_pack("{ss sI sI so so so}", "topic", lane->name, "messages",
                     (json_int_t)depth.records, "bytes", (json_int_t)depth.size, "oldest_at",
                     json_time(depth.oldest_ms), "error", json_readable(bytes_of(trouble)),
                     "refused", siding_status(lane->route.siding));
}

json_t *relay_status(const struct relay *relay)
{
    json_t *topics = json_array();

    for (const struct lane *lane = relay->lanes;
         lane != NULL && json_array_size(topics) < STATUS_TOPICS_MAX; lane = lane->hh.next) {
        struct queue_depth depth = lane_depth(lane);

        if (depth.records > 0)
            json_array_append_new(topics, lane_status(lane, depth));
    }
    return topics;
}
