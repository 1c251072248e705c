#include "sidecar/deliver/breaker.h"

#include "base/backoff.h"
#include "base/clock.h"

/* The first probes come soon, so that a run of bad messages costs the good ones little time. */
static const struct backoff PROBE_PACE = {.delay_ms = 100, .multiplier = 2, .max_delay_ms = 3000};
static const uint64_t COUNTED_PROBE_INTERVAL_MS = 5 * MINUTE_MS;

void breaker_init(struct breaker *breaker, bool enabled)
{
    *breaker = (struct breaker){.enabled = enabled};
    list_init(&breaker->tally);
}

void breaker_forget(struct delivery *delivery)
{
    list_remove(&delivery->tally_link);
}

void breaker_close(struct breaker *breaker)
{
    LIST_EACH (link, &breaker->tally) {
        CONTAINER_OF(link, struct delivery, tally_link)->counted = false;
        list_remove(link);
    }
    breaker->tally_count = 0;
    breaker->open = false;
}

static void schedule_probe(struct breaker *breaker, uint64_t now_ms)
{
    breaker->next_probe_ms = now_ms + backoff_delay_ms(&PROBE_PACE, breaker->probes + 1, 0);
}

void breaker_start_call(struct breaker *breaker, struct delivery *delivery, bool blocks_untried,
                        uint64_t now_ms)
{
    if (delivery->call_number == 0)
        delivery->successes_seen = breaker->successes;
    delivery->call_number = ++breaker->calls;
    delivery->started_ms = now_ms;
    delivery->role = breaker_shields(breaker) ? CALL_PROBE : CALL_ORDINARY;
    if (!breaker->open)
        return;
    breaker->probes++;
    schedule_probe(breaker, now_ms);
    if (breaker->enabled && blocks_untried && now_ms >= breaker->next_counted_probe_ms) {
        delivery->role = CALL_COUNTED_PROBE;
        breaker->next_counted_probe_ms = now_ms + COUNTED_PROBE_INTERVAL_MS;
    }
}

static void count_success(struct breaker *breaker, const struct delivery *delivery)
{
    /* A slow call from before the trouble does not show that it is over. */
    if (breaker->open && delivery->started_ms < breaker->tally_started_ms)
        return;
    breaker->successes++;
    breaker->success_started_ms = MAX(breaker->success_started_ms, delivery->started_ms);
    LIST_EACH (link, &breaker->tally) {
        struct delivery *failed = CONTAINER_OF(link, struct delivery, tally_link);

        if (!breaker->open && failed->retry.attempts > 0)
            failed->retry.singled_out = true;
    }
    breaker_close(breaker);
}

static void count_failure(struct breaker *breaker, struct delivery *delivery, uint64_t now_ms)
{
    if (breaker->open || delivery->counted)
        return;
    if (list_is_empty(&delivery->tally_link))
        list_append(&breaker->tally, &delivery->tally_link);
    if (breaker->successes > 0 && delivery->started_ms <= breaker->success_started_ms)
        return;
    delivery->counted = true;
    if (breaker->tally_count == 0)
        breaker->tally_started_ms = delivery->started_ms;
    if (++breaker->tally_count < BREAKER_THRESHOLD)
        return;
    breaker->open = true;
    breaker->openings++;
    breaker->probes = 0;
    breaker->next_counted_probe_ms = now_ms + COUNTED_PROBE_INTERVAL_MS;
    schedule_probe(breaker, now_ms);
}

void breaker_end_call(struct breaker *breaker, struct delivery *delivery, enum outcome_kind kind,
                      uint64_t now_ms)
{
    delivery->successes_outlasted += breaker->successes - delivery->successes_seen;
    delivery->successes_seen = breaker->successes;
    if (kind == OUTCOME_ACKED)
        count_success(breaker, delivery);
    else if (kind != OUTCOME_DEFERRED && !breaker->enabled)
        breaker_close(breaker);
    else if (kind == OUTCOME_REJECTED)
        breaker->next_probe_ms = now_ms; /* It blames the message, so try another at once. */
    else if (kind == OUTCOME_DEFERRED || !delivery->retry.singled_out)
        count_failure(breaker, delivery, now_ms);
}

void breaker_pass_on(const struct breaker *breaker, const struct delivery *dead,
                     struct delivery *next)
{
    uint64_t outlasted = dead->successes_outlasted + (breaker->successes - dead->successes_seen);

    if (dead->call_number == 0 || outlasted == 0 || bytes_is_null(dead->message.key) ||
        !bytes_equal(dead->message.key, next->message.key))
        return;
    next->retry.singled_out = true;
    next->successes_outlasted = outlasted - 1;
}
