#include "sidecar/publish/flight.h"

#include "base/timer.h"

enum fate {
    FATE_SENDING,
    FATE_PUBLISHED,
    FATE_REFUSED,
    FATE_DROPPED, /* Refused, and a waiting request is told so in place of a dead letter. */
};

struct passenger {
    struct kafka_send send;
    struct flight *flight;
    enum fate fate;
    int32_t partition;
    int64_t offset;
    char *refusal;
};

static const char ABANDONED[] = "its topic was abandoned";

static struct standing standing_of(const struct passenger *passenger)
{
    static const enum message_state states[] = {
        [FATE_SENDING] = STATE_JOURNALED,
        [FATE_PUBLISHED] = STATE_PUBLISHED,
        [FATE_REFUSED] = STATE_JOURNALED,
        [FATE_DROPPED] = STATE_UNKNOWN,
    };

    return (struct standing){
        .state = states[passenger->fate],
        .topic = passenger->send.message.topic,
        .partition = passenger->partition,
        .offset = passenger->offset,
        .error = bytes_of(passenger->refusal),
    };
}

static void tell_watches(const struct passenger *passenger, const struct error *err)
{
    struct standing standing = standing_of(passenger);

    watches_settle(passenger->flight->watches, passenger->send.message.id,
                   err == NULL ? &standing : NULL, err);
}

static void land(struct passenger *passenger, enum fate fate)
{
    passenger->fate = fate;
    if (--passenger->flight->open == 0)
        timer_soon(passenger->flight->route->landed);
}

static void refuse(struct passenger *passenger, const char *reason)
{
    passenger->refusal = text_copy(reason);
    land(passenger, FATE_REFUSED);
}

static void on_sent(struct kafka_send *send, const struct kafka_result *result)
{
    struct passenger *passenger = CONTAINER_OF(send, struct passenger, send);

    if (result->outcome == KAFKA_WITHDRAWN && passenger->flight->route->unloading) {
        passenger->flight->is_recalled = true;
        land(passenger, FATE_SENDING);
        return;
    }
    if (result->outcome != KAFKA_CONFIRMED) {
        refuse(passenger, result->outcome == KAFKA_WITHDRAWN ? ABANDONED : result->reason);
        return;
    }
    passenger->flight->is_partly_published = true;
    passenger->partition = result->partition;
    passenger->offset = result->offset;
    land(passenger, FATE_PUBLISHED);
    tell_watches(passenger, NULL);
}

static bool unpack_record(struct bytes record, struct message *message)
{
    struct unpacker in = {record};

    message_unpack(&in, message);
    return !in.failed && message->id.size == ID_SIZE;
}

static void refuse_unreadable(struct passenger *passenger, struct bytes record)
{
    passenger->send.message = siding_unreadable(passenger->flight->route->topic, record);
    refuse(passenger, UNREADABLE_RECORD);
}

struct flight *flight_launch(const struct flight_route *route, struct chunk *chunk,
                             uint64_t abandoned_until)
{
    struct flight *flight = NEW(struct flight);
    struct unpacker records = {chunk->records};

    *flight = (struct flight){
        .route = route, .watches = route->watches, .chunk = chunk, .open = chunk->count};
    flight->passengers = memory_zeroed(chunk->count, sizeof(struct passenger));
    for (size_t i = 0; i < chunk->count; i++) {
        struct passenger *passenger = &flight->passengers[i];
        struct bytes record = unpack_bytes(&records);

        passenger->flight = flight;
        passenger->send.done = on_sent;
        if (!unpack_record(record, &passenger->send.message) ||
            !bytes_equal(passenger->send.message.topic, route->topic))
            refuse_unreadable(passenger, record);
        else if (chunk->first_serial + i < abandoned_until)
            refuse(passenger, ABANDONED);
        else
            kafka_writer_send(route->writer, &passenger->send);
    }
    return flight;
}

/* Returns where it stands in the siding, if it went there. */
static uint64_t set_aside(struct passenger *passenger, struct store_batch *batch)
{
    const struct flight_route *route = passenger->flight->route;
    struct watch *dropper = watches_find_dropper(route->watches, passenger->send.message.id);

    if (dropper == NULL)
        return siding_add(route->siding, batch, &passenger->send.message, passenger->refusal);
    passenger->fate = FATE_DROPPED;
    dropper->dropping(dropper, batch);
    return 0;
}

/* False if Kafka did not take them all. */
static bool write_outcomes(struct flight *flight, struct store_batch *batch)
{
    struct ledger_page page = {flight->route->topic, flight->chunk->first_serial};
    bool all_published = true;

    for (size_t i = 0; i < flight->chunk->count; i++) {
        struct passenger *passenger = &flight->passengers[i];
        uint64_t siding_serial = passenger->fate == FATE_REFUSED ? set_aside(passenger, batch) : 0;
        struct standing standing = standing_of(passenger);
        struct id id;

        if (page.origin == 0 && id_parse(passenger->send.message.id, &id) &&
            id.serial == page.first_serial + i)
            page.origin = id.origin;
        standing.siding_serial = siding_serial;
        ledger_page_add(&page, &standing);
        all_published &= passenger->fate == FATE_PUBLISHED;
    }
    ledger_write(flight->route->ledger, batch, &page);
    return all_published;
}

static void end(void *context, const struct error *err)
{
    struct flight *flight = context;

    for (size_t i = 0; i < flight->chunk->count; i++) {
        if (flight->passengers[i].fate == FATE_DROPPED)
            tell_watches(&flight->passengers[i], err);
        free(flight->passengers[i].refusal);
    }
    free(flight->passengers);
    free(flight->chunk);
    free(flight);
}

bool flight_release(struct flight *flight)
{
    if (flight->open > 0 || flight->is_recalled)
        return false;

    struct store_batch *batch = store_begin(flight->route->store);
    list_remove(&flight->link);
    queue_release(batch, flight->route->queue, flight->chunk);
    bool all_published = write_outcomes(flight, batch);

    store_commit_lazily(batch); /* Which also shows it to every later read. */
    /* Telling a request that nothing is stored must wait for the sync. */
    if (all_published)
        end(flight, NULL);
    else
        store_commit(store_begin(flight->route->store), end, flight);
    return true;
}

void flight_discard(struct flight *flight)
{
    INVARIANT(flight->open == 0);
    list_remove(&flight->link);
    end(flight, NULL);
}

static bool is_at(struct place place, const struct message *message)
{
    struct id_text id = id_format(place.id);

    return bytes_equal(message->id, id_bytes(&id));
}

bool flight_find(const struct flight *flight, struct place place, struct standing *out)
{
    uint64_t at = place.serial - flight->chunk->first_serial;

    if (at >= flight->chunk->count || !is_at(place, &flight->passengers[at].send.message))
        return false;
    *out = standing_of(&flight->passengers[at]);
    return true;
}

bool chunk_holds(const struct chunk *chunk, struct place place)
{
    struct unpacker records = {chunk->records};
    struct bytes record = BYTES_NULL;
    struct message message;

    for (uint64_t serial = chunk->first_serial; serial <= place.serial && !records.failed; serial++)
        record = unpack_bytes(&records);
    return unpack_record(record, &message) && is_at(place, &message);
}
