#include "tests/unit/unit.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/heap.h"
#include "base/metrics.h"
#include "base/pack.h"
#include "base/random.h"
#include "base/units.h"

static void packed_values_come_back_and_a_cut_record_fails(void **state)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    pack_number(&out, UINT64_MAX);
    pack_signed(&out, INT64_MIN);
    pack_sorted(&out, 258);
    pack_bytes(&out, BYTES_NULL);
    pack_bytes(&out, BYTES(""));
    pack_bytes(&out, BYTES("a\0b"));

    for (size_t size = 0; size <= out.size; size++) {
        struct unpacker in = {bytes_at(out.data, size)};
        bool same = unpack_number(&in) == UINT64_MAX && unpack_signed(&in) == INT64_MIN &&
                    unpack_sorted(&in) == 258 && bytes_is_null(unpack_bytes(&in)) &&
                    bytes_equal(unpack_bytes(&in), BYTES("")) &&
                    bytes_equal(unpack_bytes(&in), BYTES("a\0b"));

        assert_int_equal(same, size == out.size);
        assert_int_equal(in.failed, size < out.size);
    }
}

static void durations_and_sizes_are_read_as_people_write_them(void **state)
{
    static const char *const not_durations[] = {"", "30", "s", "-1s", "1.2.3s", "1y", "1e99d"};
    struct error err;
    uint64_t amount = 0;

    assert_int_equal(duration_parse(BYTES(" 1H 30m "), &amount, &err), 0);
    assert_int_equal(amount, 5400000);
    assert_int_equal(duration_parse(BYTES("1.5s"), &amount, &err), 0);
    assert_int_equal(amount, 1500);
    assert_int_equal(size_parse(BYTES("32 mib"), &amount, &err), 0);
    assert_int_equal(amount, 32 * MIB);
    assert_string_equal(size_format(1000000).text, "1MB");
    assert_string_equal(duration_format(90000).text, "1.5m");
    for (size_t i = 0; i < COUNT_OF(not_durations); i++)
        assert_int_equal(duration_parse(bytes_of(not_durations[i]), &amount, &err), -1);
}

static void times_need_a_zone_and_a_real_date(void **state)
{
    int64_t wall_ms = 0;

    assert_true(time_parse(BYTES("2030-01-02t05:04:05.6789+02:00"), &wall_ms));
    assert_string_equal(time_format(wall_ms).text, "2030-01-02T03:04:05.678Z");
    assert_true(time_parse(BYTES("1970-01-01 00:00:01Z"), &wall_ms));
    assert_int_equal(wall_ms, 1000);
    assert_false(time_parse(BYTES("2030-01-02T03:04:05"), &wall_ms));
    assert_false(time_parse(BYTES("30-01-02T03:04:05Z"), &wall_ms));
    assert_false(time_parse(BYTES("01-02-25 03:04:05Z"), &wall_ms));
    assert_false(time_parse(BYTES("2030-02-30T03:04:05Z"), &wall_ms));
    assert_false(time_parse(BYTES("2030-01-02T03:04:05Z!"), &wall_ms));
}

static void base64_keeps_every_length_and_refuses_other_text(void **state)
{
    static const char *const not_base64[] = {"Q", "QQ=Q", "Q Q=", "Q-_Q", "QQ==="};
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer back = {0};

    for (size_t size = 0; size <= 7; size++) {
        struct bytes original = bytes_first(BYTES("\0\xff\r\n\xfe\0z"), size);

        text.size = back.size = 0;
        base64_encode(&text, original);
        assert_true(base64_decode(&back, buffer_bytes(&text)));
        assert_bytes_equal(buffer_bytes(&back), original);
    }
    for (size_t i = 0; i < COUNT_OF(not_base64); i++)
        assert_false(base64_decode(&back, bytes_of(not_base64[i])));
}

static void control_characters_cannot_reach_a_terminal(void **state)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    printable_append(&out, BYTES("é\x1b[0m\n\xc2\x9b\xff"));
    assert_string_equal(buffer_text(&out), "é\\x1b[0m\\x0a\\xc2\\x9b\\xff");

    const uint8_t override_and_euro[] = {0xe2, 0x80, 0xae, 0xe2, 0x82, 0xac};

    out.size = 0;
    printable_append(&out, bytes_at(override_and_euro, sizeof(override_and_euro)));
    assert_string_equal(buffer_text(&out), "\\xe2\\x80\\xae€");
}

static void backoff_grows_to_its_cap_with_at_most_a_fifth_of_jitter(void **state)
{
    const struct backoff backoff = {.delay_ms = 1000, .multiplier = 2, .max_delay_ms = 60000};
    uint64_t random = 1;

    assert_int_equal(backoff_delay_ms(&backoff, 1, 0), 1000);
    assert_int_equal(backoff_delay_ms(&backoff, 4, 0), 8000);
    assert_int_equal(backoff_delay_ms(&backoff, 100000, 0), 60000);
    for (int i = 0; i < 1000; i++)
        assert_in_range(backoff_delay_ms(&backoff, 4, random_next(&random)), 6400, 8000);
}

static void the_heap_always_offers_what_is_due_first(void **state)
{
    struct heap_node nodes[50] = {0};
    struct heap heap = {0};
    uint64_t random = 7;

    for (int step = 0; step < 20000; step++) {
        struct heap_node *node = &nodes[random_next(&random) % COUNT_OF(nodes)];
        uint64_t first_due = UINT64_MAX;

        if (random_next(&random) % 3 == 0)
            heap_remove(&heap, node);
        else
            heap_set(&heap, node, random_next(&random) % 1000);
        for (size_t i = 0; i < COUNT_OF(nodes); i++)
            if (nodes[i].place != 0)
                first_due = MIN(first_due, nodes[i].due);
        assert_int_equal(heap.count > 0 ? heap_first(&heap)->due : UINT64_MAX, first_due);
    }
    heap_free(&heap);
}

static void samples_of_one_metric_stand_together(void **state)
{
    static const struct metric depth = {"depth", METRIC_GAUGE, "Depth.", "name"};
    static const struct metric total = {"total", METRIC_COUNTER, "Total."};
    CLEANUP(buffer_free) struct buffer out = {0};
    struct metrics metrics = {0};

    metrics_add(&metrics, &depth, "a", 1);
    metrics_add(&metrics, &total, NULL, 5);
    metrics_add(&metrics, &depth, "b\"\n", 2.5);
    metrics_finish(&metrics, &out);
    assert_string_equal(buffer_text(&out), "# HELP depth Depth.\n# TYPE depth gauge\n"
                                           "depth{name=\"a\"} 1\ndepth{name=\"b\\\"\\n\"} 2.5\n"
                                           "# HELP total Total.\n# TYPE total counter\ntotal 5\n");
}

static void numbers_are_written_as_printf_writes_them(void **state)
{
    for (int64_t size = INT64_MAX; size > 0; size /= 7) {
        const int64_t numbers[] = {size, -size - 1, size / 10000 * 10000};

        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            CLEANUP(buffer_free) struct buffer ours = {0};
            CLEANUP(buffer_free) struct buffer theirs = {0};

            buffer_append_number(&ours, numbers[i]);
            buffer_printf(&theirs, "%jd", (intmax_t)numbers[i]);
            assert_string_equal(buffer_text(&ours), buffer_text(&theirs));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(packed_values_come_back_and_a_cut_record_fails),
        cmocka_unit_test(durations_and_sizes_are_read_as_people_write_them),
        cmocka_unit_test(times_need_a_zone_and_a_real_date),
        cmocka_unit_test(base64_keeps_every_length_and_refuses_other_text),
        cmocka_unit_test(control_characters_cannot_reach_a_terminal),
        cmocka_unit_test(backoff_grows_to_its_cap_with_at_most_a_fifth_of_jitter),
        cmocka_unit_test(the_heap_always_offers_what_is_due_first),
        cmocka_unit_test(samples_of_one_metric_stand_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
