#include "sidecar/publish/relay.h"

#include "base/log.h"
#include "base/random.h"
#include "base/timer.h"
#include "sidecar/publish/relay_state.h"

enum {
    IDLE_MS = 30000,
    GATHER_SIZE_MAX = 768 * KIB,
    ABANDONED_AHEAD_SIZE = MIB,
};

static void forget(struct lane *lane, struct chunk chunk)
{
    lane->flights_size -= chunk.records.size;
    kafka_feed_release(lane->feed, chunk.records.size, chunk.count);
}

static void release_landed(struct lane *lane)
{
    while (!list_is_empty(&lane->flights)) {
        struct flight *flight = LIST_FIRST(&lane->flights, struct flight, link);
        struct chunk chunk = *flight->chunk;

        if (!flight_release(flight))
            return;
        forget(lane, chunk);
    }
}

/* Not what Kafka has taken already, which would be sent over and over, nor what is abandoned. */
static bool may_unload(struct lane *lane)
{
    if (kafka_writer_topic_trouble(lane->route.writer, lane->route.topic) == NULL)
        return true;
    LIST_EACH (link, &lane->flights)
        if (CONTAINER_OF(link, struct flight, link)->is_partly_published)
            return false;
    return lane->taken_until >= lane->abandoned_until;
}

/* Drops the flights of a topic that Kafka turns away, once the writer has let go of them all. */
static void unload(struct lane *lane)
{
    if (!lane->route.unloading)
        kafka_writer_withdraw(lane->route.writer, lane->route.topic);
    lane->route.unloading = true;
    LIST_EACH (link, &lane->flights)
        if (CONTAINER_OF(link, struct flight, link)->open > 0)
            return;
    if (!queue_rewind(lane->route.queue))
        return;
    LIST_EACH (link, &lane->flights) {
        struct flight *flight = CONTAINER_OF(link, struct flight, link);

        lane->taken_until = MIN(lane->taken_until, flight->chunk->first_serial);
        forget(lane, *flight->chunk);
        flight_discard(flight);
    }
    lane->route.unloading = false;
}

static bool has_room(struct lane *lane)
{
    if (lane->route.unloading || queue_depth(lane->route.queue).records == 0)
        return false;
    if (lane->taken_until >= lane->abandoned_until)
        return kafka_feed_has_room(lane->feed);
    /* What is abandoned goes at the pace of its dead letters, whatever the state of its topic. */
    struct queue_depth refused = siding_depth(lane->route.siding);

    return refused.unsynced == 0 && refused.size < ABANDONED_AHEAD_SIZE &&
           kafka_feed_is_within_share(lane->feed);
}

/* Not when a request waits for Kafka, or there is enough already. */
static bool is_gathering(const struct lane *lane, uint64_t now_ms)
{
    return now_ms < lane->gather_until_ms && watches_are_empty(lane->route.watches) &&
           queue_depth(lane->route.queue).size < lane->flights_size + GATHER_SIZE_MAX;
}

static void launch(struct lane *lane, struct chunk *chunk)
{
    lane->taken_until = chunk->first_serial + chunk->count;
    lane->flights_size += chunk->records.size;
    kafka_feed_hold(lane->feed, chunk->records.size, chunk->count);
    list_append(&lane->flights, &flight_launch(&lane->route, chunk, lane->abandoned_until)->link);
}

static void advance(void *context)
{
    struct lane *lane = context;
    uint64_t now_ms = uv_now(lane->relay->parts.loop);
    struct chunk *chunk = NULL;

    release_landed(lane);
    kafka_feed_allow_unloading(lane->feed, may_unload(lane));
    if (lane->route.unloading || kafka_feed_must_unload(lane->feed))
        unload(lane);
    siding_advance(lane->route.siding);
    if (is_gathering(lane, now_ms)) {
        timer_start_by(lane->route.landed, lane->gather_until_ms - now_ms);
        return;
    }
    while (has_room(lane) && (chunk = queue_take(lane->route.queue)) != NULL) {
        launch(lane, chunk);
        lane->gather_until_ms =
            now_ms + pace_gather_ms(&lane->relay->pace, HASH_COUNT(lane->relay->lanes), now_ms);
    }
}

static void wake(void *context)
{
    struct lane *lane = context;

    timer_soon(lane->route.landed);
}

static void close_if_idle(void *context)
{
    struct lane *lane = context;

    if (lane->used || !list_is_empty(&lane->flights) ||
        siding_depth(lane->route.siding).records > 0 || !queue_close(lane->route.queue)) {
        lane->used = false;
        timer_start(lane->idle_timer, IDLE_MS);
        return;
    }
    HASH_DEL(lane->relay->lanes, lane);
    siding_close(lane->route.siding);
    kafka_feed_close(lane->feed);
    timer_free(lane->route.landed);
    timer_free(lane->idle_timer);
    free(lane);
}

static struct lane *open_lane(struct relay *relay, struct bytes topic)
{
    const struct relay_parts *parts = &relay->parts;
    struct lane *lane = memory_zeroed(1, sizeof(*lane) + topic.size + 1);

    lane->relay = relay;
    lane->route = (struct flight_route){
        .topic = bytes_at(memcpy(lane->name, topic.data, topic.size), topic.size),
        .queue = queue_open(parts->store, topic),
        .store = parts->store,
        .writer = parts->writer,
        .ledger = parts->ledger,
        .watches = parts->watches,
        .landed = timer_new(parts->loop, advance, lane),
    };
    lane->route.siding =
        siding_open(&(struct siding_parts){parts->store, parts->watches, parts->park, wake, lane},
                    lane->route.topic);
    /* Serials repeat between topics, so each topic gets an origin of its own. */
    lane->id = id_derive(bytes_at(&relay->origin, sizeof(relay->origin)), topic);
    lane->feed = kafka_feed_open(parts->writer, topic, wake, lane);
    kafka_feed_allow_unloading(lane->feed, true);
    lane->idle_timer = timer_new(parts->loop, close_if_idle, lane);
    list_init(&lane->flights);
    HASH_ADD_KEYPTR(hh, relay->lanes, lane->name, topic.size, lane);
    queue_watch(lane->route.queue, wake, lane);
    timer_start(lane->idle_timer, IDLE_MS);
    return lane;
}

static struct lane *obtain_lane(struct relay *relay, struct bytes topic)
{
    struct lane *lane = relay_lane(relay, topic);

    if (lane == NULL)
        lane = open_lane(relay, topic);
    lane->used = true;
    return lane;
}

static void resume_lane(void *context, struct bytes queue_name)
{
    wake(obtain_lane(context, siding_topic_of(queue_name)));
}

struct relay *relay_new(const struct relay_parts *parts)
{
    struct relay *relay = NEW(struct relay);

    *relay = (struct relay){.parts = *parts, .origin = random_seed()};
    queue_each(parts->store, resume_lane, relay);
    return relay;
}

int relay_admit(struct relay *relay, struct bytes topic, size_t size, struct error *err)
{
    if (HASH_COUNT(relay->lanes) >= relay->parts.max_topics && relay_lane(relay, topic) == NULL)
        return error_set(err, ERROR_UNAVAILABLE,
                         "%ju topics are in use already: try again later, abandon those that "
                         "Kafka does not take, or raise publish.max_topics",
                         (uintmax_t)relay->parts.max_topics);
    const struct flight_route *route = &obtain_lane(relay, topic)->route;

    if (queue_admit(route->queue, size, err) < 0)
        return -1;
    return siding_admit(route->siding, size, err);
}

struct place relay_append(struct relay *relay, struct store_batch *batch,
                          const struct message *message)
{
    struct lane *lane = obtain_lane(relay, message->topic);
    struct place place = {.id = lane->id, .serial = queue_next_serial(lane->route.queue)};
    struct message stored = *message;

    place.aliased = id_parse(message->id, &place.id);
    if (place.aliased)
        ledger_write_alias(relay->parts.ledger, batch, place.id, place.serial);
    else
        place.id = (struct id){lane->id.origin, place.serial, lane->id.topic_tag};

    struct id_text id = id_format(place.id);
    stored.id = id_bytes(&id);
    pace_count(&relay->pace, uv_now(relay->parts.loop));
    relay->record.size = 0;
    message_pack(&relay->record, &stored);
    queue_append(batch, lane->route.queue, buffer_bytes(&relay->record));
    return place;
}

uint64_t relay_abandon(struct relay *relay, struct bytes topic)
{
    struct lane *lane = relay_lane(relay, topic);
    struct queue_depth depth =
        lane != NULL ? queue_depth(lane->route.queue) : (struct queue_depth){0};
    uint64_t count = depth.records + depth.unsynced;

    if (count == 0)
        return 0;
    log_warning("topic %s is abandoned: %ju messages become dead letters", lane->name,
                (uintmax_t)count);
    lane->abandoned_until = queue_next_serial(lane->route.queue);
    kafka_writer_withdraw(relay->parts.writer, topic);
    wake(lane);
    return count;
}
