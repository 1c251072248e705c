#include "tests/unit/deliver_world.h"

#include "base/clock.h"
#include "base/random.h"
#include "tests/unit/unit.h"

struct world *world_new(size_t record_count, size_t key_count)
{
    struct world *world = NEW(struct world);

    world->settings = (struct subscription_settings){
        .name = "orders",
        .concurrency = 32,
        .window_size = 32 * MIB,
        .breaker = true,
        .retry = {8, {5 * SECOND_MS, 2, 5 * MINUTE_MS}, 24 * HOUR_MS},
    };
    world->record_count = record_count;
    world->key_count = key_count;
    world->records = memory_zeroed(record_count + 10000, sizeof *world->records);
    world->now = (struct moment){1, 1900000000000};
    return world;
}

static void start_pod(struct world *world, int64_t committed, struct bytes metadata)
{
    engine_init(&world->engine, &world->settings, random_next(&world->random));
    engine_assign(&world->engine, &world->assignment, committed, metadata, world->now);
}

static void stop_pod(struct world *world)
{
    engine_drop(&world->engine, &world->assignment);
    engine_free(&world->engine);
}

void world_free(struct world *world)
{
    stop_pod(world);
    free(world->records);
    free(world);
}

static void fetch(struct world *world)
{
    const int64_t *next = &world->assignment.window.next_offset;

    while ((size_t)*next < world->record_count && engine_wants_records(&world->engine)) {
        size_t key = world->key_count > 0 ? (size_t)*next % world->key_count : 0;
        struct message message = {
            .key = world->key_count > 0 ? bytes_at(&key, sizeof key) : BYTES_NULL,
            .value = BYTES("value"),
        };

        engine_receive(&world->engine, &world->assignment, &message, *next, true,
                       world->now.steady_ms);
    }
}

static void start_calls(struct world *world)
{
    size_t lane_step = world->settings.order == ORDER_KEY
                           ? world->key_count
                           : world->settings.order == ORDER_PARTITION;
    struct delivery *delivery;

    while (world->call_count < world->settings.concurrency &&
           (delivery = engine_take(&world->engine, SIZE_MAX, world->now.steady_ms)) != NULL) {
        struct world_record *record = &world->records[delivery->offset];

        assert_int_equal(record->fate, FATE_OPEN);
        if (lane_step > 0 && (size_t)delivery->offset >= lane_step)
            assert_int_not_equal((record - lane_step)->fate, FATE_OPEN);
        record->calls++;
        record->last_call_ms = world->now.steady_ms;
        world->calls_made++;
        world->calls[world->call_count++] = delivery;
    }
}

static void end_calls(struct world *world)
{
    struct outcome outcomes[COUNT_OF(world->calls)];

    for (size_t i = 0; i < world->call_count; i++)
        outcomes[i] = world->answer(world, world->calls[i]);
    while (world->call_count > 0) {
        size_t i = random_next(&world->random) % world->call_count--;

        if (outcomes[i].kind == OUTCOME_ACKED) {
            world->records[world->calls[i]->offset].fate = FATE_ACKED;
            world->acked++;
        }
        engine_settle(&world->engine, world->calls[i], &outcomes[i], world->now);
        world->calls[i] = world->calls[world->call_count];
        outcomes[i] = outcomes[world->call_count];
    }
}

static void park(struct world *world)
{
    struct delivery *delivery;

    while (!world->parking_stalled && (delivery = engine_take_given_up(&world->engine)) != NULL) {
        struct failure_report report;

        history_report(delivery, "orders", world->now.wall_ms, &report);
        assert_in_range(report.failure.history_count, 1, HISTORY_NOTES_MAX + 1);
        world->records[delivery->offset].fate = FATE_DEAD;
        world->records[delivery->offset].attempts = report.failure.attempts;
        world->dead++;
        engine_parked(&world->engine, delivery, world->now.steady_ms);
    }
}

void world_run(struct world *world, uint64_t duration_ms)
{
    uint64_t end_ms = world->now.steady_ms + duration_ms;

    if (world->engine.settings == NULL)
        start_pod(world, 0, BYTES_NULL);
    while (world->now.steady_ms < end_ms) {
        size_t dead_before = world->dead;

        fetch(world);
        start_calls(world);
        bool called = world->call_count > 0;
        end_calls(world);
        world->largest_size = MAX(world->largest_size, engine_size(&world->engine));
        park(world);

        uint64_t wake_ms = engine_tick(&world->engine, world->now.steady_ms);
        uint64_t step_ms =
            called || world->dead > dead_before ? 1 : MIN(wake_ms, end_ms) - world->now.steady_ms;
        world->now.steady_ms += step_ms;
        world->now.wall_ms += (int64_t)step_ms;
    }
}

size_t world_hand_over(struct world *world)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};

    engine_hold(&world->engine, &world->assignment);
    assert_null(engine_take(&world->engine, SIZE_MAX, world->now.steady_ms));
    int64_t committed = engine_commit(&world->engine, &world->assignment, world->now, &metadata);

    for (int64_t offset = 0; offset < committed; offset++)
        assert_int_not_equal(world->records[offset].fate, FATE_OPEN);
    struct mark_reader reader = mark_reader_open(committed, buffer_bytes(&metadata), world->now);
    for (struct mark mark; mark_reader_next(&reader, &mark);)
        for (int64_t offset = mark.start; offset < mark.end; offset++)
            assert_int_equal(mark.kind == MARK_DONE, world->records[offset].fate != FATE_OPEN);
    stop_pod(world);
    start_pod(world, committed, buffer_bytes(&metadata));
    return metadata.size;
}
