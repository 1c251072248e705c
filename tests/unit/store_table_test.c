/* Tables, schedules, the stored format and the index. */
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/pack.h"
#include "store/changes.h"
#include "store/database.h"
#include "store/files.h"
#include "store/index.h"
#include "tests/unit/store_rig.h"

static void put(struct rig *rig, struct table *table, const char *key, const char *value)
{
    struct store_batch *batch = store_begin(rig->store);

    table_put(batch, table, bytes_of(key), bytes_of(value));
    store_commit_lazily(batch);
}

static json_int_t quota_used(struct rig *rig)
{
    json_t *status = store_status(rig->store);
    json_int_t size = json_integer_value(json_object_get(status, "size"));

    json_decref(status);
    return size;
}

static void reads_see_lazy_changes_and_no_other_table(void **state)
{
    struct rig *rig = *state;
    struct table_options options = {.name = "a"};
    struct table *table = table_open(rig->store, &options);

    put(rig, table_open(rig->store, &(struct table_options){.name = "b"}), "z", "other");
    put(rig, table, "k1", "one");
    put(rig, table, "k3", "");
    assert_get(rig, table, "k1", "k1=one");
    assert_get(rig, table, "k2", "none");
    assert_seek(rig, table, "k2", "k3=");
    assert_seek(rig, table, "k4", "none");
    table_delete(store_begin(rig->store), table, BYTES("k1"));
    store_commit_lazily(store_begin(rig->store));
    rig_reopen(rig);
    assert_seek(rig, table_open(rig->store, &options), "", "k3=");
}

static void describe_page(void *context, struct table_page page, const struct error *err)
{
    assert_null(err);
    for (size_t i = 0; i < page.count; i++)
        buffer_printf(context, "%.*s ", BYTES_PRINTF(page.entries[i].key));
    buffer_printf(context, "%s", page.more ? "more" : "end");
}

static void assert_page(struct rig *rig, struct table *table, const char *prefix, const char *after,
                        const char *expected)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    table_scan(table, bytes_of(prefix), bytes_of(after), 2, describe_page, &text);
    while (text.size == 0)
        rig_turn(rig);
    assert_string_equal(buffer_text(&text), expected);
}

static void a_scan_merges_the_generations_of_a_table_with_a_limit(void **state)
{
    struct rig *rig = *state;
    struct table *table =
        table_open(rig->store, &(struct table_options){"small", .max_size = 4096});
    char filler[1900] = "";

    put(rig, table, "k2", "old");
    put(rig, table, "k3", "old");
    put(rig, table, "k5", "old");
    put(rig, table, "z", memset(filler, 'x', sizeof(filler) - 1)); /* Begins a generation. */
    put(rig, table, "k3", "");
    assert_get(rig, table, "k2", "k2=old");
    assert_page(rig, table, "", NULL, "k2 k3 more");
    assert_page(rig, table, "", "k3", "k5 z end");
    assert_page(rig, table, "k", "k2", "k3 k5 end");
}

static void a_scan_pages_through_one_prefix(void **state)
{
    struct rig *rig = *state;
    struct table *table = table_open(rig->store, &(struct table_options){.name = "plain"});
    const char *keys[] = {"a", "b", "b1", "b2", "b\xff", "c"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        put(rig, table, keys[i], "v");
    assert_page(rig, table, "b", NULL, "b b1 more");
    assert_page(rig, table, "b", "b1", "b2 b\xff end");
    assert_page(rig, table, "b\xff", NULL, "b\xff end");
    assert_page(rig, table, "", "b\xff", "c end");
    assert_page(rig, table, "b", "z", "end");
}

static void an_entry_lasts_its_time_through_a_restart_and_then_frees_the_quota(void **state)
{
    struct rig *rig = *state;
    struct table_options options = {.name = "keys", .keep_ms = 300};
    uint64_t started_ms = clock_steady_ms();

    put(rig, table_open(rig->store, &options), "k", "v");
    rig_reopen(rig);
    struct table *table = table_open(rig->store, &options);

    while (rig_has_entry(rig, table, "k"))
        rig_turn(rig);
    assert_true(clock_steady_ms() - started_ms >= options.keep_ms);
    assert_int_equal(quota_used(rig), 0);
    put(rig, table, "k", "again");
    assert_true(quota_used(rig) > 0);
}

static void a_table_over_its_budget_drops_the_oldest(void **state)
{
    struct rig *rig = *state;
    struct table_options options = {.name = "pages", .max_size = 4 * KIB};
    struct table *table = table_open(rig->store, &options);
    char key[8];

    for (int i = 0; i < 1000; i++) {
        snprintf(key, sizeof(key), "%04d", i);
        put(rig, table, key, "0123");
    }
    /* Each generation holds 64, so these two are in the older. */
    put(rig, table, "0930", "new");
    table_delete(store_begin(rig->store), table, BYTES("0931"));
    rig_commit(rig);
    rig_reopen(rig);
    table = table_open(rig->store, &options);
    assert_seek(rig, table, "0000", "0896=0123");
    assert_seek(rig, table, "0930", "0930=new");
    assert_seek(rig, table, "0931", "0932=0123");
    assert_get(rig, table, "0930", "0930=new");
    assert_get(rig, table, "0932", "0932=0123");
    assert_get(rig, table, "0895", "none");
    assert_int_equal(quota_used(rig), 0);
}

struct firing {
    uint64_t count;
    int64_t not_before_ms;
};

/* Each record tells its place in the order. */
static void on_due(void *context, struct store_batch *batch, struct bytes record)
{
    struct firing *firing = context;

    assert_int_equal(unpack_number(&(struct unpacker){record}), firing->count++);
    assert_true(clock_wall_ms() >= firing->not_before_ms);
}

static void add(struct rig *rig, struct schedule *schedule, int64_t due_ms, uint64_t place)
{
    CLEANUP(buffer_free) struct buffer record = {0};

    pack_number(&record, place);
    schedule_add(store_begin(rig->store), schedule, due_ms, buffer_bytes(&record));
}

static void records_fire_once_by_due_time_and_then_in_the_order_added(void **state)
{
    struct rig *rig = *state;
    struct firing firing = {.not_before_ms = clock_wall_ms() + 100};
    struct schedule *schedule = schedule_open(rig->store, "delayed", on_due, &firing);
    int64_t far_ms = firing.not_before_ms + (int64_t)HOUR_MS;
    const uint64_t many = 40000; /* Several pages. */

    add(rig, schedule, far_ms, many + 1);
    rig_commit(rig);
    add(rig, schedule, firing.not_before_ms + 1, many);
    for (uint64_t i = 0; i < many; i++)
        add(rig, schedule, firing.not_before_ms, i);
    assert_int_equal(schedule_next_wall_ms(schedule), firing.not_before_ms);
    rig_commit(rig);
    while (firing.count == 0)
        rig_turn(rig);

    rig_reopen(rig);
    schedule = schedule_open(rig->store, "delayed", on_due, &firing);
    assert_int_equal(schedule_count(schedule), many + 2 - firing.count);
    while (schedule_count(schedule) > 1)
        rig_turn(rig);
    assert_int_equal(firing.count, many + 1);
    assert_int_equal(schedule_next_wall_ms(schedule), far_ms);
}

static void a_record_that_is_already_due_fires_after_later_ones_have(void **state)
{
    struct rig *rig = *state;
    struct firing firing = {0};
    struct schedule *schedule = schedule_open(rig->store, "delayed", on_due, &firing);

    for (uint64_t i = 0; i < 3; i++) {
        add(rig, schedule, 1000 - 1000 * (int64_t)i, i);
        rig_commit(rig);
        while (firing.count == i)
            rig_turn(rig);
    }
    while (schedule_count(schedule) > 0)
        rig_turn(rig);
    assert_int_equal(schedule_next_wall_ms(schedule), 0);
    assert_int_equal(quota_used(rig), 0);
}

/* Spelled out as docs/journal.md has it. These bytes must open in every later release. */
static void write_format_one(const char *path)
{
    const struct table_entry entries[] = {
        {BYTES("mf"), BYTES("\x09")},
        {BYTES("mqo"), BYTES("\x05\x01\x00\x40\x02")},
        {BYTES("msd"), BYTES("\x01\x2c\x01\x07")},
        {BYTES("mtt"), BYTES("\x03\x00\x1a\x00")},
        {BYTES("q\x02o\0\0\0\0\0\0\0\x05"), BYTES("\x05\x01\x00\x40\x02\x09\0\0\0\0\0\0\0\x05")},
        {BYTES("s\002d\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\0"), BYTES("\0")},
        {BYTES("t\x02t\0\0\0\0\0\0\0\x02k"), BYTES("v")},
    };
    CLEANUP(buffer_free) struct buffer changes = {0};
    struct error err;
    struct database *database = database_open(
        path, (struct database_options){.memtable_size = MIB, .cache_size = MIB}, &err);

    for (size_t i = 0; i < COUNT_OF(entries); i++)
        changes_put(&changes, entries[i].key, entries[i].value);
    assert_int_equal(database_write(database, buffer_bytes(&changes), true, &err), 0);
    database_close(database);
}

static void a_journal_of_format_one_opens(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *path = rig_path(rig, "db");
    struct firing firing = {0};

    rig_close(rig);
    write_format_one(path);
    rig_open(rig);
    struct schedule *schedule = schedule_open(rig->store, "d", on_due, &firing);
    struct table_options options = {.name = "t", .keep_ms = HOUR_MS};

    assert_int_equal(schedule_next_wall_ms(schedule), 7);
    assert_int_equal(queue_depth(queue_open(rig->store, BYTES("o"))).oldest_ms, 1);
    assert_int_equal(queue_next_serial(queue_open(rig->store, BYTES("new"))), 9);
    assert_int_equal(rig_drain(rig, queue_open(rig->store, BYTES("o"))), 1);
    assert_get(rig, table_open(rig->store, &options), "k", "k=v");
    while (firing.count == 0)
        rig_turn(rig);
}

static bool append_key(void *context, struct bytes key, struct bytes value)
{
    buffer_append(context, key);
    return true;
}

static void assert_keys(struct index *index, struct index_range range, const char *expected)
{
    CLEANUP(buffer_free) struct buffer keys = {0};
    struct error err;

    assert_int_equal(index_scan(index, range, append_key, &keys, &err), 0);
    assert_string_equal(buffer_text(&keys), expected);
}

static void fill_index(struct index *index)
{
    struct index_batch batch = {0};
    struct error err;

    for (const char *key = "dcbae"; *key != '\0'; key++)
        index_put(&batch, bytes_at(key, 1), BYTES("value"));
    index_delete(&batch, BYTES("c"));
    assert_int_equal(index_write(index, &batch, &err), 0);
}

static void the_index_keeps_its_order_both_ways_until_it_is_cleared(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *folder = rig_path(rig, "index");
    CLEANUP(buffer_free) struct buffer value = {0};
    struct error err;
    struct index *index = index_open(rig->settings.path, "index", &err);

    assert_int_equal(index_get(index, BYTES("a"), &value, &err), 0);
    assert_false(files_exist(folder));
    fill_index(index);
    index_close(index);
    index = index_open(rig->settings.path, "index", &err);
    assert_int_equal(index_get(index, BYTES("a"), &value, &err), 1);
    assert_bytes_equal(buffer_bytes(&value), BYTES("value"));
    assert_keys(index, (struct index_range){0}, "abde");
    assert_keys(index, (struct index_range){BYTES("b"), BYTES("e"), .backwards = true}, "db");
    assert_keys(index, (struct index_range){BYTES("e"), BYTES("b")}, "");
    assert_int_equal(index_clear(index, &err), 0);
    assert_keys(index, (struct index_range){0}, "");
    assert_false(files_exist(folder));
    index_close(index);
}

static void an_index_that_cannot_be_opened_is_wiped(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *current = rig_path(rig, "index/CURRENT");
    struct error err;
    struct index *index = index_open(rig->settings.path, "index", &err);

    fill_index(index);
    index_close(index);
    write_text_file(current, "garbage");
    index = index_open(rig->settings.path, "index", &err);
    assert_keys(index, (struct index_range){0}, "");
    fill_index(index);
    assert_keys(index, (struct index_range){0}, "abde");
    index_close(index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(reads_see_lazy_changes_and_no_other_table),
        RIG_TEST(a_scan_merges_the_generations_of_a_table_with_a_limit),
        RIG_TEST(a_scan_pages_through_one_prefix),
        RIG_TEST(an_entry_lasts_its_time_through_a_restart_and_then_frees_the_quota),
        RIG_TEST(a_table_over_its_budget_drops_the_oldest),
        RIG_TEST(records_fire_once_by_due_time_and_then_in_the_order_added),
        RIG_TEST(a_record_that_is_already_due_fires_after_later_ones_have),
        RIG_TEST(a_journal_of_format_one_opens),
        RIG_TEST(the_index_keeps_its_order_both_ways_until_it_is_cleared),
        RIG_TEST(an_index_that_cannot_be_opened_is_wiped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
