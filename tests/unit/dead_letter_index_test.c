#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "sidecar/deadletter/bookmark.h"
#include "sidecar/deadletter/search.h"
#include "sidecar/deadletter/selection.h"
#include "tests/unit/unit.h"

enum {
    LETTERS = 1500,
    PARTITIONS = 3,
};

static const char *const WORDS[] = {"alpha", "beta", "gamma"};

/* A catalog, and a plain model of what it must hold. */
struct world {
    char folder[64];
    char *path;
    struct letter_catalog *catalog;
    uint64_t seed;
    int64_t ends[PARTITIONS];
    bool exists[LETTERS];
    struct letter_summary letters[LETTERS];
    struct buffer changes;
    struct error err;
};

static int set_up(void **state)
{
    struct world *world = NEW(struct world);

    snprintf(world->folder, sizeof(world->folder), "letters-XXXXXX");
    assert_non_null(mkdtemp(world->folder));
    world->path = text_format("%s/index", world->folder);
    world->catalog = letter_catalog_open(world->path, &world->err);
    *state = world;
    return world->catalog == NULL;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    assert_int_equal(letter_catalog_clear(world->catalog, &world->err), 0);
    letter_catalog_close(world->catalog);
    assert_int_equal(rmdir(world->folder), 0);
    buffer_free(&world->changes);
    free(world->path);
    free(world);
    return 0;
}

static struct letter_id id_of(size_t number)
{
    struct letter_id id;

    snprintf(id.text, sizeof(id.text), "%016zx%016d", number, 0);
    return id;
}

static struct bytes any_word(struct world *world)
{
    return bytes_of(WORDS[random_next(&world->seed) % COUNT_OF(WORDS)]);
}

/* Offsets leap, as in a compacted topic, so that changes touch many blocks. */
static void write_record(struct world *world, size_t number, enum letter_record_kind kind)
{
    int32_t partition = (int32_t)(number % PARTITIONS);
    struct letter_record record = {.kind = kind, .id = id_of(number)};

    record.summary.id = record.id;
    record.summary.position.subscription = any_word(world);
    record.summary.error = any_word(world);
    record.summary.key_hash = letter_key_hash(any_word(world));
    record.summary.dead_at_ms = (int64_t)(random_next(&world->seed) % 100);
    record.summary.position.offset = (int64_t)number;
    world->ends[partition] += 1 + (int64_t)(random_next(&world->seed) % 30);
    letter_changes_add(&world->changes, &record,
                       (struct letter_place){partition, world->ends[partition]});
    world->exists[number] = kind == LETTER_RECORD_HEAD;
    world->letters[number] = record.summary;
}

static void write_any(struct world *world, size_t count)
{
    for (; count > 0; count--) {
        size_t number = random_next(&world->seed) % LETTERS;

        write_record(world, number, count % 4 > 0 ? LETTER_RECORD_HEAD : LETTER_RECORD_TOMBSTONE);
    }
}

static void apply(struct world *world)
{
    assert_int_equal(letter_catalog_apply(world->catalog, buffer_bytes(&world->changes),
                                          BYTES("here"), &world->err),
                     0);
}

typedef bool model_fn(const struct letter_summary *letter);

static size_t model_total(const struct world *world, model_fn *passes)
{
    size_t total = 0;

    for (size_t i = 0; i < LETTERS; i++)
        total += world->exists[i] && passes(&world->letters[i]);
    return total;
}

static void assert_pages(struct world *world, const struct letter_filter *filter, model_fn *passes)
{
    struct letter_page page = {.has_next = true, .next = LETTER_CURSOR_START};
    bool seen[LETTERS] = {0};
    int64_t newest_ms = INT64_MAX;
    size_t count = 0;

    while (page.has_next) {
        assert_int_equal(
            letter_search_page(world->catalog, filter, page.next, 37, &page, &world->err), 0);
        assert_int_equal(page.total, model_total(world, passes));
        for (struct unpacker in = {buffer_bytes(&page.summaries)}; in.rest.size > 0; count++) {
            struct letter_summary letter;

            letter_summary_unpack(&in, &letter);
            int64_t number = letter.position.offset;

            assert_true(world->exists[number] && passes(&letter) && !seen[number]);
            assert_int_equal(letter.dead_at_ms, world->letters[number].dead_at_ms);
            assert_true(letter.dead_at_ms <= newest_ms);
            seen[number] = true;
            newest_ms = letter.dead_at_ms;
        }
        buffer_free(&page.summaries);
    }
    assert_int_equal(count, model_total(world, passes));
}

static bool any_letter(const struct letter_summary *letter)
{
    return true;
}

static bool narrow(const struct letter_summary *letter)
{
    return bytes_equal(letter->position.subscription, BYTES("beta")) &&
           bytes_equal(letter->error, BYTES("gamma")) &&
           letter->key_hash == letter_key_hash(BYTES("alpha")) && letter->dead_at_ms >= 10 &&
           letter->dead_at_ms < 90;
}

static void pages_agree_with_a_plain_model_through_any_changes(void **state)
{
    static const char *const CONDITIONS[][2] = {
        {"subscription", "beta"}, {"error", "AMM"},  {"key_base64", "YWxwaGE="},
        {"source", "deliver"},    {"since", "90ms"}, {"until", "1970-01-01T00:00:00.090Z"}};
    CLEANUP(letter_filter_free) struct letter_filter filter = {0};
    struct world *world = *state;

    for (size_t i = 0; i < COUNT_OF(CONDITIONS); i++)
        assert_int_equal(letter_filter_set(&filter, CONDITIONS[i][0], bytes_of(CONDITIONS[i][1]),
                                           100, &world->err),
                         0);
    for (int round = 0; round < 6; round++) {
        world->changes.size = 0;
        write_any(world, 2000);
        apply(world);
        if (round % 2 == 1)
            apply(world); /* As after a crash that lost the bookmark's last step. */
        letter_catalog_close(world->catalog);
        world->catalog = letter_catalog_open(world->path, &world->err);
        assert_bytes_equal(letter_catalog_bookmark(world->catalog), BYTES("here"));
        assert_int_equal(letter_catalog_total(world->catalog), model_total(world, any_letter));
        assert_pages(world, &(struct letter_filter){0}, any_letter);
        assert_pages(world, &filter, narrow);
    }
    assert_true(model_total(world, narrow) > 0);
}

static void a_selection_leaves_out_what_is_written_after_it(void **state)
{
    struct world *world = *state;
    CLEANUP(letter_selection_free) struct letter_selection selection = {0};
    size_t count = 0;
    size_t before;

    write_any(world, 2000);
    apply(world);
    assert_int_equal(letter_selection_make(&selection, world->catalog, &world->err), 0);
    assert_int_equal(selection.total, model_total(world, any_letter));
    do {
        CLEANUP(buffer_free) struct buffer taken = {0};
        struct letter_summary letter;

        before = count;
        world->changes.size = 0;
        assert_int_equal(
            letter_selection_take(&selection, world->catalog, 100, &taken, &world->err), 0);
        for (struct unpacker in = {buffer_bytes(&taken)}; in.rest.size > 0; count++) {
            letter_summary_unpack(&in, &letter);
            write_record(world, (size_t)letter.position.offset, LETTER_RECORD_HEAD);
        }
        apply(world);
    } while (count > before && count <= selection.total);
    assert_int_equal(count, selection.total);
}

static void a_selection_takes_nothing_from_a_catalog_that_was_built_again(void **state)
{
    struct world *world = *state;
    CLEANUP(letter_selection_free) struct letter_selection selection = {0};
    CLEANUP(buffer_free) struct buffer taken = {0};

    write_any(world, 10);
    apply(world);
    assert_int_equal(letter_selection_make(&selection, world->catalog, &world->err), 0);
    assert_int_equal(letter_catalog_clear(world->catalog, &world->err), 0);
    apply(world);
    assert_int_equal(letter_selection_take(&selection, world->catalog, 1, &taken, &world->err), -1);
    assert_int_equal(world->err.kind, ERROR_CONFLICT);
    assert_int_equal(taken.size, 0);
}

static void a_letter_is_found_by_the_start_of_its_id(void **state)
{
    struct world *world = *state;
    struct letter_id found = {0};
    struct letter_id prefix = id_of(15);

    prefix.text[LETTER_POSITION_SIZE] = '\0';
    write_record(world, 14, LETTER_RECORD_HEAD);
    write_record(world, 16, LETTER_RECORD_HEAD);
    apply(world);
    assert_int_equal(letter_search_prefix(world->catalog, &prefix, &found, &world->err), 0);
    assert_string_equal(found.text, "");
    write_record(world, 15, LETTER_RECORD_HEAD);
    apply(world);
    assert_int_equal(letter_search_prefix(world->catalog, &prefix, &found, &world->err), 0);
    assert_string_equal(found.text, id_of(15).text);
}

static void a_condition_that_is_unclear_is_refused(void **state)
{
    static const char *const WRONG[][2] = {
        {"topic", ""},       {"source", "kafka"}, {"since", "2030-01-02T03:04:05"},
        {"key_base64", "!"}, {"colour", "red"},   {"key", "given twice"}};
    CLEANUP(letter_filter_free) struct letter_filter filter = {0};
    struct error err;

    assert_true(letter_filter_is_empty(&filter));
    assert_int_equal(letter_filter_set(&filter, "key", BYTES(""), 0, &err), 0);
    assert_false(letter_filter_is_empty(&filter));
    assert_false(letter_filter_passes_letter(&filter, letter_key_hash(BYTES_NULL), 0));
    for (size_t i = 0; i < COUNT_OF(WRONG); i++) {
        assert_int_equal(letter_filter_set(&filter, WRONG[i][0], bytes_of(WRONG[i][1]), 0, &err),
                         -1);
        assert_error_mentions(&err, WRONG[i][0]);
    }
}

static void a_gap_is_harmless_only_in_an_unbroken_reading_from_the_start(void **state)
{
    CLEANUP(letter_bookmark_free) struct letter_bookmark first = {0};
    CLEANUP(letter_bookmark_free) struct letter_bookmark resumed = {0};
    CLEANUP(buffer_free) struct buffer packed = {0};

    assert_true(letter_bookmark_see_bounds(&first, 1, 5, 100));
    assert_true(letter_bookmark_see_record(&first, (struct letter_place){1, 50}));
    assert_int_equal(letter_bookmark_progress(&first).read, 46);
    letter_bookmark_pack(&packed, &first, "letters");
    assert_true(letter_bookmark_skip_to(&first, (struct letter_place){1, 100}));
    assert_true(letter_bookmark_see_bounds(&first, 1, 5, 200));
    assert_true(letter_bookmark_see_record(&first, (struct letter_place){1, 100}));
    assert_false(letter_bookmark_see_record(&first, (struct letter_place){1, 102}));

    assert_false(letter_bookmark_unpack(buffer_bytes(&packed), "others", &resumed));
    assert_true(letter_bookmark_unpack(buffer_bytes(&packed), "letters", &resumed));
    assert_int_equal(letter_bookmark_position(&resumed, 1), 51);
    assert_false(letter_bookmark_see_bounds(&resumed, 1, 6, 100));
    assert_false(letter_bookmark_see_bounds(&resumed, 1, 5, 50));
    assert_true(letter_bookmark_see_bounds(&resumed, 1, 5, 100));
    assert_false(letter_bookmark_skip_to(&resumed, (struct letter_place){1, 60}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(pages_agree_with_a_plain_model_through_any_changes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_selection_leaves_out_what_is_written_after_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_selection_takes_nothing_from_a_catalog_that_was_built_again, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_letter_is_found_by_the_start_of_its_id, set_up,
                                        tear_down),
        cmocka_unit_test(a_condition_that_is_unclear_is_refused),
        cmocka_unit_test(a_gap_is_harmless_only_in_an_unbroken_reading_from_the_start),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
