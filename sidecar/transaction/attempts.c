/* The HTTP calls of resident transactions, from the line at the gate to the answer. */
#include "sidecar/transaction/engine.h"

#include "base/clock.h"
#include "base/random.h"
#include "sidecar/transaction/protocol.h"

struct attempt {
    struct list link;
    struct resident *resident;
    size_t leg;
    struct ticket ticket;
    struct buffer url;
    struct buffer body;     /* A copy, since a new branch moves the definition. */
    struct http_call *call; /* NULL while it is in line. */
    uint64_t started_us;
};

static struct attempt *attempt_of(struct list *link)
{
    return CONTAINER_OF(link, struct attempt, link);
}

static void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->url);
    buffer_free(&attempt->body);
    free(attempt);
}

static void leave(struct attempt *attempt, struct instant now)
{
    struct transactions *engine = attempt->resident->engine;

    gate_leave(&engine->gate, &attempt->ticket, now.ms);
    if (!list_is_empty(&engine->gate.in_line))
        timer_soon(engine->dispatcher);
    list_remove(&attempt->link);
    attempt_free(attempt);
}

static void report(struct resident *resident, size_t leg, const struct call_report *outcome,
                   struct instant now)
{
    struct transactions *engine = resident->engine;

    engine->verdicts[outcome->verdict]++;
    transaction_call_ended(resident->transaction, leg, outcome, &engine->settings->retry, now,
                           random_next(&engine->random));
}

static void on_answer(void *context, const struct http_answer *answer)
{
    CLEANUP(buffer_free) struct buffer error = {0};
    struct attempt *attempt = context;
    struct resident *resident = attempt->resident;
    struct instant now = alarms_now(resident->engine->alarms);
    struct call_report outcome =
        protocol_report(resident->transaction, attempt->leg, answer, &error);

    histogram_observe(&resident->engine->call_time, clock_steady_us() - attempt->started_us);
    report(resident, attempt->leg, &outcome, now);
    leave(attempt, now);
    resident_settle(resident);
}

/* No call outlasts the timeout, so a transaction with one in flight needs no alarm for it. */
static uint64_t timeout_ms(const struct resident *resident, struct instant now)
{
    int64_t left_ms = transaction_expiry_ms(resident->transaction) - now.ms;

    return MIN(resident->engine->settings->call_timeout_ms, (uint64_t)MAX(left_ms, 1));
}

static void start(struct attempt *attempt, struct instant now)
{
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct resident *resident = attempt->resident;

    transaction_call_started(resident->transaction, attempt->leg, now);
    protocol_request(&attempt->body, &headers, resident->transaction, attempt->leg);
    struct http_call_options options = {.url = buffer_text(&attempt->url),
                                        .headers = buffer_bytes(&headers),
                                        .body = buffer_bytes(&attempt->body),
                                        .timeout_ms = timeout_ms(resident, now),
                                        .answer_size_max = RESULT_SIZE_MAX};

    attempt->started_us = clock_steady_us();
    attempt->call = http_client_call(resident->engine->client, &options, on_answer, attempt);
}

void attempts_dispatch(void *context)
{
    struct transactions *engine = context;
    struct instant now = alarms_now(engine->alarms);

    for (struct ticket *ticket; (ticket = gate_next(&engine->gate, now.ms)) != NULL;)
        start(CONTAINER_OF(ticket, struct attempt, ticket), now);
}

/* Returns when to look at this leg again, or NEVER_MS. The URL was allowed when the transaction
 * began, but the settings may have changed since. */
static int64_t line_up(struct resident *resident, size_t leg, struct instant now)
{
    CLEANUP(http_url_free) struct http_url url = {0};
    struct transactions *engine = resident->engine;
    struct transaction *transaction = resident->transaction;
    struct error err;

    if (allow_url(engine->allow, transaction_call(transaction, leg)->target, &url, &err) < 0) {
        transaction_call_started(transaction, leg, now);
        report(resident, leg, &(struct call_report){VERDICT_RETRY, .error = err.message}, now);
        return NEVER_MS;
    }
    struct attempt *attempt = NEW(struct attempt);

    *attempt = (struct attempt){.resident = resident, .leg = leg, .ticket.weight = resident->size};
    size_t origin_size = protocol_url(&attempt->url, &url, resident->id, transaction, leg);
    uint64_t wait_ms = gate_enter(&engine->gate, bytes_at(attempt->url.data, origin_size),
                                  &attempt->ticket, now.ms);

    if (wait_ms > 0) {
        attempt_free(attempt);
        return now.ms + (int64_t)(wait_ms - random_next(&engine->random) % (wait_ms / 2));
    }
    list_append(&resident->attempts, &attempt->link);
    return NEVER_MS;
}

int64_t attempts_begin(struct resident *resident, struct instant now)
{
    const struct transaction *transaction = resident->transaction;
    bool begun[2 * STEPS_MAX] = {0};
    int64_t next_ms = NEVER_MS;

    LIST_EACH (link, &resident->attempts)
        begun[attempt_of(link)->leg] = true;
    for (size_t leg = 0; leg < transaction_legs(transaction); leg++) {
        int64_t due_ms = begun[leg] ? NEVER_MS : transaction_call_due_ms(transaction, leg);

        if (due_ms <= now.ms)
            due_ms = line_up(resident, leg, now);
        next_ms = MIN(next_ms, due_ms);
    }
    attempts_dispatch(resident->engine);
    LIST_EACH (link, &resident->attempts)
        if (attempt_of(link)->call != NULL)
            return next_ms;
    return MIN(next_ms, transaction_expiry_ms(transaction));
}

static void cancel(struct attempt *attempt)
{
    if (attempt->call != NULL)
        http_call_cancel(attempt->call);
    leave(attempt, alarms_now(attempt->resident->engine->alarms));
}

void attempts_prune(struct resident *resident)
{
    LIST_EACH (link, &resident->attempts)
        if (!transaction_awaits(resident->transaction, attempt_of(link)->leg))
            cancel(attempt_of(link));
}

void attempts_cancel(struct resident *resident)
{
    LIST_EACH (link, &resident->attempts)
        cancel(attempt_of(link));
}
