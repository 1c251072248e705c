#include "sidecar/deliver/retry.h"

#include "base/clock.h"

/* Not the retry policy: an application that has just started should not wait minutes for work. */
static const struct backoff DEFERRAL_PACE = {
    .delay_ms = 200, .multiplier = 2, .max_delay_ms = 5000};
static const uint64_t ASKED_DELAY_MAX_MS = 24 * HOUR_MS;

static bool is_last_attempt(const struct retry_settings *settings, const struct delivery *delivery)
{
    return delivery_attempt(delivery) >= settings->attempts;
}

bool retry_must_run_alone(const struct retry_settings *settings, const struct delivery *delivery)
{
    return delivery->retry.after_reset && is_last_attempt(settings, delivery);
}

static bool spends_attempt(const struct retry_settings *settings, const struct delivery *delivery,
                           enum outcome_kind kind, const struct circumstances *around)
{
    if (kind == OUTCOME_REJECTED)
        return true;
    if (kind == OUTCOME_DEFERRED || delivery->role == CALL_PROBE)
        return false;
    if (!is_last_attempt(settings, delivery))
        return true;
    /* The last attempt is spent only on a failure that is surely the message's own. */
    if (kind == OUTCOME_RESET && !around->ran_alone)
        return false;
    return !around->breaker_shields || delivery->role == CALL_COUNTED_PROBE;
}

static bool is_too_old(const struct retry_settings *settings, const struct retry_state *retry,
                       const struct circumstances *around)
{
    return retry->aging && (around->others_succeeded || !around->breaker_shields) &&
           (int64_t)around->now_ms - retry->aging_since_ms >= (int64_t)settings->max_age_ms;
}

static uint64_t delay_ms(const struct retry_settings *settings, const struct delivery *delivery,
                         const struct outcome *outcome, bool spent, uint64_t random)
{
    if (outcome->has_delay)
        return MIN(outcome->delay_ms, ASKED_DELAY_MAX_MS);
    if (outcome->kind == OUTCOME_DEFERRED)
        return backoff_delay_ms(&DEFERRAL_PACE, (uint64_t)delivery->deferrals + 1, random);
    if (!spent || delivery->role != CALL_ORDINARY)
        return 0; /* The breaker sets the pace, or the wait for a turn alone. */
    return backoff_delay_ms(&settings->backoff, delivery_attempt(delivery), random);
}

struct retry_state retry_after_failure(const struct retry_settings *settings,
                                       const struct delivery *delivery,
                                       const struct outcome *outcome,
                                       const struct circumstances *around)
{
    struct retry_state retry = delivery->retry;
    bool spent = spends_attempt(settings, delivery, outcome->kind, around);

    /* Age counts from here and not from the first failure, so that an outage ages nothing. */
    if (around->others_succeeded && !retry.aging) {
        retry.aging = true;
        retry.aging_since_ms = (int64_t)around->now_ms;
    }
    retry.attempts += spent;
    retry.status = (uint16_t)outcome->status;
    retry.after_reset = retry.after_reset || outcome->kind == OUTCOME_RESET;
    retry.given_up = outcome->kind == OUTCOME_REJECTED ||
                     (spent && is_last_attempt(settings, delivery)) ||
                     is_too_old(settings, &retry, around);
    retry.due_ms = around->now_ms + delay_ms(settings, delivery, outcome, spent, around->random);
    return retry;
}
