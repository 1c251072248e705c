#include "tests/unit/unit.h"

#include "sidecar/publish/pace.h"

static uint64_t gather_after_a_second_at(struct pace *pace, uint64_t per_ms)
{
    for (uint64_t now_ms = 1000; now_ms < 2000; now_ms++)
        for (uint64_t i = 0; i < per_ms; i++)
            pace_count(pace, now_ms);
    return pace_gather_ms(pace, 1, 2000);
}

static void only_a_busy_sidecar_gathers_and_never_for_long(void **state)
{
    struct pace flooded = {0};

    assert_int_equal(gather_after_a_second_at(&(struct pace){0}, 1), 0);
    assert_int_equal(gather_after_a_second_at(&(struct pace){0}, 5), 10);
    assert_int_equal(gather_after_a_second_at(&flooded, 500), 20);
    assert_int_equal(pace_gather_ms(&flooded, 20, 2000), 40);
    assert_int_equal(pace_gather_ms(&flooded, 1000, 2000), 80);
    assert_int_equal(pace_gather_ms(&flooded, 1000, 2100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_busy_sidecar_gathers_and_never_for_long),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
