/* `outrider drain`: sends what the journal of a stopped sidecar still holds. */
#include <errno.h>

#include "base/clock.h"
#include "base/timer.h"
#include "base/units.h"
#include "sidecar/cli/process.h"
#include "sidecar/cli/publishing.h"

enum {
    LOOK_INTERVAL_MS = 50,
    REPORT_INTERVAL_MS = 2000
};

struct drain {
    struct config config;
    struct publishing publishing;
    struct stop_signals signals;
    struct timer *timer;
    uint64_t patience_ms;
    uint64_t at_start;
    uint64_t most_sent;
    uint64_t open; /* Transactions, at the last look. */
    uint64_t progress_at_ms;
    uint64_t reported_at_ms;
    bool closing;
    enum exit_status status;
};

static uint64_t count_left(const struct drain *drain)
{
    struct publisher_backlog backlog = publisher_backlog(drain->publishing.publisher);

    return backlog.journaled + backlog.scheduled;
}

/* A journal that has not been searched for transactions yet may hold some. */
static bool is_drained(const struct drain *drain)
{
    const struct transactions *transactions = drain->publishing.transactions;
    uint64_t open = 0;

    return transactions_count_open(transactions, &open) && open == 0 &&
           transactions_are_written(transactions) && count_left(drain) == 0;
}

/* Transactions add messages as they commit. */
static uint64_t count_sent(const struct drain *drain)
{
    uint64_t all = drain->at_start + transactions_count_published(drain->publishing.transactions);

    return all - MIN(count_left(drain), all);
}

static void report(struct drain *drain)
{
    struct publisher_backlog backlog = publisher_backlog(drain->publishing.publisher);
    const char *outage = kafka_writer_outage(drain->publishing.writer);
    uint64_t sent = count_sent(drain);
    uint64_t open = 0;

    transactions_count_open(drain->publishing.transactions, &open);
    if (open > 0)
        command_say("%ju open transactions are left, which need their participants",
                    (uintmax_t)open);
    command_say("%ju of %ju sent; %ju unsent and %ju delayed are left%s%s", (uintmax_t)sent,
                (uintmax_t)(sent + count_left(drain)), (uintmax_t)backlog.journaled,
                (uintmax_t)backlog.scheduled, outage != NULL ? ": " : "",
                outage != NULL ? outage : "");
    drain->reported_at_ms = clock_steady_ms();
}

static void on_closed(void *context)
{
    const struct drain *drain = context;

    process_exit(drain->status);
}

static void finish(struct drain *drain, const char *reason)
{
    struct error err;

    drain->closing = true;
    timer_stop(drain->timer);
    if (is_drained(drain)) {
        command_say("%ju sent; nothing is left", (uintmax_t)count_sent(drain));
    } else {
        report(drain);
        error_set(&err, ERROR_TIMEOUT, "%s: keep %s, and drain it again", reason,
                  drain->config.journal.path);
        drain->status = command_fail(EXIT_UNFINISHED, &err);
    }
    store_close(drain->publishing.store, on_closed, drain);
}

static void look(void *context)
{
    struct drain *drain = context;
    uint64_t now_ms = clock_steady_ms();
    uint64_t sent = count_sent(drain);
    uint64_t open = 0;
    bool counted = transactions_count_open(drain->publishing.transactions, &open);

    if (sent > drain->most_sent || open < drain->open)
        drain->progress_at_ms = now_ms;
    drain->most_sent = MAX(drain->most_sent, sent);
    drain->open = open;
    if (is_drained(drain) || now_ms - drain->progress_at_ms >= drain->patience_ms) {
        finish(drain, open > 0 ? "transactions are open, and none ended within the timeout"
                               : "messages are left, and none went out within the timeout");
        return;
    }
    if (counted && now_ms - drain->reported_at_ms >= REPORT_INTERVAL_MS)
        report(drain);
    timer_start(drain->timer, LOOK_INTERVAL_MS);
}

static void on_signal(void *context)
{
    struct drain *drain = context;

    if (drain->closing)
        process_exit(drain->status);
    finish(drain, "interrupted with work left");
}

/* Opening would make a journal where there is none. Then a mistyped path, or a mount point without
 * its volume, would pass as drained. */
static int open_journal(uv_loop_t *loop, struct drain *drain, struct error *err)
{
    const char *path = drain->config.journal.path;

    if (!store_exists(path))
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no journal at %s (%s): name it with --set journal.path=PATH",
                         path, strerror(errno));
    return publishing_open(loop, &drain->config, &drain->publishing, err);
}

static enum exit_status run(const struct invocation *invocation)
{
    uv_loop_t *loop = uv_default_loop();
    struct drain drain = {0};
    struct error err;

    if (config_load(invocation, CONFIG_FOR_KAFKA, &drain.config, &err) < 0)
        process_exit(command_fail(EXIT_MISUSED, &err));
    drain.patience_ms = drain.config.shutdown.timeout_ms;
    if (invocation_duration(invocation, "--timeout", &drain.patience_ms, &err) < 0)
        process_exit(command_fail(EXIT_MISUSED, &err));
    process_catch_stop_signals(loop, &drain.signals, on_signal, &drain);
    if (open_journal(loop, &drain, &err) < 0)
        process_exit(command_fail(EXIT_FAILED, &err));

    drain.at_start = count_left(&drain);
    drain.progress_at_ms = clock_steady_ms();
    drain.timer = timer_new(loop, look, &drain);
    timer_soon(drain.timer);
    uv_run(loop, UV_RUN_DEFAULT);
    process_exit(EXIT_FAILED);
}

const struct command drain_command = {
    .name = "drain",
    .summary = "Send what the journal of a stopped sidecar still holds",
    .details = "It goes on for as long as messages go out. Delayed messages wait for their time,\n"
               "and open transactions go on calling their participants.\n"
               "It exits with 0 only if nothing is left, and with 3 if something is.",
    .takes_settings = true,
    .options =
        (const struct command_option[]){
            {"--timeout", "DURATION",
             "Give up when none has gone out for this long (default: shutdown.timeout)"},
            {0},
        },
    .run = run,
};
