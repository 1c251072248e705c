#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "store/files.h"
#include "store/summaries.h"
#include "tests/unit/store_rig.h"

static struct queue *orders(struct rig *rig)
{
    return queue_open(rig->store, BYTES("orders"));
}

static void count_call(void *context)
{
    ++*(int *)context;
}

static void count_queue(void *context, struct bytes name)
{
    count_call(context);
}

/* Returns how many records it took. */
static uint64_t fill(struct rig *rig, struct queue *queue)
{
    struct error err;
    uint64_t count = 0;

    while (queue_admit(queue, KIB, &err) == 0) {
        rig_append(rig, queue, KIB);
        if (++count % 200 == 0)
            rig_commit(rig);
    }
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    assert_error_mentions(&err, "journal.max_size");
    rig_commit(rig);
    return count;
}

static void batches_of_one_turn_share_a_chunk_that_comes_from_memory(void **state)
{
    struct rig *rig = *state;
    struct queue *queue = orders(rig);
    struct outcome outcomes[3] = {0};
    int notices = 0;

    queue_watch(queue, count_call, &notices);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++) {
        rig_append(rig, queue, 100);
        store_commit(store_begin(rig->store), outcome_note, &outcomes[i]);
    }
    assert_null(queue_take(queue));
    assert_int_equal(queue_depth(queue).records, 0);
    while (notices == 0)
        rig_turn(rig);

    struct chunk *chunk = queue_take(queue);

    assert_true(outcomes[2].ended);
    assert_non_null(chunk);
    assert_int_equal(chunk->count, 3);
    rig_release(rig, queue, chunk);
}

static void only_a_single_record_makes_a_chunk_over_the_limit(void **state)
{
    struct rig *rig = *state;
    struct queue *queue = orders(rig);
    uint64_t count = 0;

    for (int i = 0; i < 600; i++)
        rig_append(rig, queue, i == 300 ? 4 * MIB : 2 * KIB);
    rig_commit(rig);
    for (struct chunk *chunk; (chunk = rig_take(rig, queue)) != NULL;) {
        assert_true(chunk->records.size <= 256 * KIB || chunk->count == 1);
        count += chunk->count;
        rig_release(rig, queue, chunk);
    }
    assert_int_equal(count, 600);
}

static void a_restart_brings_back_what_was_not_released(void **state)
{
    struct rig *rig = *state;
    int64_t started_ms = clock_wall_ms();
    int queues = 0;

    for (int i = 0; i < 3; i++) {
        rig_append(rig, orders(rig), 100);
        rig_commit(rig);
    }
    rig_release(rig, orders(rig), rig_take(rig, orders(rig)));
    free(rig_take(rig, orders(rig)));
    struct queue_depth before = queue_depth(orders(rig));

    rig_reopen(rig);
    queue_each(rig->store, count_queue, &queues);
    assert_int_equal(queues, 1);
    assert_int_equal(queue_depth(orders(rig)).size, before.size);
    assert_in_range(queue_depth(orders(rig)).oldest_ms, started_ms, clock_wall_ms());
    assert_int_equal(rig_drain(rig, orders(rig)), 2);
}

static void a_serial_is_never_given_twice(void **state)
{
    struct rig *rig = *state;
    int queues = 0;

    rig_append(rig, orders(rig), 10);
    rig_commit(rig);
    uint64_t next_serial = queue_next_serial(orders(rig));

    assert_false(queue_close(orders(rig)));
    rig_drain(rig, orders(rig));
    assert_true(queue_close(orders(rig)));
    rig_commit(rig);
    assert_true(queue_next_serial(orders(rig)) >= next_serial);
    rig_reopen(rig);
    queue_each(rig->store, count_queue, &queues);
    assert_int_equal(queues, 0);
    assert_true(queue_next_serial(orders(rig)) >= next_serial);
}

#define PEEK_FAILED INT64_MAX

static void note_peek(void *context, struct chunk *chunk, const struct error *err)
{
    *(int64_t *)context = chunk != NULL ? (int64_t)chunk->first_serial : 0;
    if (err != NULL)
        *(int64_t *)context = PEEK_FAILED;
    free(chunk);
}

static uint64_t peek(struct rig *rig, uint64_t serial)
{
    int64_t first_serial = -1;

    queue_peek(orders(rig), serial, note_peek, &first_serial);
    while (first_serial < 0)
        rig_turn(rig);
    return (uint64_t)first_serial;
}

static void a_peek_finds_the_chunk_of_a_serial_until_it_is_released(void **state)
{
    struct rig *rig = *state;
    uint64_t first = queue_next_serial(orders(rig));

    for (int i = 1; i <= 6; i++) {
        rig_append(rig, orders(rig), 10);
        if (i % 3 == 0)
            rig_commit(rig);
    }
    assert_int_equal(peek(rig, first + 2), first);
    assert_int_equal(peek(rig, first + 3), first + 3);
    assert_int_equal(peek(rig, first + 6), 0);
    rig_release(rig, orders(rig), rig_take(rig, orders(rig)));
    assert_int_equal(peek(rig, first + 2), 0);
    assert_int_equal(rig_drain(rig, orders(rig)), 3);
}

static void a_lone_queue_gets_most_of_the_quota_and_leaves_room_for_others(void **state)
{
    struct rig *rig = *state;
    struct error err;
    uint64_t count = fill(rig, orders(rig));

    assert_in_range(count * KIB, rig->settings.max_size * 3 / 4, rig->settings.max_size * 7 / 8);
    assert_true(fill(rig, queue_open(rig->store, BYTES("payments"))) > 1000);
    assert_int_equal(store_admit(rig->store, rig->settings.max_size, &err), -1);
    assert_int_equal(err.kind, ERROR_TOO_LARGE);

    rig_reopen(rig);
    assert_int_equal(queue_admit(orders(rig), KIB, &err), -1);
    assert_int_equal(rig_drain(rig, orders(rig)), count);
    assert_int_equal(queue_admit(orders(rig), MIB, &err), 0);
}

static void a_drain_gives_the_disk_back_beside_a_stuck_queue(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *database = rig_path(rig, "db");

    fill(rig, orders(rig));
    uint64_t stuck = fill(rig, queue_open(rig->store, BYTES("payments")));

    assert_true(files_size(database) > 12 * MIB);
    rig_drain(rig, orders(rig));
    while (files_size(database) > stuck * KIB + MIB)
        rig_turn(rig);
    assert_int_equal(rig_drain(rig, queue_open(rig->store, BYTES("payments"))), stuck);
}

static void calls_after_closing_are_refused(void **state)
{
    struct rig *rig = *state;
    struct error err;
    int closed = 0;

    rig_append(rig, orders(rig), 10);
    rig_commit(rig);
    struct chunk *chunk = rig_take(rig, orders(rig));

    store_close(rig->store, count_call, &closed);
    while (closed == 0)
        rig_turn(rig);
    rig_release(rig, orders(rig), chunk);
    assert_int_equal(store_admit(rig->store, 1, &err), -1);
    assert_int_equal(rig_try_commit(rig).err.kind, ERROR_UNAVAILABLE);
    assert_int_equal(peek(rig, 1), PEEK_FAILED);
    store_free(rig->store);
    rig_open(rig);
    assert_int_equal(rig_drain(rig, orders(rig)), 1);
}

enum {
    MODEL_QUEUES = 12,
    MODEL_TAKEN_MAX = 4
};

struct model {
    char name[8];
    uint64_t held; /* Appended and not released. */
    uint64_t next_to_take;
    struct chunk *taken[MODEL_TAKEN_MAX];
    size_t taken_count;
};

static void model_step(struct rig *rig, struct model *model, uint64_t random)
{
    struct queue *queue = queue_open(rig->store, bytes_of(model->name));
    struct chunk *chunk = NULL;

    if (random % 8 < 3) {
        if (model->held++ == 0)
            model->next_to_take = queue_next_serial(queue);
        rig_append(rig, queue, (random >> 8) % (60 * KIB));
        store_commit(store_begin(rig->store), NULL, NULL);
    } else if (random % 8 < 5) {
        if (model->taken_count < MODEL_TAKEN_MAX && (chunk = queue_take(queue)) != NULL) {
            assert_int_equal(chunk->first_serial, model->next_to_take);
            model->next_to_take += chunk->count;
            model->taken[model->taken_count++] = chunk;
        }
    } else if (random % 8 < 7 && model->taken_count > 0) {
        model->held -= model->taken[0]->count;
        rig_release(rig, queue, model->taken[0]);
        memmove(model->taken, model->taken + 1, --model->taken_count * sizeof(chunk));
    } else if (queue_close(queue)) {
        assert_int_equal(model->held, 0);
    }
}

static void model_restart(struct model *model)
{
    if (model->taken_count > 0)
        model->next_to_take = model->taken[0]->first_serial;
    while (model->taken_count > 0)
        free(model->taken[--model->taken_count]);
}

static void any_mix_of_steps_and_restarts_keeps_every_record_in_order(void **state)
{
    struct rig *rig = *state;
    struct model models[MODEL_QUEUES] = {0};
    uint64_t seed = 7;

    for (size_t i = 0; i < MODEL_QUEUES; i++)
        snprintf(models[i].name, sizeof(models[i].name), "q%zu", i);
    for (int step = 1; step <= 6000; step++) {
        model_step(rig, &models[random_next(&seed) % MODEL_QUEUES], random_next(&seed));
        if (step % 300 == 0)
            rig_commit(rig);
        else if (step % 7 == 0)
            uv_run(&rig->loop, UV_RUN_NOWAIT);
        if (step % 2000 == 0) {
            rig_reopen(rig);
            for (size_t i = 0; i < MODEL_QUEUES; i++)
                model_restart(&models[i]);
        }
    }
    for (size_t i = 0; i < MODEL_QUEUES; i++)
        assert_int_equal(rig_drain(rig, queue_open(rig->store, bytes_of(models[i].name))),
                         models[i].held);

    json_t *status = store_status(rig->store);

    assert_int_equal(json_integer_value(json_object_get(status, "size")), 0);
    assert_null(json_object_get(status, "damage"));
    json_decref(status);
}

static void a_chunk_whose_count_is_impossible_is_not_read(void **state)
{
    const uint64_t counts[] = {0, 3, UINT64_MAX - 1, 2};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CLEANUP(buffer_free) struct buffer value = {0};
        struct extent extent = {.start.serial = 5, .end.serial = 5 + counts[i]};
        struct bytes records;

        extent_pack(&value, extent);
        pack_bytes(&value, BYTES(""));
        pack_bytes(&value, BYTES(""));
        assert_int_equal(chunk_unpack(buffer_bytes(&value), &extent, &records), counts[i] == 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(batches_of_one_turn_share_a_chunk_that_comes_from_memory),
        RIG_TEST(only_a_single_record_makes_a_chunk_over_the_limit),
        RIG_TEST(a_restart_brings_back_what_was_not_released),
        RIG_TEST(a_serial_is_never_given_twice),
        RIG_TEST(a_peek_finds_the_chunk_of_a_serial_until_it_is_released),
        RIG_TEST(a_lone_queue_gets_most_of_the_quota_and_leaves_room_for_others),
        RIG_TEST(a_drain_gives_the_disk_back_beside_a_stuck_queue),
        RIG_TEST(calls_after_closing_are_refused),
        RIG_TEST(any_mix_of_steps_and_restarts_keeps_every_record_in_order),
        cmocka_unit_test(a_chunk_whose_count_is_impossible_is_not_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
