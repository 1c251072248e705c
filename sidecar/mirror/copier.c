#include "sidecar/mirror/copier.h"

#include "base/log.h"
#include "base/timer.h"

enum {
    ASK_AGAIN_MS = 200
};

struct copier {
    struct copiers *all;
    char *topic;
    UT_hash_handle hh;
    struct kafka_feed *feed;
    struct list waiting; /* Deliveries that have no copy yet. */
    size_t copy_count;
    bool full;

    /* Of the near topic, which the writer needs to choose a partition of the far one. */
    int32_t partition_count;
    int32_t partitions_asked_for;
    bool asking;
};

/* It holds its delivery, since the writer may outlast one that is withdrawn. */
struct copy {
    struct kafka_send send;
    struct copier *copier;
    struct delivery *delivery;
    bool is_withdrawn;
    char headers[];
};

static void settle(struct copiers *all, struct delivery *delivery,
                   const struct kafka_result *result)
{
    struct outcome outcome = {OUTCOME_ACKED};

    if (result->outcome == KAFKA_CONFIRMED) {
        all->copied++;
    } else {
        outcome = (struct outcome){OUTCOME_REJECTED, .error = bytes_of(result->reason)};
        log_warning("mirror %s: the far cluster refuses message %.*s: %s", all->leg->settings->name,
                    BYTES_PRINTF(delivery->message.id), result->reason);
    }
    all->owner.settle(all->owner.context, delivery, &outcome);
}

static void on_sent(struct kafka_send *send, const struct kafka_result *result)
{
    CLEANUP(release_memory) struct copy *copy = CONTAINER_OF(send, struct copy, send);
    struct copier *copier = copy->copier;

    copier->copy_count--;
    kafka_feed_release(copier->feed, message_size(&send->message), 1);
    if (!list_is_empty(&copier->waiting) || copier->full)
        timer_soon(copier->all->wake);
    if (!copy->is_withdrawn)
        settle(copier->all, copy->delivery, result);
    delivery_release(copy->delivery);
}

static void send_copy(struct copier *copier, struct delivery *delivery)
{
    struct copiers *all = copier->all;
    struct message message = delivery->message;
    struct route route = route_read(&message);

    all->headers.size = 0;
    routing_write(all->leg, &message, route, &all->headers);
    struct copy *copy = memory_allocate(sizeof *copy + all->headers.size);

    *copy = (struct copy){.copier = copier, .delivery = delivery};
    delivery_hold(delivery);
    message.headers =
        bytes_at(memcpy(copy->headers, all->headers.data, all->headers.size), all->headers.size);
    message.timestamp_ms = route.timestamp_ms;
    copy->send.message = message;
    copy->send.partition_among = copier->partition_count;
    copy->send.done = on_sent;
    list_remove(&delivery->queue_link);
    delivery->handle = copy;
    copier->copy_count++;
    kafka_feed_hold(copier->feed, message_size(&message), 1);
    kafka_writer_send(all->writer, &copy->send);
}

static void on_counted(void *context, const struct kafka_topic *topic, const struct error *err)
{
    struct copier *copier = context;

    copier->asking = false;
    /* A replay can outlive its partition, or its topic. */
    if (err == NULL || err->kind != ERROR_UNAVAILABLE)
        copier->partition_count =
            MAX(err == NULL ? topic->partitions : 0, copier->partitions_asked_for);
    timer_start_by(copier->all->wake, err == NULL ? 0 : ASK_AGAIN_MS);
}

static bool knows_partition(struct copier *copier, int32_t partition)
{
    if (partition < copier->partition_count)
        return true;
    if (!copier->asking) {
        copier->asking = true;
        copier->partitions_asked_for = partition + 1;
        kafka_admin_describe_topic(copier->all->near, copier->topic, on_counted, copier);
    }
    return false;
}

static const char *trouble_of(const struct copier *copier)
{
    if (copier->copy_count == 0 && list_is_empty(&copier->waiting))
        return NULL;
    return kafka_writer_topic_trouble(copier->all->writer, bytes_of(copier->topic));
}

static void advance(struct copier *copier)
{
    while (!list_is_empty(&copier->waiting)) {
        struct delivery *first = LIST_FIRST(&copier->waiting, struct delivery, queue_link);
        bool knows = knows_partition(copier, first->message.partition);

        if (!kafka_feed_has_room(copier->feed) || !knows)
            break;
        send_copy(copier, first);
    }
    /* A topic in trouble goes on taking offers, or it would hold up the others. */
    bool full = !list_is_empty(&copier->waiting) && trouble_of(copier) == NULL;

    copier->all->full_count = copier->all->full_count - copier->full + full;
    copier->full = full;
}

static void on_room(void *context)
{
    const struct copier *copier = context;

    timer_soon(copier->all->wake);
}

static struct copier *obtain_copier(struct copiers *all, struct bytes topic)
{
    struct copier *copier = NULL;

    HASH_FIND(hh, all->by_topic, topic.data, topic.size, copier);
    if (copier != NULL)
        return copier;
    copier = NEW(struct copier);
    copier->all = all;
    copier->topic = bytes_to_text(topic);
    copier->feed = kafka_feed_open(all->writer, topic, on_room, copier);
    list_init(&copier->waiting);
    HASH_ADD_KEYPTR(hh, all->by_topic, copier->topic, topic.size, copier);
    return copier;
}

void copiers_add(struct copiers *all, struct delivery *delivery)
{
    struct copier *copier = obtain_copier(all, delivery->message.topic);

    list_append(&copier->waiting, &delivery->queue_link);
    advance(copier);
    if (copier->full)
        timer_soon(all->wake);
}

void copiers_withdraw(struct copiers *all, struct delivery *delivery)
{
    struct copy *copy = delivery->handle;

    timer_soon(all->wake);
    list_remove(&delivery->queue_link);
    if (copy == NULL)
        return;
    copy->is_withdrawn = true;
    kafka_writer_recall(all->writer, &copy->send);
}

void copiers_advance(struct copiers *all)
{
    for (struct copier *copier = all->by_topic; copier != NULL; copier = copier->hh.next)
        advance(copier);
}

const char *copiers_trouble(const struct copiers *all)
{
    const char *trouble = kafka_writer_outage(all->writer);

    for (const struct copier *copier = all->by_topic; copier != NULL && trouble == NULL;
         copier = copier->hh.next)
        trouble = trouble_of(copier);
    return trouble;
}
