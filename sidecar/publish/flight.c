#include "sidecar/publish/flight.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"

enum fate {
    FATE_SENDING,
    FATE_PUBLISHED,
    FATE_PARKING,
    FATE_DEAD,
    FATE_DROPPED,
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
        [FATE_SENDING] = STATE_JOURNALED, [FATE_PUBLISHED] = STATE_PUBLISHED,
        [FATE_PARKING] = STATE_JOURNALED, [FATE_DEAD] = STATE_DEAD,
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

    watches_settle(passenger->flight->route->watches, passenger->send.message.id,
                   err == NULL ? &standing : NULL, err);
}

static void land(struct passenger *passenger, enum fate fate)
{
    passenger->fate = fate;
    if (--passenger->flight->open == 0)
        timer_soon(passenger->flight->route->landed);
    /* Of a dropped message they hear once it is gone for good. */
    if (fate != FATE_DROPPED)
        tell_watches(passenger, NULL);
}

static void on_parked(void *context)
{
    land(context, FATE_DEAD);
}

static void park(struct passenger *passenger)
{
    const struct park *seam = &passenger->flight->route->park;
    struct failed_attempt attempt = {1, .at_ms = clock_wall_ms(),
                                     .error = bytes_of(passenger->refusal)};
    struct failure failure = {
        .source = FAILURE_PUBLISH,
        .message = passenger->send.message,
        .offset = -1,
        .attempts = 1,
        .history = &attempt,
        .history_count = 1,
    };

    log_warning("message %.*s to topic %.*s becomes a dead letter: %s",
                BYTES_PRINTF(failure.message.id), BYTES_PRINTF(failure.message.topic),
                passenger->refusal);
    passenger->fate = FATE_PARKING;
    seam->call(seam->context, &failure, on_parked, passenger);
}

static struct watch *dropper_of(const struct passenger *passenger)
{
    return watches_find_dropper(passenger->flight->route->watches, passenger->send.message.id);
}

static void refuse(struct passenger *passenger, const char *reason)
{
    passenger->refusal = text_copy(reason);
    if (dropper_of(passenger) == NULL) {
        park(passenger);
        return;
    }
    passenger->flight->dropping++;
    land(passenger, FATE_DROPPED);
}

static void on_sent(struct kafka_send *send, const struct kafka_result *result)
{
    struct passenger *passenger = CONTAINER_OF(send, struct passenger, send);

    if (result->outcome != KAFKA_CONFIRMED) {
        refuse(passenger, result->outcome == KAFKA_WITHDRAWN ? ABANDONED : result->reason);
        return;
    }
    passenger->partition = result->partition;
    passenger->offset = result->offset;
    land(passenger, FATE_PUBLISHED);
}

static bool unpack_record(struct bytes record, struct message *message)
{
    struct unpacker in = {record};

    message_unpack(&in, message);
    return !in.failed && message->id.size == ID_SIZE;
}

/* Checksums make this all but impossible. Still, the bytes are kept for a person to see. */
static void park_unreadable(struct passenger *passenger, struct bytes record)
{
    struct bytes topic = passenger->flight->route->topic;

    passenger->send.message = (struct message){
        .id = BYTES("unreadable"), .topic = topic, .value = record, .partition = PARTITION_ANY};
    refuse(passenger, "its record in the journal cannot be read");
}

struct flight *flight_launch(const struct flight_route *route, struct chunk *chunk,
                             uint64_t abandoned_until)
{
    struct flight *flight = NEW(struct flight);
    struct unpacker records = {chunk->records};

    *flight = (struct flight){.route = route, .chunk = chunk, .open = chunk->count};
    flight->passengers = memory_zeroed(chunk->count, sizeof(struct passenger));
    for (size_t i = 0; i < chunk->count; i++) {
        struct passenger *passenger = &flight->passengers[i];
        struct bytes record = unpack_bytes(&records);

        passenger->flight = flight;
        passenger->send.done = on_sent;
        if (!unpack_record(record, &passenger->send.message) ||
            !bytes_equal(passenger->send.message.topic, route->topic))
            park_unreadable(passenger, record);
        else if (chunk->first_serial + i < abandoned_until)
            refuse(passenger, ABANDONED);
        else
            kafka_writer_send(route->writer, &passenger->send);
    }
    return flight;
}

/* A request that has stopped waiting will not hear of the refusal, so a dead letter must. */
static void park_unwatched(struct flight *flight)
{
    for (size_t i = 0; i < flight->chunk->count; i++) {
        struct passenger *passenger = &flight->passengers[i];

        if (passenger->fate == FATE_DROPPED && dropper_of(passenger) == NULL) {
            flight->dropping--;
            flight->open++;
            park(passenger);
        }
    }
}

static void write_outcomes(const struct flight *flight, struct store_batch *batch)
{
    struct ledger_page page = {flight->route->topic, flight->chunk->first_serial};

    for (size_t i = 0; i < flight->chunk->count; i++) {
        const struct passenger *passenger = &flight->passengers[i];
        struct standing standing = standing_of(passenger);
        struct id id;

        if (page.origin == 0 && id_parse(passenger->send.message.id, &id) &&
            id.serial == page.first_serial + i)
            page.origin = id.origin;
        ledger_page_add(&page, &standing);
        if (passenger->fate == FATE_DROPPED) {
            struct watch *dropper = dropper_of(passenger);

            dropper->dropping(dropper, batch);
        }
    }
    ledger_write(flight->route->ledger, batch, &page);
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
    if (flight->open == 0 && flight->dropping > 0)
        park_unwatched(flight);
    if (flight->open > 0)
        return false;

    struct store_batch *batch = store_begin(flight->route->store);
    list_remove(&flight->link);
    queue_release(batch, flight->route->queue, flight->chunk);
    write_outcomes(flight, batch);
    if (flight->dropping > 0) {
        /* "Refused" promises that nothing is stored, so it waits for the sync. */
        store_commit(batch, end, flight);
    } else {
        store_commit_lazily(batch);
        end(flight, NULL);
    }
    return true;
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
    if (flight->passengers[at].fate == FATE_DROPPED)
        out->state = STATE_JOURNALED;
    return true;
}

void flight_list_refused(const struct flight *flight, json_t *array, size_t max)
{
    for (size_t i = 0; i < flight->chunk->count && json_array_size(array) < max; i++) {
        const struct passenger *passenger = &flight->passengers[i];

        if (passenger->fate == FATE_PARKING)
            json_array_append_new(
                array, json_pack("{so so}", "id", json_readable(passenger->send.message.id),
                                 "error", json_readable(bytes_of(passenger->refusal))));
    }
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
