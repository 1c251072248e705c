#include "sidecar/publish/siding.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/memory.h"

enum {
    HELD_SIZE_ENOUGH = 512 * KIB,
    LETTER_OVERHEAD = 2 * KIB, /* What a dead letter on its way costs beyond the message. */
    STATUS_MESSAGES_MAX = 100,
};

struct siding {
    struct siding_parts parts;
    struct bytes topic;
    struct queue *queue;
    struct list loads;
    size_t held_size;
};

/* A chunk whose messages are being parked. */
struct load {
    struct list link;
    struct siding *siding;
    struct chunk *chunk;
    size_t unconfirmed;
};

struct refused {
    struct message message;
    struct bytes refusal;
};

struct siding *siding_open(const struct siding_parts *parts, struct bytes topic)
{
    /* No topic has a space in its name. */
    CLEANUP(release_memory) char *name = text_format("%.*s (refused)", BYTES_PRINTF(topic));
    struct siding *siding = NEW(struct siding);

    *siding = (struct siding){*parts, topic, queue_open(parts->store, bytes_of(name))};
    list_init(&siding->loads);
    queue_watch(siding->queue, parts->wake, parts->context);
    return siding;
}

void siding_close(struct siding *siding)
{
    bool closed = queue_close(siding->queue);

    INVARIANT(closed);
    free(siding);
}

struct bytes siding_topic_of(struct bytes queue_name)
{
    return bytes_split(&queue_name, ' ');
}

int siding_admit(struct siding *siding, size_t size, struct error *err)
{
    return siding_depth(siding).records > 0 ? queue_admit(siding->queue, size, err) : 0;
}

uint64_t siding_add(struct siding *siding, struct store_batch *batch, const struct message *message,
                    const char *refusal)
{
    CLEANUP(buffer_free) struct buffer record = {0};
    uint64_t serial = queue_next_serial(siding->queue);

    pack_bytes(&record, bytes_of(refusal));
    message_pack(&record, message);
    queue_append(batch, siding->queue, buffer_bytes(&record));
    return serial;
}

static struct refused unpack_refused(const struct siding *siding, struct unpacker *records)
{
    struct bytes record = unpack_bytes(records);
    struct unpacker in = {record};
    struct refused refused = {.refusal = unpack_bytes(&in)};

    message_unpack(&in, &refused.message);
    if (!in.failed)
        return refused;
    return (struct refused){siding_unreadable(siding->topic, record), bytes_of(UNREADABLE_RECORD)};
}

static size_t cost_of(const struct chunk *chunk)
{
    return chunk->records.size + chunk->count * LETTER_OVERHEAD;
}

static void on_parked(void *context)
{
    struct load *load = context;

    if (--load->unconfirmed == 0)
        load->siding->parts.wake(load->siding->parts.context);
}

static void begin_load(struct siding *siding, struct chunk *chunk)
{
    struct load *load = NEW(struct load);
    struct unpacker records = {chunk->records};

    *load = (struct load){.siding = siding, .chunk = chunk, .unconfirmed = chunk->count};
    list_append(&siding->loads, &load->link);
    siding->held_size += cost_of(chunk);
    for (size_t i = 0; i < chunk->count; i++) {
        struct refused refused = unpack_refused(siding, &records);

        park_unpublished(&siding->parts.park, &refused.message, refused.refusal, on_parked, load);
    }
}

static void end_load(struct siding *siding, struct load *load)
{
    struct store_batch *batch = store_begin(siding->parts.store);
    struct unpacker records = {load->chunk->records};

    queue_release(batch, siding->queue, load->chunk);
    store_commit_lazily(batch);
    list_remove(&load->link);
    siding->held_size -= cost_of(load->chunk);
    for (size_t i = 0; i < load->chunk->count; i++) {
        struct refused refused = unpack_refused(siding, &records);
        struct standing standing = {STATE_DEAD, siding->topic, .error = refused.refusal};

        watches_settle(siding->parts.watches, refused.message.id, &standing, NULL);
    }
    free(load->chunk);
    free(load);
}

void siding_advance(struct siding *siding)
{
    struct chunk *chunk = NULL;

    LIST_EACH (link, &siding->loads) {
        struct load *load = CONTAINER_OF(link, struct load, link);

        if (load->unconfirmed > 0)
            break;
        end_load(siding, load);
    }
    while (siding->held_size < HELD_SIZE_ENOUGH && (chunk = queue_take(siding->queue)) != NULL)
        begin_load(siding, chunk);
}

bool siding_holds(const struct siding *siding, uint64_t serial)
{
    return serial >= queue_next_serial(siding->queue) - siding_depth(siding).records;
}

struct queue_depth siding_depth(const struct siding *siding)
{
    struct queue_depth depth = queue_depth(siding->queue);

    if (depth.records == 0 && depth.unsynced > 0)
        depth.oldest_ms = clock_wall_ms();
    depth.records += depth.unsynced;
    return depth;
}

json_t *siding_status(const struct siding *siding)
{
    json_t *array = json_array();

    LIST_EACH (link, &siding->loads) {
        struct unpacker records = {CONTAINER_OF(link, struct load, link)->chunk->records};

        while (records.rest.size > 0 && !records.failed &&
               json_array_size(array) < STATUS_MESSAGES_MAX) {
            struct refused refused = unpack_refused(siding, &records);

            json_array_append_new(array,
                                  json_pack("{so so}", "id", json_readable(refused.message.id),
                                            "error", json_readable(refused.refusal)));
        }
    }
    return array;
}

struct message siding_unreadable(struct bytes topic, struct bytes record)
{
    return (struct message){
        .id = BYTES("unreadable"), .topic = topic, .value = record, .partition = PARTITION_ANY};
}
