#include "tests/unit/simulation_model.h"

#include "base/clock.h"
#include "tests/unit/unit.h"

enum {
    PROBE_GAP_MIN_MS = 100,
    ROUNDING_MS = 100,
    NOT_NOW_MIN_MS = 160,
    NOT_NOW_MAX_MS = 5000,
    NEARLY_FULL_SIZE = COMMIT_METADATA_SIZE_MAX - 96,
};

void model_fail(const char *promise, const char *condition)
{
    fail_msg("broken promise: %s (%s)", promise, condition);
}

static bool is_open(const struct model_record *record)
{
    return !record->is_gap && !record->known.done;
}

static bool leads_its_lane(const struct model_partition *partition,
                           const struct model_record *record)
{
    return record->previous_in_lane < 0 || partition->records[record->previous_in_lane].known.done;
}

static bool is_last_attempt(const struct model_partition *partition, const struct knowledge *known)
{
    return known->attempts + 1 >= partition->settings->retry.attempts;
}

void model_fetch(struct model_partition *partition, int64_t offset, uint64_t now_ms)
{
    struct knowledge *known = &partition->records[offset].known;
    uint64_t cap_ms = now_ms + partition->settings->retry.backoff.max_delay_ms;

    known->earliest_ms = MIN(known->earliest_ms, cap_ms);
    partition->records[offset].cap_ms = cap_ms;
    partition->fetched_end = offset + 1;
    partition->furthest_end = MAX(partition->furthest_end, offset + 1);
}

void model_start_call(struct model_call *call, const struct delivery *delivery, uint64_t now_ms)
{
    struct model_record *record = &call->partition->records[delivery->offset];
    struct model_pod *pod = call->pod;

    PROMISE(is_open(record), "what is known to be done is not delivered again");
    PROMISE(!record->busy, "a message has one call at a time");
    PROMISE(!record->known.given_up, "a message that is given up gets no further call");
    PROMISE(leads_its_lane(call->partition, record), "a key's messages go in order");
    PROMISE(delivery_attempt(delivery) == record->known.attempts + 1, "attempts are counted");
    PROMISE(now_ms >= record->known.earliest_ms, "a retry waits for its backoff");
    PROMISE(!pod->open || now_ms >= pod->next_probe_ms, "an open breaker only probes");

    record->busy = true;
    record->cap_ms = UINT64_MAX;
    call->offset = delivery->offset;
    call->number = ++pod->calls;
    call->started_ms = now_ms;
    call->started_alone = pod->in_flight++ == 0;
    call->is_probe = pod->open;
    call->is_suspect = delivery->retry.singled_out || record->known.first_failure_ms != 0;
    pod->next_probe_ms = now_ms + PROBE_GAP_MIN_MS;
}

static void end_streak(struct model_pod *pod)
{
    pod->streak++;
    pod->failed_messages = pod->sure_failures = 0;
}

static void follow_breaker(const struct model_call *call, enum outcome_kind kind, bool open,
                           uint64_t now_ms)
{
    struct model_record *record = &call->partition->records[call->offset];
    struct model_pod *pod = call->pod;
    bool enabled = call->partition->settings->breaker;

    if (kind == OUTCOME_ACKED || (!enabled && kind != OUTCOME_DEFERRED)) {
        PROMISE(!open || (pod->open && !call->is_probe), "a probe that succeeds ends the probing");
        pod->success_ms = now_ms;
        end_streak(pod);
    } else if (kind == OUTCOME_REJECTED) {
        PROMISE(open == pod->open, "a rejection says nothing of the application");
        pod->next_probe_ms = now_ms;
    } else {
        pod->failed_messages += record->failed_in_streak != pod->streak;
        pod->sure_failures += !call->is_suspect && call->started_ms > pod->success_ms;
        record->failed_in_streak = pod->streak;
        PROMISE(open || (!pod->open && pod->sure_failures < BREAKER_THRESHOLD),
                "20 failures and no success open the breaker");
        PROMISE(!open || pod->open || pod->failed_messages >= BREAKER_THRESHOLD,
                "fewer failures leave it closed");
    }
    if (open && !pod->open) {
        pod->next_probe_ms = now_ms + PROBE_GAP_MIN_MS;
        pod->counted_probe_ms = now_ms;
    }
    pod->open = open;
}

static void check_spending(const struct model_call *call, enum outcome_kind kind, bool spent)
{
    struct model_pod *pod = call->pod;
    bool enabled = call->partition->settings->breaker;
    bool is_last = is_last_attempt(call->partition, &call->partition->records[call->offset].known);
    bool ran_alone = call->started_alone && call->number == pod->calls;

    if (kind == OUTCOME_REJECTED) {
        PROMISE(spent, "a rejection is an attempt");
    } else if (kind == OUTCOME_DEFERRED) {
        PROMISE(!spent, "\"not now\" spends no attempt");
    } else if (kind == OUTCOME_RESET && is_last && !ran_alone) {
        PROMISE(!spent, "a reset kills no message that had neighbours");
    } else if (enabled && call->is_probe) {
        PROMISE(!spent || !pod->open || call->started_ms >= pod->counted_probe_ms + 5 * MINUTE_MS ||
                    call->started_ms < pod->counted_probe_ms,
                "one probe in five minutes spends an attempt, at most");
        pod->counted_probe_ms = MAX(pod->counted_probe_ms, spent ? call->started_ms : 0);
    } else {
        PROMISE(spent != (enabled && pod->open && is_last),
                "a failure spends an attempt, but not the last while the breaker is open");
    }
}

static void set_due(const struct model_call *call, const struct outcome *outcome, bool spent,
                    uint64_t now_ms)
{
    const struct subscription_settings *settings = call->partition->settings;
    struct knowledge *known = &call->partition->records[call->offset].known;
    uint64_t shortest_ms = 0;
    uint64_t longest_ms = 0;

    if (outcome->has_delay) {
        shortest_ms = longest_ms = outcome->delay_ms;
    } else if (outcome->kind == OUTCOME_DEFERRED) {
        shortest_ms = NOT_NOW_MIN_MS;
        longest_ms = NOT_NOW_MAX_MS;
    } else if (spent && !(call->is_probe && settings->breaker)) {
        longest_ms = settings->retry.backoff.delay_ms;
        for (uint32_t failure = 1; failure < known->attempts; failure++)
            longest_ms *= (uint64_t)settings->retry.backoff.multiplier;
        longest_ms = MIN(longest_ms, settings->retry.backoff.max_delay_ms);
        shortest_ms = longest_ms - longest_ms / 5;
    }
    known->earliest_ms = now_ms + shortest_ms;
    known->latest_ms = now_ms + longest_ms;
}

void model_end_call(const struct model_call *call, const struct outcome *outcome,
                    const struct retry_state *after, bool breaker_is_open, uint64_t now_ms)
{
    const struct retry_settings *retry = &call->partition->settings->retry;
    struct knowledge *known = &call->partition->records[call->offset].known;

    call->partition->records[call->offset].busy = false;
    call->pod->in_flight--;
    follow_breaker(call, outcome->kind, breaker_is_open, now_ms);
    if (outcome->kind == OUTCOME_ACKED) {
        known->done = true;
        return;
    }
    bool spent = after->attempts != known->attempts;

    check_spending(call, outcome->kind, spent);
    known->attempts += spent;
    known->has_seen_reset = known->has_seen_reset || outcome->kind == OUTCOME_RESET;
    known->first_failure_ms = known->first_failure_ms != 0 ? known->first_failure_ms : now_ms;
    set_due(call, outcome, spent, now_ms);

    bool is_used_up = outcome->kind == OUTCOME_REJECTED || known->attempts >= retry->attempts;
    bool is_old = now_ms - known->first_failure_ms >= retry->max_age_ms;

    PROMISE(after->given_up == is_used_up || (after->given_up && is_old),
            "a message is given up when its attempts or its time are used up");
    known->given_up = after->given_up;
}

void model_start_parking(struct model_partition *partition, const struct delivery *delivery)
{
    struct model_record *record = &partition->records[delivery->offset];

    PROMISE(is_open(record) && record->known.given_up && !record->busy,
            "only what is given up becomes a dead letter");
    PROMISE(delivery->retry.attempts == record->known.attempts, "a dead letter tells its attempts");
    record->busy = true;
}

void model_end_parking(struct model_partition *partition, int64_t offset)
{
    partition->records[offset].busy = false;
    partition->records[offset].known.done = true;
}

/* Only metadata that is all but full may leave something out. */
static int64_t reach_of(int64_t offset, struct bytes metadata)
{
    struct mark_reader reader = mark_reader_open(offset, metadata, (struct moment){0});

    if (metadata.size < NEARLY_FULL_SIZE)
        return INT64_MAX;
    for (struct mark mark; mark_reader_next(&reader, &mark);)
        offset = mark.end;
    return offset;
}

bool model_commit(struct model_partition *partition, int64_t offset, struct bytes metadata)
{
    int64_t reach = reach_of(offset, metadata);

    PROMISE(metadata.size <= COMMIT_METADATA_SIZE_MAX, "Kafka takes the metadata");
    PROMISE(offset >= partition->committed && offset <= partition->size, "commits only advance");
    for (; partition->committed < offset; partition->committed++)
        PROMISE(!is_open(&partition->records[partition->committed]),
                "no commit passes an unfinished message");
    PROMISE(offset >= partition->fetched_end || is_open(&partition->records[offset]),
            "the commit is the lowest unfinished offset");
    for (; offset < partition->furthest_end; offset++) {
        struct model_record *record = &partition->records[offset];

        record->saved = offset < reach ? record->known : (struct knowledge){0};
    }
    return reach < partition->furthest_end;
}

void model_change_owner(struct model_partition *partition, bool clocks_agree, uint64_t now_ms)
{
    for (int64_t offset = partition->committed; offset < partition->furthest_end; offset++) {
        struct model_record *record = &partition->records[offset];
        struct knowledge *saved = &record->saved;

        if (saved->first_failure_ms != 0)
            saved->latest_ms = MAX(saved->latest_ms, now_ms) + ROUNDING_MS;
        if (saved->first_failure_ms != 0 && !clocks_agree) {
            saved->earliest_ms = 0;
            saved->latest_ms = INT64_MAX;
        }
        record->known = *saved;
        record->busy = false;
        record->failed_in_streak = 0;
    }
    partition->fetched_end = partition->committed;
}

int64_t model_find_ready(const struct model_partition *partition, uint64_t now_ms)
{
    for (int64_t offset = partition->committed; offset < partition->fetched_end; offset++) {
        const struct model_record *record = &partition->records[offset];

        if (is_open(record) && !record->busy && !record->known.given_up &&
            MIN(record->known.latest_ms, record->cap_ms) <= now_ms &&
            leads_its_lane(partition, record))
            return offset;
    }
    return -1;
}

bool model_has_loner(const struct model_partition *partition)
{
    for (int64_t offset = partition->committed; offset < partition->fetched_end; offset++) {
        const struct model_record *record = &partition->records[offset];

        if (is_open(record) && record->known.has_seen_reset && !record->known.given_up &&
            is_last_attempt(partition, &record->known))
            return true;
    }
    return false;
}
