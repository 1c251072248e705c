#include "sidecar/outbox/scan.h"
#include "tests/unit/unit.h"

enum {
    OVERLAP = 1000,
    SLOW_US = 100000 /* After a listing this slow, the next from the start is 10 s away. */
};

/* Plans a listing, which finds the new rows `first` to `last`, and returns the position that it
 * started a little before. */
static int64_t list(struct scan *scan, int64_t first, int64_t last, uint64_t now_ms)
{
    struct stub stubs[100];
    struct listing listing = {.stubs = stubs};

    scan_plan(scan, &listing, 0, now_ms);
    for (int64_t id = first; id <= last; id++)
        stubs[listing.count++] = (struct stub){id, 1, 100};
    scan_note_listing(scan, &listing,
                      (struct intake){listing.count, listing.count > 0 ? first : INT64_MAX},
                      SLOW_US, now_ms);
    return listing.after == ID_START ? ID_START : listing.after + OVERLAP;
}

static int64_t list_nothing(struct scan *scan, uint64_t now_ms)
{
    return list(scan, 1, 0, now_ms);
}

static struct scan settled_at_50(void)
{
    struct scan scan;

    scan_reset(&scan);
    list(&scan, 1, 50, 0);
    scan_note_settling(&scan, false, 50, 0, 0);
    scan_note_settling(&scan, true, 50, 0, 1000);
    list_nothing(&scan, 1000);
    return scan;
}

static void listings_pass_settled_ids_and_no_others(void **state)
{
    (void)state;
    struct scan scan = settled_at_50();

    assert_false(scan_wants_settling(&scan, false, 5000));
    assert_true(scan_wants_settling(&scan, true, 5000));
    assert_int_equal(list(&scan, 52, 60, 2000), 50);
    assert_true(scan_wants_settling(&scan, false, 2000));
    scan_note_settling(&scan, false, 60, 0, 2000);
    scan_note_settling(&scan, false, 60, 0, 3000); /* Row 51 is still to be committed. */
    assert_int_equal(list(&scan, 61, 70, 3000), 50);

    scan_note_settling(&scan, true, 70, 0, 4000);
    assert_int_equal(list(&scan, 51, 51, 4000), 50);
    assert_int_equal(list_nothing(&scan, 4000), 60);
}

static void ids_that_start_over_are_found_and_followed(void **state)
{
    (void)state;
    struct scan scan = settled_at_50();

    assert_int_equal(list_nothing(&scan, 10999), 50);
    assert_int_equal(list(&scan, 1, 3, 11000), ID_START);
    assert_int_equal(list_nothing(&scan, 11001), ID_START);
}

static void a_new_row_among_the_last_settled_ids_restarts_the_scan(void **state)
{
    (void)state;
    struct scan scan = settled_at_50();

    assert_int_equal(list(&scan, 50, 60, 2000), 50);
    assert_int_equal(list_nothing(&scan, 2000), ID_START);
}

static void list_one_of_many(struct scan *scan, int64_t id)
{
    struct listing listing = {ID_START, 1, .stubs = &(struct stub){id, 1, 100}, .count = 1};

    scan_note_listing(scan, &listing, (struct intake){1, id}, SLOW_US, 0);
}

static void a_backlog_is_settled_just_ahead_of_its_listings(void **state)
{
    (void)state;
    struct scan scan;

    scan_reset(&scan);
    list_one_of_many(&scan, 1);
    scan_note_settling(&scan, false, 1000000, 0, 0);
    assert_false(scan_wants_settling(&scan, false, 999));
    scan_note_settling(&scan, true, 0, 0, 1000);
    assert_in_range(scan.settled, 2, 100000);
    assert_false(scan_wants_settling(&scan, false, 1001));

    int64_t settled = scan.settled;

    list_one_of_many(&scan, 500000);
    assert_true(scan_wants_settling(&scan, false, 1001));
    scan_note_settling(&scan, false, 0, 0, 1001);
    assert_int_equal(scan.settled, settled);
    assert_false(scan_wants_settling(&scan, false, 1002));

    list_nothing(&scan, 2001);
    assert_int_equal(scan_settling_end(&scan), 1000000);
}

static void a_topic_that_comes_back_is_listed_from_where_it_left_off(void **state)
{
    (void)state;
    struct scan scan = settled_at_50();

    scan_rewind(&scan, 9);
    assert_int_equal(list(&scan, 10, 20, 2000), 9);
    assert_int_equal(list_nothing(&scan, 2000), 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(listings_pass_settled_ids_and_no_others),
        cmocka_unit_test(ids_that_start_over_are_found_and_followed),
        cmocka_unit_test(a_new_row_among_the_last_settled_ids_restarts_the_scan),
        cmocka_unit_test(a_backlog_is_settled_just_ahead_of_its_listings),
        cmocka_unit_test(a_topic_that_comes_back_is_listed_from_where_it_left_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
