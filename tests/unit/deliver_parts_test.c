/* The small cores of delivery, each by itself. */

#include "base/clock.h"
#include "base/random.h"
#include "sidecar/deliver/ack_window.h"
#include "sidecar/deliver/intake.h"
#include "sidecar/deliver/lanes.h"
#include "sidecar/deliver/progress.h"
#include "sidecar/deliver/repeats.h"
#include "sidecar/message/id.h"
#include "tests/unit/unit.h"

static const struct moment NOW = {.steady_ms = 5000, .wall_ms = 1900000000000};

/* Offsets 100 and 101 pending, 102 to 106 done, 107 retrying, 108 done. */
static void write_sample(struct buffer *out)
{
    struct retry_state retry = {
        .attempts = 2,
        .due_ms = NOW.steady_ms + 7000,
        .aging = true,
        .aging_since_ms = (int64_t)NOW.steady_ms - (int64_t)HOUR_MS,
        .after_reset = true,
    };
    struct mark_writer writer;

    mark_writer_open(&writer, 100, NOW);
    mark_writer_add_run(&writer, MARK_PENDING, 102);
    mark_writer_add_run(&writer, MARK_DONE, 107);
    mark_writer_add_retry(&writer, &retry);
    mark_writer_add_run(&writer, MARK_DONE, 109);
    mark_writer_add_run(&writer, MARK_PENDING, 500);
    mark_writer_finish(&writer, out);
}

static void metadata_of_version_1_is_written_and_read_as_documented(void **state)
{
    const struct bytes stored = BYTES("outrider:1:100:1900000000000:ELYBHwes:1f5bd006");
    const char *expected = "ddppdddddrdpp";
    CLEANUP(buffer_free) struct buffer written = {0};

    write_sample(&written);
    assert_bytes_equal(buffer_bytes(&written), stored);
    for (int64_t i = 0; expected[i] != '\0'; i++)
        assert_int_equal(progress_name(progress_of(98 + i, 100, stored))[0], expected[i]);
    assert_int_equal(progress_of(0, -1, BYTES_NULL), PROGRESS_PENDING);
}

static void attempts_and_times_reach_a_pod_with_another_steady_clock(void **state)
{
    struct moment later = {.steady_ms = 90, .wall_ms = NOW.wall_ms + 2000};
    CLEANUP(buffer_free) struct buffer metadata = {0};
    struct mark mark = {0};

    write_sample(&metadata);
    struct mark_reader reader = mark_reader_open(100, buffer_bytes(&metadata), later);
    while (mark.kind != MARK_RETRYING)
        assert_true(mark_reader_next(&reader, &mark));
    assert_int_equal(mark.start, 107);
    assert_int_equal(mark.retry.attempts, 2);
    assert_int_equal(mark.retry.due_ms, 90 + 5000);
    assert_int_equal(90 - mark.retry.aging_since_ms, HOUR_MS + 2000);
    assert_true(mark.retry.after_reset);
}

static bool has_marks(int64_t committed, struct bytes metadata)
{
    struct mark_reader reader = mark_reader_open(committed, metadata, NOW);
    struct mark mark;

    return mark_reader_next(&reader, &mark);
}

static void foreign_damaged_or_misplaced_metadata_is_ignored(void **state)
{
    CLEANUP(buffer_free) struct buffer metadata = {0};

    write_sample(&metadata);
    assert_true(has_marks(100, buffer_bytes(&metadata)));
    assert_false(has_marks(99, buffer_bytes(&metadata)));
    assert_false(has_marks(100, BYTES("AgAAAYzJ0kGA")));
    assert_false(has_marks(100, BYTES_NULL));
    for (size_t i = 0; i < metadata.size; i++) {
        assert_false(has_marks(100, bytes_at(metadata.data, i)));
        metadata.data[i] ^= 1;
        assert_false(has_marks(100, buffer_bytes(&metadata)));
        metadata.data[i] ^= 1;
    }
}

static void metadata_past_the_limit_drops_only_its_highest_part(void **state)
{
    const int64_t start = INT64_MAX - 1000000;
    CLEANUP(buffer_free) struct buffer metadata = {0};
    struct mark_writer writer;
    struct mark mark = {0};
    uint64_t random = 1;

    mark_writer_open(&writer, start, NOW);
    for (int64_t i = 1; i <= 100000; i++)
        mark_writer_add_run(&writer, random_next(&random) % 2 ? MARK_DONE : MARK_PENDING,
                            start + i);
    mark_writer_finish(&writer, &metadata);
    assert_in_range(metadata.size, 4000, COMMIT_METADATA_SIZE_MAX);

    struct mark_reader reader = mark_reader_open(start, buffer_bytes(&metadata), NOW);
    random = 1;
    while (mark_reader_next(&reader, &mark))
        for (int64_t offset = mark.start; offset < mark.end; offset++)
            assert_int_equal(mark.kind, random_next(&random) % 2 ? MARK_DONE : MARK_PENDING);
    assert_in_range(mark.end - start, 14000, 99999);
}

static struct delivery *keyed(const char *key, int64_t offset)
{
    return delivery_new(&(struct message){.key = bytes_of(key)}, offset);
}

static void inherited_acks_are_carried_on_before_they_are_fetched(void **state)
{
    CLEANUP(buffer_free) struct buffer inherited = {0};
    CLEANUP(buffer_free) struct buffer carried = {0};
    CLEANUP(release_memory) struct delivery *second = keyed(NULL, 101);
    struct ack_window window;

    write_sample(&inherited);
    ack_window_open(&window, 100, buffer_bytes(&inherited), NOW);
    assert_int_equal(ack_window_unfetched(&window, 120), 14);
    assert_int_equal(ack_window_reach(&window, 100).kind, MARK_PENDING);
    assert_int_equal(ack_window_reach(&window, 101).kind, MARK_PENDING);
    ack_window_add(&window, second);
    assert_int_equal(ack_window_commit(&window, NOW, &carried), 101);
    assert_int_equal(progress_of(106, 101, buffer_bytes(&carried)), PROGRESS_DONE);

    ack_window_finish(&window, second);
    carried.size = 0;
    assert_int_equal(ack_window_commit(&window, NOW, &carried), 107);
    assert_int_equal(progress_of(107, 107, buffer_bytes(&carried)), PROGRESS_RETRYING);
    assert_int_equal(progress_of(108, 107, buffer_bytes(&carried)), PROGRESS_DONE);
    assert_int_equal(progress_of(109, 107, buffer_bytes(&carried)), PROGRESS_PENDING);
    ack_window_close(&window);
}

static void each_order_makes_its_own_lanes(void **state)
{
    static const char *const KEYS[] = {"a", "", NULL, "a", "", NULL};
    static const char *const FIRSTS[] = {
        [ORDER_KEY] = "yyynny", [ORDER_PARTITION] = "ynnnnn", [ORDER_NONE] = "yyyyyy"};

    for (enum delivery_order order = ORDER_KEY; order <= ORDER_NONE; order++) {
        struct lanes lanes = {order};
        struct delivery *all[COUNT_OF(KEYS)];

        for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
            all[i] = keyed(KEYS[i], (int64_t)i);
            assert_int_equal(lanes_join(&lanes, all[i]), FIRSTS[order][i] == 'y');
        }
        struct delivery *second[] = {all[3], all[1], NULL};
        assert_ptr_equal(all[0]->next_in_lane, second[order]);
        for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
            lanes_leave(&lanes, all[i]);
            free(all[i]);
        }
        assert_null(lanes.last_by_key);
    }
}

static bool is_repeat(struct repeats *repeats, uint64_t serial, const char *key, const char *value)
{
    struct id_text id = id_format((struct id){7, serial, id_topic_tag(BYTES("orders"))});
    struct message message = {id_bytes(&id), BYTES("orders"), bytes_of(key), bytes_of(value)};

    return repeats_check(repeats, &(struct repeat_scope){1}, &message);
}

static void only_a_true_repeat_is_dropped(void **state)
{
    struct repeats *repeats = repeats_new();
    struct id_text id = id_format((struct id){7, 1, id_topic_tag(BYTES("orders"))});
    struct message original = {id_bytes(&id), BYTES("orders"), BYTES("k"), BYTES("")};
    struct message copied = {id_bytes(&id), BYTES("totals"), BYTES("k"), BYTES("")};

    assert_false(is_repeat(repeats, 1, "k", ""));
    assert_true(is_repeat(repeats, 1, "k", ""));
    assert_false(is_repeat(repeats, 1, "k", NULL));
    assert_false(is_repeat(repeats, 1, "other", ""));
    assert_false(is_repeat(repeats, 2, "k", ""));
    assert_false(repeats_check(repeats, &(struct repeat_scope){2}, &original));
    assert_false(repeats_check(repeats, &(struct repeat_scope){1}, &copied));
    assert_false(repeats_check(repeats, &(struct repeat_scope){1}, &copied));
    repeats_free(repeats);
}

static void a_resend_from_beyond_memory_runs_on_to_the_newest_value(void **state)
{
    struct repeats *repeats = repeats_new();

    assert_false(is_repeat(repeats, 1, "k", "old"));
    for (uint64_t serial = 2; serial <= REPEATS_REMEMBERED; serial++)
        assert_false(is_repeat(repeats, serial, serial % 2 ? "filler" : NULL, "x"));
    assert_false(is_repeat(repeats, 50000, "k", "new"));
    assert_true(is_repeat(repeats, 50000, "k", "new"));
    assert_false(is_repeat(repeats, 1, "k", "old"));
    assert_false(is_repeat(repeats, 50000, "k", "new"));
    assert_true(is_repeat(repeats, 9, "filler", "x"));
    repeats_free(repeats);
}

static void messages_of_one_key_and_millisecond_are_told_apart_where_that_is_safe(void **state)
{
    /* Origin 1 came before the assignment, so its copy looks new, and that of 2 must follow it. */
    static const struct {
        uint64_t origin;
        int64_t timestamp_ms;
        bool is_repeat;
    } SERIES[] = {{2, 10, false}, {1, 10, false}, {2, 10, false}, {3, 11, false},
                  {4, 11, false}, {3, 11, true},  {4, 11, true}};
    struct repeats *repeats = repeats_new();
    struct repeat_scope scope = {1};

    for (size_t i = 0; i < COUNT_OF(SERIES); i++) {
        struct id_text id = id_format((struct id){SERIES[i].origin, 0, id_topic_tag(BYTES("t"))});
        struct message message = {id_bytes(&id), BYTES("t"), BYTES("k"),
                                  .timestamp_ms = SERIES[i].timestamp_ms};

        assert_int_equal(repeats_check(repeats, &scope, &message), SERIES[i].is_repeat);
    }
    repeats_free(repeats);
}

static void a_crowded_window_keeps_room_for_the_partitions_that_hold_little(void **state)
{
    struct intake intake = {.size_max = 800};

    assert_true(intake_has_room(&intake, 799, 1));
    intake_update(&intake, 700, 2, 0);
    assert_false(intake_has_room(&intake, 700, 2));
    intake_update(&intake, 650, 2, 999);
    assert_false(intake_holds_back(&intake, 700, 2, (struct intake_claim){700}, false));

    intake_update(&intake, 700, 2, 1000);
    assert_true(intake_has_room(&intake, 700, 2));
    assert_false(intake_has_room(&intake, 800, 2));
    assert_true(intake_holds_back(&intake, 700, 2, (struct intake_claim){700}, false));
    assert_false(intake_holds_back(&intake, 720, 2, (struct intake_claim){20}, false));

    intake_update(&intake, 599, 2, 1001);
    assert_false(intake_holds_back(&intake, 599, 2, (struct intake_claim){599}, true));
}

static void many_stuck_partitions_leave_room(void **state)
{
    const size_t stuck = 50;
    const size_t message = 1400;
    struct intake intake = {.size_max = (size_t)32 << 20};
    size_t size = intake.size_max / 8 * 7;

    intake_update(&intake, size, stuck + 1, 0);
    intake_update(&intake, size, stuck + 1, 1000);
    for (size_t i = 0; i < stuck; i++)
        for (size_t own = 0;
             !intake_holds_back(&intake, size, stuck + 1, (struct intake_claim){own}, false);
             own += message)
            size += message;
    assert_true(intake_has_room(&intake, size, stuck + 1));
    assert_false(intake_holds_back(&intake, size, stuck + 1, (struct intake_claim){message}, true));

    size_t half_of_free = (intake.size_max - size) / 2;
    struct intake_claim flowing = {half_of_free, .finished_ms = 500};

    assert_false(intake_holds_back(&intake, size, stuck + 1, flowing, false));
    assert_true(
        intake_holds_back(&intake, size, stuck + 1, (struct intake_claim){half_of_free}, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_of_version_1_is_written_and_read_as_documented),
        cmocka_unit_test(attempts_and_times_reach_a_pod_with_another_steady_clock),
        cmocka_unit_test(foreign_damaged_or_misplaced_metadata_is_ignored),
        cmocka_unit_test(metadata_past_the_limit_drops_only_its_highest_part),
        cmocka_unit_test(inherited_acks_are_carried_on_before_they_are_fetched),
        cmocka_unit_test(each_order_makes_its_own_lanes),
        cmocka_unit_test(only_a_true_repeat_is_dropped),
        cmocka_unit_test(a_resend_from_beyond_memory_runs_on_to_the_newest_value),
        cmocka_unit_test(messages_of_one_key_and_millisecond_are_told_apart_where_that_is_safe),
        cmocka_unit_test(a_crowded_window_keeps_room_for_the_partitions_that_hold_little),
        cmocka_unit_test(many_stuck_partitions_leave_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
