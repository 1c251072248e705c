#include "tests/unit/simulation_cluster.h"

#include "base/clock.h"
#include "base/random.h"

enum {
    KEYS_MAX = 2000,
    VALUE_SIZE_MAX = 200,
    FETCH_COUNT_MAX = 64,
};

uint64_t cluster_roll(struct cluster *cluster, uint64_t bound)
{
    return random_next(&cluster->random) % bound;
}

static uint64_t one_of(struct cluster *cluster, uint64_t a, uint64_t b, uint64_t c)
{
    return (uint64_t[]){a, b, c}[cluster_roll(cluster, 3)];
}

static struct moment now_of(const struct cluster *cluster, const struct pod *pod)
{
    return (struct moment){cluster->now_ms - pod->started_ms + 1,
                           1900000000000 + (int64_t)cluster->now_ms + pod->clock_error_ms};
}

static void choose_settings(struct cluster *cluster)
{
    struct subscription_settings *settings = &cluster->settings;

    settings->order = cluster_roll(cluster, 2) ? ORDER_KEY : cluster_roll(cluster, 3);
    settings->concurrency = one_of(cluster, 1, 8, 32);
    settings->window_size = one_of(cluster, 16 * KIB, 128 * KIB, 2 * MIB);
    settings->breaker = cluster_roll(cluster, 4) > 0;
    settings->retry.attempts = one_of(cluster, 1, 3, 8);
    settings->retry.backoff.delay_ms = one_of(cluster, 0, 50, MINUTE_MS);
    settings->retry.backoff.multiplier = (double)one_of(cluster, 1, 2, 3);
    settings->retry.backoff.max_delay_ms = settings->retry.backoff.delay_ms * 10;
    cluster->clocks_agree = cluster_roll(cluster, 4) > 0;
    /* An age that crosses between wrong clocks is anybody's guess. */
    settings->retry.max_age_ms = cluster->clocks_agree ? MINUTE_MS : INT64_MAX;
    cluster->pace_ms = one_of(cluster, 2, 100, 1000);
    cluster->partition_count = one_of(cluster, 1, 2, PARTITIONS_MAX);
}

/* Chance alone would seldom fill a commit's metadata with retries. */
static void let_retries_pile_up(struct cluster *cluster)
{
    cluster->settings.order = ORDER_NONE;
    cluster->settings.window_size = 2 * MIB;
    cluster->settings.breaker = false;
    cluster->settings.retry.attempts = 3;
    cluster->settings.retry.backoff = (struct backoff){10 * MINUTE_MS, 2, HOUR_MS};
    cluster->pace_ms = 10;
    cluster->partition_count = 1;
}

static void fill(struct cluster *cluster, struct model_partition *partition)
{
    enum delivery_order order = cluster->settings.order;
    uint64_t keys = one_of(cluster, 1, 30, KEYS_MAX);
    uint64_t keyless_percent = one_of(cluster, 0, 10, 90);
    uint64_t gap_percent = one_of(cluster, 0, 2, 40);
    int64_t last_in_lane[KEYS_MAX];

    memset(last_in_lane, -1, sizeof(last_in_lane));
    partition->settings = &cluster->settings;
    partition->size = (int64_t)(12000 / cluster->partition_count);
    partition->records = memory_zeroed((size_t)partition->size, sizeof(*partition->records));
    for (int64_t offset = 0; offset < partition->size; offset++) {
        struct model_record *record = &partition->records[offset];
        bool has_key = cluster_roll(cluster, 100) >= keyless_percent;

        record->key = has_key ? (int)cluster_roll(cluster, keys) : -1;
        record->is_gap = cluster_roll(cluster, 100) < gap_percent;
        record->previous_in_lane = -1;
        if (record->is_gap || order == ORDER_NONE || (order == ORDER_KEY && !has_key))
            continue;
        int64_t *last = &last_in_lane[order == ORDER_KEY ? record->key : 0];

        record->previous_in_lane = *last;
        *last = offset;
    }
}

static void start_pod(struct cluster *cluster, struct pod *pod)
{
    *pod = (struct pod){.started_ms = cluster->now_ms};
    pod->model.streak = random_next(&cluster->random);
    if (!cluster->clocks_agree)
        pod->clock_error_ms = (int64_t)(cluster_roll(cluster, 48 * HOUR_MS) - 24 * HOUR_MS);
    engine_init(&pod->engine, &cluster->settings, random_next(&cluster->random));
}

static void assign(struct cluster *cluster, struct partition *partition)
{
    partition->owner = &cluster->pods[cluster_roll(cluster, PODS)];
    engine_assign(&partition->owner->engine, &partition->assignment, partition->offset,
                  buffer_bytes(&partition->metadata), now_of(cluster, partition->owner));
    model_change_owner(&partition->model, cluster->clocks_agree, cluster->now_ms);
}

struct cluster *cluster_new(uint64_t seed, struct tally *tally)
{
    struct cluster *cluster = NEW(struct cluster);

    *cluster = (struct cluster){.random = seed, .now_ms = 1, .tally = tally};
    choose_settings(cluster);
    if (seed % 20 == 0)
        let_retries_pile_up(cluster);
    for (size_t i = 0; i < PODS; i++)
        start_pod(cluster, &cluster->pods[i]);
    for (size_t i = 0; i < cluster->partition_count; i++) {
        fill(cluster, &cluster->partitions[i].model);
        assign(cluster, &cluster->partitions[i]);
    }
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->partition_count; i++) {
        struct partition *partition = &cluster->partitions[i];

        engine_drop(&partition->owner->engine, &partition->assignment);
        buffer_free(&partition->metadata);
        free(partition->model.records);
    }
    for (size_t i = 0; i < PODS; i++)
        engine_free(&cluster->pods[i].engine);
    free(cluster);
}

static bool fetch_one(struct cluster *cluster, struct partition *partition)
{
    static const char VALUE[VALUE_SIZE_MAX];
    struct engine *engine = &partition->owner->engine;
    int64_t offset = partition->model.fetched_end;

    if (offset == partition->model.size || partition->assignment.leaving ||
        !engine_wants_records(engine) || engine_holds_back(engine, &partition->assignment, false))
        return false;
    const struct model_record *record = &partition->model.records[offset];
    struct message message = {.key = record->key >= 0 ? bytes_at(&record->key, sizeof(record->key))
                                                      : BYTES_NULL,
                              .value = bytes_at(VALUE, (size_t)offset % VALUE_SIZE_MAX)};

    model_fetch(&partition->model, offset, cluster->now_ms);
    if (record->is_gap)
        engine_advance(engine, &partition->assignment, offset + 1);
    else
        engine_receive(engine, &partition->assignment, &message, offset, true,
                       now_of(cluster, partition->owner).steady_ms);
    PROMISE(engine->size <= cluster->settings.window_size + KIB, "memory stays within the window");
    return true;
}

bool cluster_fetch(struct cluster *cluster, struct partition *partition)
{
    uint64_t wanted = 1 + cluster_roll(cluster, FETCH_COUNT_MAX);
    uint64_t count = 0;

    while (count < wanted && fetch_one(cluster, partition))
        count++;
    return count > 0;
}

static void expect_nothing_ready(const struct cluster *cluster, const struct pod *pod)
{
    bool has_ready = false;
    bool has_loner = false;

    for (size_t i = 0; i < cluster->partition_count; i++) {
        const struct partition *partition = &cluster->partitions[i];

        if (partition->owner == pod && !partition->assignment.leaving)
            has_ready = has_ready || model_find_ready(&partition->model, cluster->now_ms) >= 0;
    }
    for (size_t i = 0; has_ready && !has_loner && i < cluster->partition_count; i++)
        has_loner =
            cluster->partitions[i].owner == pod && model_has_loner(&cluster->partitions[i].model);
    PROMISE(!has_ready || has_loner, "a message waits only for its key and its backoff");
}

static struct call *add_call(struct calls *calls, struct delivery *delivery)
{
    struct partition *partition = CONTAINER_OF(delivery->assignment, struct partition, assignment);

    calls->items[calls->count] =
        (struct call){partition, delivery, {&partition->model, &partition->owner->model}};
    return &calls->items[calls->count++];
}

static struct call take_call(struct calls *calls, size_t index)
{
    struct call call = calls->items[index];

    calls->items[index] = calls->items[--calls->count];
    return call;
}

bool cluster_start_call(struct cluster *cluster, struct pod *pod)
{
    if (pod->model.in_flight == cluster->settings.concurrency)
        return false;
    struct delivery *delivery = engine_take(&pod->engine, SIZE_MAX, now_of(cluster, pod).steady_ms);

    if (delivery == NULL) {
        bool probe_is_due = cluster->now_ms >= pod->model.next_probe_ms + 3 * SECOND_MS;

        /* This check reads every message, so it is made now and then. */
        if ((!pod->model.open || probe_is_due) && cluster_roll(cluster, 64) == 0)
            expect_nothing_ready(cluster, pod);
        return false;
    }
    PROMISE(!delivery->assignment->leaving, "a partition that is being handed over starts no call");
    model_start_call(&add_call(&cluster->calls, delivery)->model, delivery, cluster->now_ms);
    cluster->tally->calls++;
    cluster->tally->probes += pod->model.open;
    return true;
}

static enum outcome_kind answer(struct cluster *cluster, int64_t offset)
{
    const struct mood *mood = &cluster->mood;
    uint64_t roll = cluster_roll(cluster, 100);

    if (random_next(&(uint64_t){offset}) % 100 < mood->bad_messages || roll < mood->failed)
        return OUTCOME_FAILED;
    if (roll < mood->failed + mood->deferred)
        return OUTCOME_DEFERRED;
    if (roll < mood->failed + mood->deferred + mood->reset)
        return OUTCOME_RESET;
    return 99 - roll < mood->rejected ? OUTCOME_REJECTED : OUTCOME_ACKED;
}

static void settle(struct cluster *cluster, struct call call, struct outcome outcome)
{
    struct pod *pod = call.partition->owner;

    engine_settle(&pod->engine, call.delivery, &outcome, now_of(cluster, pod));
    model_end_call(&call.model, &outcome,
                   outcome.kind != OUTCOME_ACKED ? &call.delivery->retry : NULL,
                   pod->engine.breaker.open, cluster->now_ms);
}

void cluster_end_call(struct cluster *cluster)
{
    if (cluster->calls.count == 0)
        return;
    struct call call = take_call(&cluster->calls, cluster_roll(cluster, cluster->calls.count));
    struct outcome outcome = {answer(cluster, call.delivery->offset)};

    outcome.has_delay = cluster_roll(cluster, 20) == 0;
    outcome.delay_ms = cluster_roll(cluster, 10 * SECOND_MS);
    settle(cluster, call, outcome);
}

bool cluster_start_parking(struct cluster *cluster, struct pod *pod)
{
    struct delivery *delivery =
        cluster->parkings.count < CALLS_MAX ? engine_take_given_up(&pod->engine) : NULL;

    if (delivery != NULL)
        model_start_parking(&add_call(&cluster->parkings, delivery)->partition->model, delivery);
    return delivery != NULL;
}

void cluster_end_parking(struct cluster *cluster)
{
    if (cluster->parkings.count == 0)
        return;
    struct call call =
        take_call(&cluster->parkings, cluster_roll(cluster, cluster->parkings.count));
    struct pod *pod = call.partition->owner;

    model_end_parking(&call.partition->model, call.delivery->offset);
    engine_parked(&pod->engine, call.delivery, now_of(cluster, pod).steady_ms);
    cluster->tally->dead_letters++;
}

/* If the engine sees no change, the model expects the earlier commit to say all there is. */
void cluster_commit(struct cluster *cluster, struct partition *partition)
{
    if (partition->assignment.changed) {
        partition->metadata.size = 0;
        partition->offset = engine_commit(&partition->owner->engine, &partition->assignment,
                                          now_of(cluster, partition->owner), &partition->metadata);
        cluster->tally->commits++;
    }
    cluster->tally->full_commits +=
        model_commit(&partition->model, partition->offset, buffer_bytes(&partition->metadata));
}

static uint64_t tick(struct cluster *cluster)
{
    uint64_t wait_ms = NEVER_MS;

    for (size_t i = 0; i < PODS; i++) {
        uint64_t now_ms = now_of(cluster, &cluster->pods[i]).steady_ms;
        uint64_t wake_ms = engine_tick(&cluster->pods[i].engine, now_ms);

        PROMISE(wake_ms > now_ms, "waiting is never a hot loop");
        wait_ms = wake_ms != NEVER_MS ? MIN(wait_ms, wake_ms - now_ms) : wait_ms;
    }
    return wait_ms;
}

void cluster_wait(struct cluster *cluster, uint64_t at_most_ms)
{
    uint64_t wait_ms = tick(cluster);

    PROMISE(MIN(wait_ms, at_most_ms) != NEVER_MS, "an engine with work left asks to be woken");
    cluster->now_ms += MIN(wait_ms, at_most_ms);
    tick(cluster);
}

static void take_away(struct cluster *cluster, struct partition *partition)
{
    for (size_t i = cluster->calls.count; i-- > 0;)
        if (cluster->calls.items[i].partition == partition)
            take_call(&cluster->calls, i);
    for (size_t i = cluster->parkings.count; i-- > 0;)
        if (cluster->parkings.items[i].partition == partition)
            take_call(&cluster->parkings, i);
    engine_drop(&partition->owner->engine, &partition->assignment);
    partition->owner = NULL;
}

void cluster_hand_over(struct cluster *cluster, struct partition *partition)
{
    if (!partition->assignment.leaving) {
        engine_hold(&partition->owner->engine, &partition->assignment);
        return;
    }
    for (size_t i = cluster->calls.count; i-- > 0;)
        if (cluster->calls.items[i].partition == partition)
            settle(cluster, take_call(&cluster->calls, i), (struct outcome){OUTCOME_DEFERRED});
    cluster_commit(cluster, partition);
    take_away(cluster, partition);
    assign(cluster, partition);
    cluster->tally->handovers++;
}

void cluster_crash(struct cluster *cluster, struct pod *pod)
{
    for (size_t i = 0; i < cluster->partition_count; i++)
        if (cluster->partitions[i].owner == pod)
            take_away(cluster, &cluster->partitions[i]);
    engine_free(&pod->engine);
    start_pod(cluster, pod);
    for (size_t i = 0; i < cluster->partition_count; i++)
        if (cluster->partitions[i].owner == NULL)
            assign(cluster, &cluster->partitions[i]);
    cluster->tally->crashes++;
}
