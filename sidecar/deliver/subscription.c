#include "sidecar/deliver/subscription.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "sidecar/deliver/push.h"

/* Of a quiesce's time, this much is kept for the last commit, and never more than a quarter. */
static const uint64_t LAST_COMMIT_MS = 3 * SECOND_MS;

struct replay {
    replay_done_fn *done;
    void *context;
};

static void end_replay(struct replay *replay, enum replay_outcome outcome,
                       const struct failure *failure)
{
    replay->done(replay->context, outcome, failure);
    free(replay);
}

static void fail_replay(struct subscription *subscription, struct delivery *delivery,
                        struct moment now)
{
    struct failure_report report;

    history_report(delivery, subscription->settings->name, now.wall_ms, &report);
    end_replay(delivery->replay, REPLAY_FAILED, &report.failure);
    engine_parked(&subscription->engine, delivery, now.steady_ms);
}

static void cut_replays_short(struct subscription *subscription)
{
    struct assignment *replays = &subscription->engine.replays;

    LIST_EACH (link, &replays->window.unfinished) {
        struct delivery *delivery = CONTAINER_OF(link, struct delivery, window_link);

        if (delivery->state == DELIVERY_IN_FLIGHT)
            subscription->sink->operations->withdraw(subscription->sink, delivery);
        end_replay(delivery->replay, REPLAY_CUT_SHORT, NULL);
    }
    engine_drop(&subscription->engine, replays);
}

static void settle(void *context, struct delivery *delivery, const struct outcome *reported)
{
    struct subscription *subscription = context;
    struct replay *replay = delivery->replay;
    struct outcome outcome = *reported;

    /* Acks come by the hundred, so those of one loop turn share a look at the clock. */
    if (subscription->settled_us == 0 || outcome.kind != OUTCOME_ACKED)
        subscription->settled_us = clock_steady_us();
    uint64_t now_us = MAX(subscription->settled_us, delivery->started_us);
    struct moment now = {now_us / 1000, outcome.kind != OUTCOME_ACKED ? clock_wall_ms() : 0};

    /* The application is being stopped along with this process. */
    if (subscription->quiescing && outcome.kind == OUTCOME_RESET)
        outcome.kind = OUTCOME_DEFERRED;
    subscription->outcomes[outcome.kind]++;
    histogram_observe(&subscription->call_durations, now_us - delivery->started_us);
    engine_settle(&subscription->engine, delivery, &outcome, now);
    timer_soon(subscription->wake);

    if (replay != NULL && outcome.kind == OUTCOME_ACKED)
        end_replay(replay, REPLAY_ACKED, NULL);
    else if (replay != NULL && delivery->state == DELIVERY_PARKING)
        fail_replay(subscription, delivery, now);
}

static void offer_all(struct subscription *subscription, uint64_t now_us)
{
    struct sink *sink = subscription->sink;
    const struct sink_operations *operations = sink->operations;
    struct delivery *delivery;
    size_t size_max = 0;

    if (subscription->paused || subscription->quiescing)
        return;
    do {
        while (operations->has_room(sink, &size_max) &&
               (delivery = engine_take(&subscription->engine, size_max, now_us / 1000)) != NULL) {
            delivery->started_us = now_us;
            operations->offer(sink, delivery);
        }
    } while (operations->flush != NULL && operations->flush(sink));
}

static void fill(void *context)
{
    struct subscription *subscription = context;

    offer_all(subscription, clock_steady_us());
    timer_soon(subscription->wake);
}

static void log_breaker(struct subscription *subscription)
{
    bool open = breaker_shields(&subscription->engine.breaker);

    if (open == subscription->breaker_logged_open)
        return;
    subscription->breaker_logged_open = open;
    if (open)
        log_warning("subscription %s: the breaker is open, since %d messages failed and none "
                    "succeeded; calls slow to probes, which spend no attempts, until one succeeds",
                    subscription->settings->name, BREAKER_THRESHOLD);
    else
        log_info("subscription %s: the breaker is closed", subscription->settings->name);
}

/* Returns when to look again. */
static uint64_t wind_down(struct subscription *subscription, uint64_t now_ms)
{
    uint64_t quit_by_ms = subscription->membership.quit_by_ms;
    done_fn *quiesced = subscription->quiesced;

    if (subscription->engine.replays.busy_count > 0 && now_ms < quit_by_ms)
        return quit_by_ms;
    cut_replays_short(subscription);
    if (subscription->left_group && quiesced != NULL) {
        subscription->quiesced = NULL;
        quiesced(subscription->quiesced_context);
    }
    return NEVER_MS;
}

/* Runs once in each loop turn in which anything happened. */
static void work(void *context)
{
    struct subscription *subscription = context;
    uint64_t now_us = clock_steady_us();
    uint64_t now_ms = now_us / 1000;

    subscription->settled_us = 0;
    offer_all(subscription, now_us);
    parking_work(&subscription->parking);
    log_breaker(subscription);

    uint64_t engine_ms = engine_tick(&subscription->engine, now_ms);
    uint64_t membership_ms = membership_work(&subscription->membership, now_ms);
    uint64_t quiesce_ms = subscription->quiescing ? wind_down(subscription, now_ms) : NEVER_MS;
    uint64_t next_ms = MIN(engine_ms, MIN(membership_ms, quiesce_ms));

    if (next_ms != NEVER_MS)
        timer_start_by(subscription->wake, next_ms - now_ms);
}

int subscription_start(struct subscription *subscription,
                       const struct subscription_settings *settings,
                       const struct subscriptions_parts *parts, struct error *err)
{
    struct sink_owner owner = {settle, fill, subscription};
    struct engine *engine = &subscription->engine;
    struct timer *wake = timer_new(parts->loop, work, subscription);

    *subscription = (struct subscription){
        .settings = settings,
        .group = subscription_group(settings, parts->app),
        .parking = {engine, parts->park, wake},
        .wake = wake,
        .paused = settings->paused,
    };
    engine_init(engine, settings, random_seed());
    if (subscription_is_mirror(settings)) {
        subscription->sink = parts->mirrors.make(parts->mirrors.context, settings, owner, err);
        if (subscription->sink == NULL)
            return -1;
    } else if (settings->push != NULL) {
        subscription->sink = push_new(parts->loop, settings, owner);
    } else {
        subscription->pull = pull_new(parts->loop, settings, owner);
        subscription->sink = pull_sink(subscription->pull);
    }
    subscription->membership = (struct membership){engine, subscription->sink, wake};
    return membership_join(&subscription->membership, parts->loop, parts->kafka,
                           subscription->group, err);
}

void subscription_pause(struct subscription *subscription)
{
    subscription->paused = true;
    log_info("subscription %s is paused", subscription->settings->name);
}

void subscription_resume(struct subscription *subscription)
{
    subscription->paused = false;
    breaker_close(&subscription->engine.breaker);
    timer_soon(subscription->wake);
    log_info("subscription %s is resumed", subscription->settings->name);
}

int subscription_replay(struct subscription *subscription, const struct message *message,
                        int64_t offset, replay_done_fn *done, void *context, struct error *err)
{
    if (subscription->quiescing)
        return error_set(err, ERROR_UNAVAILABLE,
                         "this pod has stopped consuming: replay through another one");
    struct replay *replay = NEW(struct replay);

    *replay = (struct replay){done, context};
    engine_inject(&subscription->engine, message, offset, replay);
    timer_soon(subscription->wake);
    return 0;
}

static void on_left(void *context)
{
    struct subscription *subscription = context;

    subscription->left_group = true;
    timer_soon(subscription->wake);
}

void subscription_quiesce(struct subscription *subscription, uint64_t timeout_ms, done_fn *done,
                          void *context)
{
    struct membership *membership = &subscription->membership;
    uint64_t quit_by_ms = clock_steady_ms() + timeout_ms - MIN(timeout_ms / 4, LAST_COMMIT_MS);

    membership->quit_by_ms = MIN(membership->quit_by_ms, quit_by_ms);
    timer_soon(subscription->wake);
    if (subscription->quiescing)
        return;
    subscription->quiescing = true;
    subscription->quiesced = done;
    subscription->quiesced_context = context;
    kafka_consumer_leave(membership->consumer, timeout_ms, on_left, subscription);
}
