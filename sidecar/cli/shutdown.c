#include "sidecar/cli/shutdown.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"
#include "base/units.h"
#include "sidecar/cli/process.h"

enum {
    HURRIED_TIMEOUT_MS = 1000,
    SHARE_MAX_MS = 500,
    SHARES_IN_TIMEOUT = 10,
    CONFIRMS_WAIT_MS = 1000,
    ANSWERS_WAIT_MS = 2000,
    CALLS_WAIT_MS = 2000,
};

enum step {
    STEP_NONE,
    STEP_QUIESCE,
    STEP_LINGER,
    STEP_CONFIRM, /* So that publishes that wait for Kafka get their 200, and not a 504. */
    STEP_STOP_API,
    STEP_STOP_OUTBOX,
    STEP_END_CALLS, /* Of transactions, whose last steps may still publish. */
    STEP_DRAIN,
    STEP_RESOLVE_LETTERS,
    STEP_CLOSE_JOURNAL,
    STEP_END,
};

/* Each step ends this many shares before the deadline, so a slow one leaves time for the rest. */
static const uint64_t shares_kept[STEP_END] = {
    [STEP_QUIESCE] = 4,  [STEP_LINGER] = 4,          [STEP_CONFIRM] = 4,
    [STEP_STOP_API] = 3, [STEP_STOP_OUTBOX] = 3,     [STEP_END_CALLS] = 3,
    [STEP_DRAIN] = 2,    [STEP_RESOLVE_LETTERS] = 2, [STEP_CLOSE_JOURNAL] = 1,
};

/* Tells which step a callback belongs to, since one that was given up on may still call. */
struct step_context {
    struct shutdown *shutdown;
    enum step step;
};

struct shutdown {
    uv_loop_t *loop;
    const struct shutdown_settings *settings;
    const struct shutdown_parts *parts;
    struct stop_signals signals;
    struct timer *step_timer;
    struct step_context contexts[STEP_END];
    enum step step;
    uint64_t linger_until_ms;
    uint64_t deadline_ms;
    uint64_t share_ms;
};

static int check_settings(const void *fields, struct error *err)
{
    const struct shutdown_settings *settings = fields;

    if (settings->linger_ms >= settings->timeout_ms)
        return error_set(
            err, ERROR_INVALID, "linger (%s) must be shorter than timeout (%s), which includes it",
            duration_format(settings->linger_ms).text, duration_format(settings->timeout_ms).text);
    return 0;
}

static const struct setting rows[] = {
    {"timeout", SETTING_DURATION, offsetof(struct shutdown_settings, timeout_ms), "25s", "100ms",
     "1d", .help = "The most time from SIGTERM to the exit. Keep it under the grace period."},
    {"linger", SETTING_DURATION, offsetof(struct shutdown_settings, linger_ms), "0s",
     .help = "How long after SIGTERM publishes are still accepted, for an application that is "
             "signalled at the same moment."},
    {0},
};

const struct setting_table shutdown_setting_table = {rows, sizeof(struct shutdown_settings),
                                                     check_settings};

static uint64_t time_until(uint64_t moment_ms)
{
    uint64_t now_ms = clock_steady_ms();

    return moment_ms > now_ms ? moment_ms - now_ms : 0;
}

static uint64_t step_timeout_ms(const struct shutdown *shutdown)
{
    return time_until(shutdown->deadline_ms - shares_kept[shutdown->step] * shutdown->share_ms);
}

static void say_what_is_left(const struct shutdown_parts *parts)
{
    struct publisher_backlog left = publisher_backlog(parts->publisher);
    uint64_t open = 0;
    bool counted = transactions_count_open(parts->transactions, &open);

    if (open > 0)
        log_warning("%ju open transactions are left in the journal: the next start on it carries "
                    "on with them, and so does \"outrider drain\"",
                    (uintmax_t)open);
    if (left.journaled + left.scheduled + open == 0 && counted)
        log_info("nothing is left in the journal");
    if (left.journaled + left.scheduled > 0)
        log_warning("%ju unsent and %ju delayed messages are left in the journal: the next start "
                    "on it sends them, and so does \"outrider drain\"",
                    (uintmax_t)left.journaled, (uintmax_t)left.scheduled);
}

static void take_next_step(void *context);

static void on_step_done(void *context)
{
    const struct step_context *done = context;

    if (done->step == done->shutdown->step)
        take_next_step(done->shutdown);
}

/* The parts keep their own deadlines. This ends a step whose part does not. */
static void watch_step(struct shutdown *shutdown)
{
    uint64_t delay_ms = step_timeout_ms(shutdown) + shutdown->share_ms / 2;

    if (shutdown->step == STEP_LINGER)
        delay_ms = MIN(step_timeout_ms(shutdown), time_until(shutdown->linger_until_ms));
    timer_start(shutdown->step_timer, delay_ms);
}

static void start_step(struct shutdown *shutdown)
{
    const struct shutdown_parts *parts = shutdown->parts;
    struct step_context *context = &shutdown->contexts[shutdown->step];
    uint64_t timeout_ms = step_timeout_ms(shutdown);

    *context = (struct step_context){shutdown, shutdown->step};
    watch_step(shutdown);
    switch (shutdown->step) {
    case STEP_QUIESCE:
        ops_advance(parts->ops, OPS_STOPPING);
        subscriptions_quiesce(parts->subscriptions, timeout_ms, on_step_done, context);
        break;
    case STEP_CONFIRM:
        publisher_drain(parts->publisher, MIN(timeout_ms, CONFIRMS_WAIT_MS), on_step_done, context);
        break;
    case STEP_STOP_API:
        ops_advance(parts->ops, OPS_DRAINING);
        http_server_stop(parts->api, MIN(timeout_ms, ANSWERS_WAIT_MS), on_step_done, context);
        break;
    case STEP_STOP_OUTBOX:
        if (parts->outbox != NULL)
            outbox_stop(parts->outbox, timeout_ms, on_step_done, context);
        else
            timer_start(shutdown->step_timer, 0);
        break;
    case STEP_END_CALLS:
        transactions_stop(parts->transactions, MIN(timeout_ms, CALLS_WAIT_MS), on_step_done,
                          context);
        break;
    case STEP_DRAIN:
        publisher_drain(parts->publisher, timeout_ms, on_step_done, context);
        break;
    case STEP_RESOLVE_LETTERS:
        dead_letters_stop(parts->dead_letters, timeout_ms, on_step_done, context);
        break;
    case STEP_CLOSE_JOURNAL:
        ops_advance(parts->ops, OPS_CLOSING);
        say_what_is_left(parts);
        store_close(parts->store, on_step_done, context);
        break;
    case STEP_NONE:
    case STEP_LINGER:
    case STEP_END:
        break;
    }
}

static void take_next_step(void *context)
{
    struct shutdown *shutdown = context;

    if (++shutdown->step < STEP_END) {
        start_step(shutdown);
        return;
    }
    timer_stop(shutdown->step_timer);
    uv_stop(shutdown->loop);
}

static void set_deadline(struct shutdown *shutdown, uint64_t timeout_ms)
{
    shutdown->deadline_ms = clock_steady_ms() + timeout_ms;
    shutdown->share_ms = MIN(timeout_ms / SHARES_IN_TIMEOUT, SHARE_MAX_MS);
}

static void hurry(struct shutdown *shutdown)
{
    if (shutdown->step == STEP_END || time_until(shutdown->deadline_ms) <= HURRIED_TIMEOUT_MS)
        return;
    log_info("signalled again: stopping within %s", duration_format(HURRIED_TIMEOUT_MS).text);
    set_deadline(shutdown, HURRIED_TIMEOUT_MS);
    shutdown->linger_until_ms = 0;
    if (shutdown->step == STEP_QUIESCE)
        start_step(shutdown); /* It must hear of the deadline, to commit before it. */
    else
        watch_step(shutdown);
}

static void on_signal(void *context)
{
    struct shutdown *shutdown = context;

    if (shutdown->step != STEP_NONE) {
        hurry(shutdown);
        return;
    }
    log_info("stopping within %s; a second signal hurries",
             duration_format(shutdown->settings->timeout_ms).text);
    set_deadline(shutdown, shutdown->settings->timeout_ms);
    shutdown->linger_until_ms = clock_steady_ms() + shutdown->settings->linger_ms;
    take_next_step(shutdown);
}

struct shutdown *shutdown_new(uv_loop_t *loop, const struct shutdown_settings *settings,
                              const struct shutdown_parts *parts)
{
    struct shutdown *shutdown = NEW(struct shutdown);

    *shutdown = (struct shutdown){.loop = loop, .settings = settings, .parts = parts};
    shutdown->step_timer = timer_new(loop, take_next_step, shutdown);
    process_catch_stop_signals(loop, &shutdown->signals, on_signal, shutdown);
    return shutdown;
}
