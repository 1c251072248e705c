/* The engine as a whole: order, retries, the breaker and handovers, in simulated time. */
#include "base/clock.h"
#include "base/random.h"
#include "tests/unit/deliver_world.h"
#include "tests/unit/unit.h"

static const struct outcome ACK = {OUTCOME_ACKED};
static const struct outcome FAILURE = {OUTCOME_FAILED, 500};
static const struct outcome NOT_NOW = {OUTCOME_DEFERRED, 503};

static struct outcome acks_all(struct world *world, const struct delivery *delivery)
{
    return ACK;
}

static struct outcome fails_all(struct world *world, const struct delivery *delivery)
{
    return FAILURE;
}

static struct outcome defers_all(struct world *world, const struct delivery *delivery)
{
    return NOT_NOW;
}

static struct outcome fails_every_fifth(struct world *world, const struct delivery *delivery)
{
    return delivery->offset % 5 == 0 ? FAILURE : ACK;
}

static void run(struct world *world,
                struct outcome (*answer)(struct world *, const struct delivery *),
                uint64_t duration_ms)
{
    world->answer = answer;
    world_run(world, duration_ms);
}

static void a_lone_bad_message_gets_exactly_its_attempts_with_backoff(void **state)
{
    struct world *world = world_new(1, 1);
    uint64_t delays_ms[] = {5000, 10000, 20000, 40000, 80000, 160000, 300000};

    run(world, fails_all, 1);
    for (size_t i = 0; i < COUNT_OF(delays_ms); i++) {
        uint64_t before_ms = world->records[0].last_call_ms;

        world_hand_over(world);
        while (world->records[0].calls == i + 1)
            world_run(world, SECOND_MS);
        assert_in_range(world->records[0].last_call_ms - before_ms, delays_ms[i] / 5 * 4,
                        delays_ms[i] + 100);
    }
    world_run(world, HOUR_MS);
    assert_int_equal(world->records[0].calls, 8);
    assert_int_equal(world->records[0].attempts, 8);
    world_free(world);
}

static void a_failing_key_delays_no_other_and_ends_in_the_dead_letters(void **state)
{
    struct world *world = world_new(10000, 5);

    run(world, fails_every_fifth, 2001);
    assert_int_equal(world->acked, 8000);
    world_run(world, 400 * HOUR_MS);
    assert_int_equal(world->dead, 2000);
    assert_int_equal(world->calls_made, 8000 + 2000 * 8);
    world_free(world);
}

static void bad_messages_among_good_ones_end_in_the_dead_letters_on_a_quiet_topic(void **state)
{
    struct world *world = world_new(2000, 0);

    run(world, fails_every_fifth, SECOND_MS);
    world_hand_over(world);
    world_run(world, HOUR_MS);
    assert_int_equal(world->dead, 400);
    assert_int_equal(world->calls_made, 1600 + 400 * 8);
    world_free(world);
}

static void check_whole_failure(enum delivery_order order, size_t key_count, uint64_t attempts)
{
    struct world *world = world_new(100, key_count);

    world->settings.order = order;
    world->settings.retry = (struct retry_settings){attempts, {10, 2, 100}, HOUR_MS};
    run(world, acks_all, SECOND_MS);
    world->record_count = 10000;
    run(world, fails_all, HOUR_MS);
    assert_true(world->engine.breaker.open);
    assert_in_range(world->dead, 0, 19 + 12);
    assert_in_range(world->calls_made, 100, 1500);
    run(world, acks_all, 15 * SECOND_MS);
    assert_int_equal(world->acked + world->dead, 10000);
    world_free(world);
}

static void an_application_that_fails_as_a_whole_does_not_drain_its_topic(void **state)
{
    static const size_t KEY_COUNTS[] = {0, 1, 5, 1000};

    for (enum delivery_order order = ORDER_KEY; order <= ORDER_NONE; order++) {
        for (size_t i = 0; i < COUNT_OF(KEY_COUNTS); i++) {
            check_whole_failure(order, KEY_COUNTS[i], 1);
            check_whole_failure(order, KEY_COUNTS[i], 3);
        }
    }
}

static void a_failure_that_starts_under_load_does_not_drain_the_few_keys(void **state)
{
    struct world *world = world_new(10000, 5);

    run(world, fails_every_fifth, 100);
    run(world, fails_all, 12 * HOUR_MS);
    assert_true(world->engine.breaker.open);
    assert_in_range(world->dead, 0, 50);
    world_free(world);
}

static struct outcome fails_two_runs(struct world *world, const struct delivery *delivery)
{
    return delivery->offset < 500 || delivery->offset >= 1000 ? FAILURE : ACK;
}

static void runs_of_bad_messages_do_not_block_the_good(void **state)
{
    struct world *world = world_new(1000, 0);

    run(world, fails_two_runs, 4 * SECOND_MS);
    assert_int_equal(world->acked, 500);
    world_free(world);

    world = world_new(1500, 0);
    run(world, fails_two_runs, 30 * SECOND_MS);
    assert_int_equal(world->acked, 500);
    world_free(world);
}

static struct outcome fails_the_first_20(struct world *world, const struct delivery *delivery)
{
    return delivery->offset < 20 ? FAILURE : ACK;
}

static void a_bad_message_at_the_head_of_the_only_lane_cannot_hold_the_breaker_open(void **state)
{
    struct world *world = world_new(100, 1);

    run(world, fails_the_first_20, 5 * HOUR_MS);
    assert_int_equal(world->dead, 20);
    assert_int_equal(world->acked, 80);
    world_free(world);
}

static void a_batch_that_is_partly_acked_leaves_the_breaker_closed(void **state)
{
    for (size_t acks_first = 0; acks_first < 2; acks_first++) {
        struct world *world = world_new(100, 0);
        struct delivery *batch[100];

        world->settings.concurrency = 0;
        world_run(world, 1);
        for (size_t i = 0; i < COUNT_OF(batch); i++)
            batch[i] = engine_take(&world->engine, SIZE_MAX, world->now.steady_ms);
        for (size_t i = 0; i < COUNT_OF(batch); i++)
            engine_settle(&world->engine, batch[i], (i < 50) == acks_first ? &ACK : &FAILURE,
                          world->now);
        assert_false(world->engine.breaker.open);
        world_free(world);
    }
}

static void not_now_spends_nothing_and_is_never_a_hot_loop(void **state)
{
    for (int breaker = 0; breaker < 2; breaker++) {
        struct world *world = world_new(10000, 0);

        world->settings.breaker = breaker;
        world->settings.retry = (struct retry_settings){1, {0, 1, 0}, SECOND_MS};
        run(world, defers_all, MINUTE_MS);
        assert_in_range(world->calls_made, 20, 60);
        run(world, acks_all, 10 * SECOND_MS);
        assert_int_equal(world->acked, 10000);
        world_free(world);
    }
}

static void without_the_breaker_every_failure_counts(void **state)
{
    struct world *world = world_new(1000, 0);

    world->settings.breaker = false;
    run(world, fails_all, HOUR_MS);
    assert_int_equal(world->dead, 1000);
    assert_int_equal(world->calls_made, 8000);
    world_free(world);
}

static struct outcome defers_the_first(struct world *world, const struct delivery *delivery)
{
    return delivery->offset == 0 ? NOT_NOW : ACK;
}

static void max_age_runs_only_once_others_succeed_and_survives_a_handover(void **state)
{
    struct world *world = world_new(1, 0);

    run(world, defers_the_first, 48 * HOUR_MS);
    world->record_count = 2;
    world_run(world, 23 * HOUR_MS);
    assert_int_equal(world->dead, 0);
    world_hand_over(world);
    world_run(world, HOUR_MS + 2 * MINUTE_MS);
    assert_int_equal(world->dead, 1);
    world_free(world);
}

static struct outcome crashes_on_offset_7(struct world *world, const struct delivery *delivery)
{
    for (size_t i = 0; i < world->call_count; i++)
        if (world->calls[i]->offset == 7)
            return (struct outcome){OUTCOME_RESET};
    return ACK;
}

static void a_message_that_crashes_the_application_dies_without_its_neighbours(void **state)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct world *world = world_new(seed % 2 ? 10 : 500, 0);

        world->random = seed;
        world->settings.retry = (struct retry_settings){1 + seed % 3, {0, 1, 0}, HOUR_MS};
        run(world, crashes_on_offset_7, 10 * MINUTE_MS);
        assert_int_equal(world->records[7].fate, FATE_DEAD);
        assert_int_equal(world->acked, world->record_count - 1);
        world_free(world);
    }
}

static void offset_and_lane_are_held_until_the_dead_letter_is_confirmed(void **state)
{
    struct world *world = world_new(2, 1);

    world->parking_stalled = true;
    run(world, fails_every_fifth, HOUR_MS);
    world_hand_over(world);
    world_run(world, HOUR_MS);
    assert_int_equal(world->calls_made, 8);
    world->parking_stalled = false;
    world_run(world, 10);
    assert_int_equal(world->records[0].attempts, 8);
    assert_int_equal(world->records[1].fate, FATE_ACKED);
    world_free(world);
}

static struct outcome fails_half_at_length(struct world *world, const struct delivery *delivery)
{
    static const char BODY[2000];

    if (random_next(&world->random) % 2)
        return ACK;
    return (struct outcome){OUTCOME_FAILED, 500, BYTES("HTTP 500"), bytes_at(BODY, sizeof BODY)};
}

static void memory_stays_near_the_window_while_half_of_all_calls_fail(void **state)
{
    struct world *world = world_new(200000, 0);

    world->settings.window_size = MIB;
    world->settings.retry.attempts = 100;
    run(world, fails_half_at_length, 24 * HOUR_MS);
    assert_int_equal(world->acked, 200000);
    assert_in_range(world->largest_size, MIB, MIB + MIB / 8 + KIB);
    world_free(world);
}

static struct outcome answers_anything(struct world *world, const struct delivery *delivery)
{
    uint64_t choice = random_next(&world->random) % 16;

    return (struct outcome){choice < OUTCOME_KIND_COUNT ? (enum outcome_kind)choice
                                                        : OUTCOME_ACKED};
}

static void handovers_at_any_moment_skip_nothing_and_repeat_no_ack(void **state)
{
    for (uint64_t seed = 0; seed < 21; seed++) {
        struct world *world = world_new(3000, seed * seed);

        world->random = seed;
        world->settings.order = (enum delivery_order)(seed % 3);
        world->settings.window_size = (1 + seed % 7) * 20 * KIB;
        world->settings.retry = (struct retry_settings){3, {20, 2, 500}, HOUR_MS};
        while (world->acked + world->dead < 3000) {
            world->parking_stalled = random_next(&world->random) % 4 == 0;
            run(world, answers_anything, 1 + random_next(&world->random) % 1000);
            assert_in_range(world_hand_over(world), 0, COMMIT_METADATA_SIZE_MAX);
            assert_in_range(world->now.steady_ms, 0, HOUR_MS);
        }
        world_free(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_bad_message_gets_exactly_its_attempts_with_backoff),
        cmocka_unit_test(a_failing_key_delays_no_other_and_ends_in_the_dead_letters),
        cmocka_unit_test(bad_messages_among_good_ones_end_in_the_dead_letters_on_a_quiet_topic),
        cmocka_unit_test(an_application_that_fails_as_a_whole_does_not_drain_its_topic),
        cmocka_unit_test(a_failure_that_starts_under_load_does_not_drain_the_few_keys),
        cmocka_unit_test(runs_of_bad_messages_do_not_block_the_good),
        cmocka_unit_test(a_bad_message_at_the_head_of_the_only_lane_cannot_hold_the_breaker_open),
        cmocka_unit_test(a_batch_that_is_partly_acked_leaves_the_breaker_closed),
        cmocka_unit_test(not_now_spends_nothing_and_is_never_a_hot_loop),
        cmocka_unit_test(without_the_breaker_every_failure_counts),
        cmocka_unit_test(max_age_runs_only_once_others_succeed_and_survives_a_handover),
        cmocka_unit_test(a_message_that_crashes_the_application_dies_without_its_neighbours),
        cmocka_unit_test(offset_and_lane_are_held_until_the_dead_letter_is_confirmed),
        cmocka_unit_test(memory_stays_near_the_window_while_half_of_all_calls_fail),
        cmocka_unit_test(handovers_at_any_moment_skip_nothing_and_repeat_no_ack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
