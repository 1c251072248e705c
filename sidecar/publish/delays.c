#include "sidecar/publish/delays.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "store/schedule.h"

struct delays {
    struct relay *relay;
    struct schedule *schedule;
    struct table *by_id; /* The due time and topic of each. */
    struct {
        uint64_t origin;
        uint64_t count;
    } id_source;
};

static void on_due(void *context, struct store_batch *batch, struct bytes record)
{
    struct delays *delays = context;
    struct unpacker in = {record};
    struct message message;
    struct error err;

    message_unpack(&in, &message);
    if (in.failed || topic_check(message.topic, &err) < 0) {
        log_error("a delayed message in the journal cannot be read, and is lost");
        return;
    }
    message.timestamp_ms = clock_wall_ms();
    relay_append(delays->relay, batch, &message);
    table_delete(batch, delays->by_id, message.id);
}

struct delays *delays_open(struct store *store, struct relay *relay)
{
    struct delays *delays = NEW(struct delays);

    delays->relay = relay;
    delays->id_source.origin = random_seed();
    delays->by_id = table_open(store, &(struct table_options){"delayed"});
    delays->schedule = schedule_open(store, "delays", on_due, delays);
    return delays;
}

struct id delays_add(struct delays *delays, struct store_batch *batch,
                     const struct message *message, int64_t due_ms)
{
    CLEANUP(buffer_free) struct buffer record = {0};
    struct message stored = *message;
    struct id id;

    if (!id_parse(message->id, &id)) {
        delays->id_source.count++;
        id = id_derive(bytes_at(&delays->id_source, sizeof(delays->id_source)), message->topic);
    }
    struct id_text text = id_format(id);

    stored.id = id_bytes(&text);
    message_pack(&record, &stored);
    schedule_add(batch, delays->schedule, due_ms, buffer_bytes(&record));

    record.size = 0;
    pack_signed(&record, due_ms);
    pack_bytes(&record, message->topic);
    table_put(batch, delays->by_id, stored.id, buffer_bytes(&record));
    return id;
}

struct search {
    standing_fn *done;
    void *context;
};

static void on_found(void *context, struct table_entry entry, const struct error *err)
{
    CLEANUP(release_memory) struct search *search = context;
    struct unpacker in = {entry.value};
    struct standing standing = {.due_ms = unpack_signed(&in)};

    standing.topic = unpack_bytes(&in);
    standing.state = in.failed ? STATE_UNKNOWN : STATE_SCHEDULED;
    search->done(search->context, err == NULL ? &standing : NULL, err);
}

void delays_find(struct delays *delays, struct id id, standing_fn *done, void *context)
{
    struct id_text key = id_format(id);
    struct search *search = NEW(struct search);

    *search = (struct search){done, context};
    table_get(delays->by_id, id_bytes(&key), on_found, search);
}

uint64_t delays_count(const struct delays *delays)
{
    return schedule_count(delays->schedule);
}

int64_t delays_next_ms(const struct delays *delays)
{
    return schedule_next_wall_ms(delays->schedule);
}
