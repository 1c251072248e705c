/* Random events against the delivery engine, checked by a model. See docs/fuzzing.md. */
#include <inttypes.h>

#include "base/clock.h"
#include "tests/unit/simulation_cluster.h"
#include "tests/unit/unit.h"

enum {
    TROUBLED_EVENTS = 60000, /* Of one seed. */
    EVENTS_BY_DEFAULT = 5000000,
};

static const struct mood MOODS[] = {
    {0},
    {.bad_messages = 2},
    {.bad_messages = 50},
    {.failed = 40},
    {.failed = 10, .deferred = 10, .reset = 5, .rejected = 5},
    {.failed = 100},
    {.deferred = 100},
    {.reset = 95, .rejected = 5},
};

static struct partition *any_partition(struct cluster *cluster)
{
    return &cluster->partitions[cluster_roll(cluster, cluster->partition_count)];
}

static void rare_event(struct cluster *cluster, struct partition *partition)
{
    uint64_t roll = cluster_roll(cluster, 100);

    if (roll < 3)
        cluster_crash(cluster, partition->owner);
    else if (roll < 8)
        cluster->mood = MOODS[cluster_roll(cluster, COUNT_OF(MOODS))];
    else if (roll < 18 || partition->assignment.leaving)
        cluster_hand_over(cluster, partition);
    else if (roll < 40)
        cluster_commit(cluster, partition);
    else
        cluster_wait(cluster, cluster_roll(cluster, 100 * cluster->pace_ms));
}

static void any_event(struct cluster *cluster)
{
    struct partition *partition = any_partition(cluster);
    uint64_t roll = cluster_roll(cluster, 100);

    if (roll < 1)
        rare_event(cluster, partition);
    else if (roll < 8)
        cluster_fetch(cluster, partition);
    else if (roll < 48)
        cluster_start_call(cluster, partition->owner);
    else if (roll < 80)
        cluster_end_call(cluster);
    else if (roll < 86)
        cluster_start_parking(cluster, partition->owner);
    else if (roll < 91)
        cluster_end_parking(cluster);
    else
        cluster_wait(cluster, cluster_roll(cluster, cluster->pace_ms));
    cluster->tally->events++;
}

static bool is_finished(struct cluster *cluster)
{
    bool finished = true;

    for (size_t i = 0; i < cluster->partition_count; i++) {
        struct partition *partition = &cluster->partitions[i];

        cluster_commit(cluster, partition);
        finished = finished && partition->offset == partition->model.size;
    }
    return finished;
}

/* Does all that can be done without waiting. */
static void work(struct cluster *cluster)
{
    for (bool busy = true; busy;) {
        busy = cluster->calls.count + cluster->parkings.count > 0;
        cluster_end_call(cluster);
        cluster_end_parking(cluster);
        cluster_wait(cluster, 0);
        for (size_t i = 0; i < cluster->partition_count; i++) {
            struct partition *partition = &cluster->partitions[i];

            busy = cluster_fetch(cluster, partition) || busy;
            busy = cluster_start_call(cluster, partition->owner) || busy;
            busy = cluster_start_parking(cluster, partition->owner) || busy;
        }
    }
}

/* From here on, time passes only as far as an engine asks for. */
static void heal(struct cluster *cluster)
{
    uint64_t longest_wait_ms = MAX(cluster->settings.retry.backoff.max_delay_ms, 10 * SECOND_MS);
    uint64_t deadline_ms = cluster->now_ms + 100 * longest_wait_ms;

    cluster->mood = (struct mood){0};
    for (size_t i = 0; i < cluster->partition_count; i++)
        if (cluster->partitions[i].assignment.leaving)
            cluster_hand_over(cluster, &cluster->partitions[i]);
    for (work(cluster); !is_finished(cluster); work(cluster)) {
        cluster_wait(cluster, NEVER_MS);
        PROMISE(cluster->now_ms < deadline_ms, "all is delivered once the application is well");
    }
}

static uint64_t number_from_environment(const char *name, uint64_t preset)
{
    if (getenv(name) != NULL && !bytes_to_number(bytes_of(getenv(name)), UINT64_MAX, &preset))
        fail_msg("%s must be a whole number", name);
    return preset;
}

struct run {
    uint64_t seed;
    struct tally tally;
    struct cluster *cluster; /* NULL between seeds. */
};

static void the_engine_keeps_its_promises_through_handovers_and_crashes(void **state)
{
    struct run *run = *state;
    const struct tally *tally = &run->tally;
    uint64_t events = number_from_environment("OUTRIDER_TEST_EVENTS", EVENTS_BY_DEFAULT);

    for (run->seed = number_from_environment("OUTRIDER_TEST_SEED", 1); tally->events < events;
         run->seed++) {
        run->cluster = cluster_new(run->seed, &run->tally);
        for (size_t i = 0; i < TROUBLED_EVENTS; i++)
            any_event(run->cluster);
        heal(run->cluster);
        cluster_free(run->cluster);
        run->cluster = NULL;
    }
    print_message("%" PRIu64 " events: %" PRIu64 " calls, %" PRIu64 " probes, %" PRIu64
                  " dead letters, %" PRIu64 " handovers, %" PRIu64 " crashes, %" PRIu64
                  " commits, %" PRIu64 " with full metadata\n",
                  tally->events, tally->calls, tally->probes, tally->dead_letters, tally->handovers,
                  tally->crashes, tally->commits, tally->full_commits);
    /* A simulation that no longer gets there would pass for the wrong reason. */
    if (events >= EVENTS_BY_DEFAULT)
        assert_true(tally->probes > 0 && tally->dead_letters > 0 && tally->handovers > 0 &&
                    tally->crashes > 0 && tally->full_commits > 0);
}

static int name_the_failing_seed(void **state)
{
    const struct run *run = *state;

    if (run->cluster != NULL)
        print_error("To repeat: OUTRIDER_TEST_SEED=%" PRIu64 " OUTRIDER_TEST_EVENTS=1\n",
                    run->seed);
    return 0;
}

int main(void)
{
    struct run run = {0};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate_setup_teardown(
            the_engine_keeps_its_promises_through_handovers_and_crashes, NULL,
            name_the_failing_seed, &run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
