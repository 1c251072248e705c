#include "sidecar/deliver/membership.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "sidecar/deliver/parking.h"
#include "sidecar/message/id.h"

enum {
    COMMIT_DELAY_MS = 100,
    ID_SIZE_MAX = TOPIC_SIZE_MAX + 40,
};

_Static_assert((int)COMMIT_METADATA_SIZE_MAX <= (int)KAFKA_METADATA_SIZE_MAX, "Kafka must take it");

static struct moment moment_now(void)
{
    return (struct moment){clock_steady_ms(), clock_wall_ms()};
}

static void commit(struct membership *membership, struct owned_partition *partition)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};

    if (!partition->assignment.changed)
        return;
    int64_t offset =
        engine_commit(membership->engine, &partition->assignment, moment_now(), &metadata);
    kafka_partition_commit(partition->kafka, offset, buffer_bytes(&metadata));
}

static void ration(struct membership *membership, struct owned_partition *partition)
{
    bool held_back =
        engine_holds_back(membership->engine, &partition->assignment, partition->held_back);

    if (held_back == partition->held_back || partition->assignment.leaving)
        return;
    partition->held_back = held_back;
    if (held_back)
        kafka_partition_pause(partition->kafka);
    else
        kafka_partition_resume(partition->kafka);
}

static void follow_room(struct membership *membership)
{
    bool fetching = engine_wants_records(membership->engine);

    if (fetching == membership->fetching)
        return;
    membership->fetching = fetching;
    if (fetching)
        kafka_consumer_resume(membership->consumer);
    else
        kafka_consumer_pause(membership->consumer);
}

/* Whatever frees memory also starts this timer, so it is the moment to review the rations too. */
static void on_commit_timer(void *context)
{
    struct membership *membership = context;

    LIST_EACH (link, &membership->partitions) {
        struct owned_partition *partition = CONTAINER_OF(link, struct owned_partition, link);

        commit(membership, partition);
        ration(membership, partition);
    }
}

static void on_assigned(void *context, struct kafka_partition *kafka, int64_t offset,
                        struct bytes metadata)
{
    struct membership *membership = context;
    struct owned_partition *partition = NEW(struct owned_partition);

    partition->kafka = kafka;
    kafka->user = partition;
    list_append(&membership->partitions, &partition->link);
    list_init(&partition->leaving_link);
    engine_assign(membership->engine, &partition->assignment, offset, metadata, moment_now());
    timer_soon(membership->wake);
}

/* Any producer can set the header, but an id must suit an HTTP header and a JSON string. */
static bool is_usable_id(struct bytes id)
{
    for (size_t i = 0; i < id.size; i++)
        if (id.data[i] <= ' ' || id.data[i] > '~')
            return false;
    return id.size > 0 && id.size <= ID_SIZE_MAX;
}

/* For a record without an id. Positions repeat from site to site, so there it takes more. */
static struct bytes name_record(const struct message *record, int64_t offset, const char *site,
                                struct buffer *id)
{
    char separator = site != NULL ? ' ' : '-';

    id->size = 0;
    buffer_append(id, site != NULL ? bytes_of(site) : record->topic);
    buffer_append_byte(id, separator);
    buffer_append_number(id, record->partition);
    buffer_append_byte(id, separator);
    buffer_append_number(id, offset);
    if (site == NULL)
        return buffer_bytes(id);
    buffer_append_byte(id, separator);
    buffer_append_number(id, record->timestamp_ms);
    struct id_text derived = id_format(id_derive(buffer_bytes(id), record->topic));

    id->size = 0;
    buffer_append(id, id_bytes(&derived));
    return buffer_bytes(id);
}

static void on_record(void *context, struct kafka_partition *kafka, const struct message *record,
                      int64_t offset)
{
    struct membership *membership = context;
    const struct subscription_settings *settings = membership->engine->settings;
    struct owned_partition *partition = kafka->user;
    struct message message = *record;
    bool has_own_id = is_usable_id(message.id);

    timer_soon(membership->wake);
    if (!filter_takes(&settings->filter, record)) {
        membership->filtered++;
        engine_advance(membership->engine, &partition->assignment, offset + 1);
        return;
    }
    if (!has_own_id)
        message.id = name_record(record, offset, settings->site, &membership->id);
    engine_receive(membership->engine, &partition->assignment, &message, offset, has_own_id,
                   uv_now(membership->loop));
    ration(membership, partition);
    follow_room(membership);
}

static void on_advanced(void *context, struct kafka_partition *kafka, int64_t next_offset)
{
    struct membership *membership = context;
    struct owned_partition *partition = kafka->user;

    engine_advance(membership->engine, &partition->assignment, next_offset);
    timer_soon(membership->wake);
}

static void on_revoking(void *context, struct kafka_partition *kafka)
{
    struct membership *membership = context;
    struct owned_partition *partition = kafka->user;

    partition->revoked_ms = clock_steady_ms();
    list_append(&membership->leaving, &partition->leaving_link);
    engine_hold(membership->engine, &partition->assignment);
    timer_soon(membership->wake);
}

static void drop(struct membership *membership, struct owned_partition *partition)
{
    if (partition->assignment.busy_count > 0)
        log_warning("subscription %s: %s partition %" PRId32 " goes to its next owner with %zu "
                    "calls or dead letters unfinished, which will be repeated",
                    membership->engine->settings->name, partition->kafka->topic,
                    partition->kafka->number, partition->assignment.busy_count);
    LIST_EACH (link, &partition->assignment.window.unfinished) {
        struct delivery *delivery = CONTAINER_OF(link, struct delivery, window_link);

        if (delivery->state == DELIVERY_IN_FLIGHT)
            membership->sink->operations->withdraw(membership->sink, delivery);
        else if (delivery->state == DELIVERY_PARKING)
            parking_withdraw(delivery);
    }
    engine_drop(membership->engine, &partition->assignment);
    list_remove(&partition->link);
    list_remove(&partition->leaving_link);
    free(partition);
    timer_start_by(membership->commit_timer, COMMIT_DELAY_MS);
    timer_soon(membership->wake);
}

static void on_lost(void *context, struct kafka_partition *kafka)
{
    drop(context, kafka->user);
}

int membership_join(struct membership *membership, uv_loop_t *loop,
                    const struct kafka_settings *kafka, const char *group, struct error *err)
{
    static const struct kafka_consumer_handlers HANDLERS = {
        .assigned = on_assigned,
        .record = on_record,
        .advanced = on_advanced,
        .revoking = on_revoking,
        .lost = on_lost,
    };
    const struct subscription_settings *settings = membership->engine->settings;
    struct kafka_consumer_options options = {
        .name = settings->name,
        .group = group,
        .topics = settings->topics,
        .start_at_latest = settings->start == START_LATEST,
        .handlers = &HANDLERS,
        .context = membership,
    };

    membership->loop = loop;
    list_init(&membership->partitions);
    list_init(&membership->leaving);
    membership->commit_timer = timer_new(loop, on_commit_timer, membership);
    membership->fetching = true;
    membership->quit_by_ms = NEVER_MS;
    membership->consumer = kafka_consumer_new(loop, kafka, &options, err);
    return membership->consumer != NULL ? 0 : -1;
}

static uint64_t handover_deadline_ms(const struct membership *membership,
                                     const struct owned_partition *partition)
{
    const struct subscription_settings *settings = membership->engine->settings;

    /* A quiesce gives calls all the time it has. A lease's holder may be gone for good. */
    if (membership->quit_by_ms != NEVER_MS && settings->push != NULL)
        return membership->quit_by_ms;
    return MIN(partition->revoked_ms + settings->handover_timeout_ms, membership->quit_by_ms);
}

static void hand_over(struct membership *membership, struct owned_partition *partition)
{
    struct kafka_partition *kafka = partition->kafka;

    commit(membership, partition);
    drop(membership, partition);
    kafka_partition_release(kafka);
}

uint64_t membership_work(struct membership *membership, uint64_t now_ms)
{
    uint64_t next_ms = NEVER_MS;

    LIST_EACH (link, &membership->leaving) {
        struct owned_partition *partition =
            CONTAINER_OF(link, struct owned_partition, leaving_link);
        uint64_t deadline_ms = handover_deadline_ms(membership, partition);

        if (partition->assignment.busy_count == 0 || now_ms >= deadline_ms)
            hand_over(membership, partition);
        else
            next_ms = MIN(next_ms, deadline_ms);
    }
    if (membership->engine->changed_count > 0)
        timer_start_by(membership->commit_timer, COMMIT_DELAY_MS);
    follow_room(membership);
    return next_ms;
}
