#include "sidecar/deliver/pull.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/timer.h"
#include "sidecar/message/id.h"

/* A receipt names its lease's slot, so finding a lease needs no search. */
struct slot {
    struct delivery *delivery; /* NULL if it is free. */
    size_t next_free;
};

struct pull {
    struct sink sink;
    const struct subscription_settings *settings;
    uint64_t origin; /* Keeps apart the receipts of other subscriptions, pods and runs. */
    struct list pullers;

    struct slot *slots;
    size_t slot_count;
    size_t slot_capacity;
    size_t first_free; /* `slot_count` if there is none. */

    struct heap deadlines;
    struct timer *expiry;
};

static struct puller *first_puller(const struct pull *pull)
{
    return list_is_empty(&pull->pullers) ? NULL : LIST_FIRST(&pull->pullers, struct puller, link);
}

static void start_lease(struct pull *pull, struct delivery *delivery)
{
    if (pull->first_free == pull->slot_count) {
        pull->slots =
            memory_grow(pull->slots, &pull->slot_capacity, ++pull->slot_count, sizeof *pull->slots);
        pull->slots[pull->first_free].next_free = pull->slot_count;
    }
    delivery->slot = pull->first_free;
    pull->first_free = pull->slots[delivery->slot].next_free;
    pull->slots[delivery->slot].delivery = delivery;
    heap_set(&pull->deadlines, &delivery->timer, delivery->started_ms + pull->settings->timeout_ms);
}

static void end_lease(struct pull *pull, struct delivery *delivery)
{
    pull->slots[delivery->slot] = (struct slot){.next_free = pull->first_free};
    pull->first_free = delivery->slot;
    heap_remove(&pull->deadlines, &delivery->timer);
}

static void settle(struct pull *pull, struct delivery *delivery, const struct outcome *outcome)
{
    end_lease(pull, delivery);
    pull->sink.owner.settle(pull->sink.owner.context, delivery, outcome);
}

/* A receipt is written like an id: the origin, the call's number, and the slot as the tag. */
static struct id_text receipt_of(const struct pull *pull, const struct delivery *delivery)
{
    return id_format((struct id){pull->origin, delivery->call_number, (uint32_t)delivery->slot});
}

static struct delivery *find_lease(const struct pull *pull, struct bytes receipt)
{
    struct id id;

    if (!id_parse(receipt, &id) || id.origin != pull->origin || id.topic_tag >= pull->slot_count)
        return NULL;
    struct delivery *delivery = pull->slots[id.topic_tag].delivery;
    return delivery != NULL && delivery->call_number == id.serial ? delivery : NULL;
}

static void watch_deadlines(struct pull *pull)
{
    const struct heap_node *first = heap_first(&pull->deadlines);
    uint64_t now_ms = clock_steady_ms();

    if (first != NULL)
        timer_start_by(pull->expiry, MAX(first->due, now_ms) - now_ms);
}

static void expire_leases(void *context)
{
    struct pull *pull = context;
    struct outcome outcome = {.kind = OUTCOME_FAILED, .error = BYTES("the lease ran out")};
    uint64_t now_ms = clock_steady_ms();
    struct heap_node *first;

    while ((first = heap_first(&pull->deadlines)) != NULL && first->due <= now_ms) {
        struct delivery *delivery = CONTAINER_OF(first, struct delivery, timer);

        log_warning(
            "subscription %s: the lease of message %.*s ran out; ack, nack or extend sooner",
            pull->settings->name, BYTES_PRINTF(delivery->message.id));
        settle(pull, delivery, &outcome);
    }
    watch_deadlines(pull);
}

static bool has_room(const struct sink *sink, size_t *size_max)
{
    const struct puller *puller = first_puller(CONTAINER_OF(sink, const struct pull, sink));

    if (puller == NULL || puller->count == puller->count_max || puller->size > puller->size_max)
        return false;
    *size_max = puller->count == 0 ? SIZE_MAX : puller->size_max - puller->size;
    return true;
}

static void offer(struct sink *sink, struct delivery *delivery)
{
    struct pull *pull = CONTAINER_OF(sink, struct pull, sink);
    struct puller *puller = first_puller(pull);

    start_lease(pull, delivery);
    puller->count++;
    puller->size += message_size(&delivery->message);
    struct id_text receipt = receipt_of(pull, delivery);
    puller->add(puller, delivery, id_bytes(&receipt));
}

static bool flush(struct sink *sink)
{
    struct pull *pull = CONTAINER_OF(sink, struct pull, sink);
    struct puller *puller = first_puller(pull);

    if (puller == NULL || puller->count == 0)
        return false;
    watch_deadlines(pull);
    list_remove(&puller->link);
    if (puller->waiting)
        puller->done(puller);
    return true;
}

static void withdraw(struct sink *sink, struct delivery *delivery)
{
    end_lease(CONTAINER_OF(sink, struct pull, sink), delivery);
}

struct pull *pull_new(uv_loop_t *loop, const struct subscription_settings *settings,
                      struct sink_owner owner)
{
    static const struct sink_operations OPERATIONS = {has_room, offer, flush, withdraw};
    struct pull *pull = NEW(struct pull);

    pull->sink = (struct sink){&OPERATIONS, owner};
    pull->settings = settings;
    pull->origin = random_seed();
    pull->expiry = timer_new(loop, expire_leases, pull);
    list_init(&pull->pullers);
    return pull;
}

struct sink *pull_sink(struct pull *pull)
{
    return &pull->sink;
}

const char *pull_site(const struct pull *pull)
{
    return pull->settings->site;
}

bool pull_request(struct pull *pull, struct puller *puller)
{
    list_append(&pull->pullers, &puller->link);
    pull->sink.owner.fill(pull->sink.owner.context);
    puller->waiting = puller->count == 0;
    return !puller->waiting;
}

void pull_cancel(struct puller *puller)
{
    list_remove(&puller->link);
}

bool pull_settle(struct pull *pull, struct bytes receipt, const struct outcome *outcome)
{
    struct delivery *delivery = find_lease(pull, receipt);

    if (delivery == NULL)
        return false;
    settle(pull, delivery, outcome);
    return true;
}

bool pull_extend(struct pull *pull, struct bytes receipt, uint64_t timeout_ms)
{
    struct delivery *delivery = find_lease(pull, receipt);

    if (delivery == NULL)
        return false;
    heap_set(&pull->deadlines, &delivery->timer,
             clock_steady_ms() + (timeout_ms != 0 ? timeout_ms : pull->settings->timeout_ms));
    watch_deadlines(pull);
    return true;
}
