#include "sidecar/transaction/engine.h"

#include "base/clock.h"
#include "base/random.h"

#define AT(field) offsetof(struct transaction_settings, field)
#define CALLS_WEIGHT_MAX (16 * MIB)

enum {
    STOP_POLL_MS = 5
};

/* clang-format off */
static const struct setting rows[] = {
    {"allow", SETTING_TEXTS, AT(allow), "loopback", .check = allow_rule_check,
     .help = "What transactions may call: `loopback`, or URLs such as `http://stock:8080/tcc` and "
             "`https://*.shop.svc:*`."},
    {"concurrency", SETTING_COUNT, AT(concurrency), "64", "1", "1000",
     .help = "Calls in flight to one host and port. All together get eight times as many."},
    {"call_timeout", SETTING_DURATION, AT(call_timeout_ms), "10s", "1ms", "1h",
     .help = "How long a participant may take to answer."},
    {"retry.attempts", SETTING_COUNT, AT(retry.attempts), "10", "1", "1000000000",
     .help = "Attempts of one call that make its transaction stuck, or ten times as many while "
             "the answer is 425. It is still retried."},
    {"retry.delay", SETTING_DURATION, AT(retry.backoff.delay_ms), "250ms", "1ms", "1d",
     .help = "The wait after the first failure. Jitter takes up to a fifth off every wait."},
    {"retry.multiplier", SETTING_FACTOR, AT(retry.backoff.multiplier), "2", "1", "1000",
     .help = "Each further wait is this many times longer."},
    {"retry.max_delay", SETTING_DURATION, AT(retry.backoff.max_delay_ms), "1m", "1ms", "1d",
     .help = "The longest wait between attempts."},
    {"keep", SETTING_DURATION, AT(keep_ms), "1h", "1s", "30d",
     .help = "How long an ended transaction is shown, and a repeat of it recognised, at least."},
    {"max_size", SETTING_SIZE, AT(max_size), "4MiB", "1KiB", "16MiB",
     .help = "The largest definition, with all its bodies, messages and branches."},
    {0},
};
/* clang-format on */

const struct setting_table transaction_setting_table = {rows, sizeof(struct transaction_settings)};

struct transactions *transactions_new(const struct transaction_settings *settings,
                                      const struct transactions_parts *parts)
{
    struct transactions *engine = NEW(struct transactions);

    *engine = (struct transactions){.settings = settings,
                                    .parts = *parts,
                                    .allow = allow_list_new(settings->allow),
                                    .client = http_client_new(parts->loop),
                                    .dispatcher = timer_new(parts->loop, attempts_dispatch, engine),
                                    .random = random_seed()};
    gate_init(&engine->gate, settings->concurrency, CALLS_WEIGHT_MAX);
    shelf_open(&engine->shelf, parts->store, settings->keep_ms);
    engine->alarms = alarms_new(parts->loop, &engine->shelf,
                                (struct alarms_user){residents_start, residents_ring, engine});
    return engine;
}

const struct transaction_settings *transactions_settings(const struct transactions *transactions)
{
    return transactions->settings;
}

const struct allow_list *transactions_allow_list(const struct transactions *transactions)
{
    return transactions->allow;
}

void transactions_submit(struct transactions *transactions, struct bytes id,
                         struct transaction_request *request)
{
    request->resident = resident_obtain(transactions, id);
    list_append(&request->resident->requests, &request->link);
    resident_settle(request->resident);
}

void transactions_stop_waiting(struct transaction_request *request)
{
    request->waits = false;
    resident_settle(request->resident);
}

void transactions_list(struct transactions *transactions, const struct shelf_query *query,
                       struct shelf_visitor visitor)
{
    shelf_list(&transactions->shelf, query, visitor);
}

bool transactions_count_open(const struct transactions *transactions, uint64_t *count)
{
    *count = 0;
    for (size_t state = 0; state < TRANSACTION_OPEN_STATES; state++)
        *count += transactions->shelf.counts[state];
    return transactions->started;
}

bool transactions_are_written(const struct transactions *transactions)
{
    return transactions->writes == 0;
}

uint64_t transactions_count_published(const struct transactions *transactions)
{
    return transactions->published;
}

static void check_stopped(void *context)
{
    struct transactions *engine = context;

    if (engine->gate.weight + engine->writes > 0 && clock_steady_ms() < engine->stop.deadline_ms) {
        timer_start(engine->stop.timer, STOP_POLL_MS);
        return;
    }
    engine->stopped = true;
    for (struct resident *each = engine->residents; each != NULL; each = each->hh.next)
        attempts_cancel(each);
    engine->stop.done(engine->stop.context);
}

void transactions_stop(struct transactions *transactions, uint64_t timeout_ms, done_fn *done,
                       void *context)
{
    INVARIANT(transactions->stop.timer == NULL);
    transactions->stop.timer = timer_new(transactions->parts.loop, check_stopped, transactions);
    transactions->stop.deadline_ms = clock_steady_ms() + timeout_ms;
    transactions->stop.done = done;
    transactions->stop.context = context;
    timer_soon(transactions->stop.timer);
}

json_t *transactions_open_status(const struct transactions *transactions)
{
    json_t *counts = json_object();

    for (size_t state = 0; state < TRANSACTION_OPEN_STATES; state++)
        json_object_set_new(counts, transaction_state_names[state],
                            json_integer((json_int_t)transactions->shelf.counts[state]));
    return counts;
}

json_t *transactions_status(const struct transactions *transactions)
{
    const uint64_t *counts = transactions->shelf.counts;

    return json_pack("{so sI sI sI}", "open", transactions_open_status(transactions), "calls",
                     (json_int_t)transactions->gate.calls, "committed",
                     (json_int_t)counts[TRANSACTION_COMMITTED], "rolled_back",
                     (json_int_t)counts[TRANSACTION_ROLLED_BACK]);
}

void transactions_metrics(const struct transactions *transactions, struct metrics *out)
{
    static const struct metric stuck = {"outrider_transactions_stuck", METRIC_GAUGE,
                                        "Transactions with a call that keeps failing."};
    static const struct metric open = {"outrider_transactions_open", METRIC_GAUGE,
                                       "Transactions that have not ended.", "state"};
    static const struct metric ended = {"outrider_transactions_ended_total", METRIC_COUNTER,
                                        "Transactions that have ended.", "state"};
    static const struct metric calls = {"outrider_transaction_calls_total", METRIC_COUNTER,
                                        "Calls to participants that have ended.", "outcome"};
    static const struct metric call_time = {"outrider_transaction_call_seconds", METRIC_HISTOGRAM,
                                            "Time that a call to a participant took."};
    static const char *const verdicts[VERDICT_COUNT] = {"done", "failed", "retry"};
    const uint64_t *counts = transactions->shelf.counts;

    metrics_add(out, &stuck, NULL, (double)counts[TRANSACTION_STUCK]);
    for (size_t state = 0; state < TRANSACTION_STATES; state++)
        metrics_add(out, state < TRANSACTION_OPEN_STATES ? &open : &ended,
                    transaction_state_names[state], (double)counts[state]);
    for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++)
        metrics_add(out, &calls, verdicts[verdict], (double)transactions->verdicts[verdict]);
    metrics_add_histogram(out, &call_time, NULL, &transactions->call_time);
}
