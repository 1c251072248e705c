#include "sidecar/deliver/subscriptions.h"

#include "sidecar/deliver/report.h"

struct subscriptions {
    uv_loop_t *loop;
    size_t count;
    size_t quiesced_count;
    struct list waiters;
    struct subscription items[];
};

/* One caller of subscriptions_quiesce. */
struct waiter {
    struct list link;
    struct timer *timer;
    done_fn *done;
    void *context;
};

struct subscriptions *subscriptions_new(struct groups settings,
                                        const struct subscriptions_parts *parts, struct error *err)
{
    const struct subscription_settings *each = settings.items;
    struct subscriptions *all =
        memory_zeroed(1, sizeof *all + settings.count * sizeof(struct subscription));

    all->loop = parts->loop;
    all->count = settings.count;
    list_init(&all->waiters);
    for (size_t i = 0; i < all->count; i++) {
        if (subscription_start(&all->items[i], &each[i], parts, err) < 0) {
            error_wrap(err, "subscription %s", each[i].name);
            return NULL; /* NOLINT(clang-analyzer-unix.Malloc): the loop's timers point into it. */
        }
    }
    return all;
}

struct subscription *subscriptions_find(struct subscriptions *all, struct bytes name,
                                        struct error *err)
{
    CLEANUP(buffer_free) struct buffer names = {0};

    for (size_t i = 0; i < all->count; i++)
        if (bytes_equal(name, bytes_of(all->items[i].settings->name)))
            return &all->items[i];
    for (size_t i = 0; i < all->count; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", all->items[i].settings->name);
    error_set(err, ERROR_NOT_FOUND, "there is no subscription \"%.*s\"; this sidecar has %s",
              BYTES_PRINTF(bytes_first(name, TOPIC_SIZE_MAX)),
              all->count > 0 ? buffer_text(&names) : "none in its settings");
    return NULL;
}

const char *subscriptions_name_of_group(const struct subscriptions *all, struct bytes group)
{
    for (size_t i = 0; i < all->count; i++)
        if (bytes_equal(group, bytes_of(all->items[i].group)))
            return all->items[i].settings->name;
    return NULL;
}

static void end_wait(void *context)
{
    CLEANUP(release_memory) struct waiter *waiter = context;

    list_remove(&waiter->link);
    timer_free(waiter->timer);
    waiter->done(waiter->context);
}

static void wake_waiters_if_quiet(struct subscriptions *all)
{
    if (all->quiesced_count < all->count)
        return;
    LIST_EACH (link, &all->waiters)
        timer_soon(CONTAINER_OF(link, struct waiter, link)->timer);
}

static void on_quiesced(void *context)
{
    struct subscriptions *all = context;

    all->quiesced_count++;
    wake_waiters_if_quiet(all);
}

void subscriptions_quiesce(struct subscriptions *all, uint64_t timeout_ms, done_fn *done,
                           void *context)
{
    struct waiter *waiter = NEW(struct waiter);

    *waiter = (struct waiter){.done = done, .context = context};
    waiter->timer = timer_new(all->loop, end_wait, waiter);
    timer_start(waiter->timer, timeout_ms);
    list_append(&all->waiters, &waiter->link);
    for (size_t i = 0; i < all->count; i++)
        subscription_quiesce(&all->items[i], timeout_ms, on_quiesced, all);
    wake_waiters_if_quiet(all);
}

json_t *subscriptions_status(const struct subscriptions *all)
{
    json_t *status = json_array();

    for (size_t i = 0; i < all->count; i++)
        json_array_append_new(status, subscription_status(&all->items[i]));
    return status;
}

void subscriptions_metrics(const struct subscriptions *all, struct metrics *out)
{
    for (size_t i = 0; i < all->count; i++)
        subscription_metrics(&all->items[i], out);
}

int subscriptions_replay(struct subscriptions *all, const char *name, const struct message *message,
                         int64_t offset, replay_done_fn *done, void *context, struct error *err)
{
    struct subscription *subscription = subscriptions_find(all, bytes_of(name), err);

    if (subscription == NULL)
        return -1;
    return subscription_replay(subscription, message, offset, done, context, err);
}
