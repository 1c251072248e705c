/* Salvage is judged against point reads of the damaged files: what they give, it must save. */
#include "tests/unit/store_rig.h"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/changes.h"
#include "store/keys.h"
#include "store/salvage.h"

enum {
    ENTRIES = 1000,
    VALUE_SIZE = 1000,
    STORED_SIZE = 1014,
    BLOCK_ENTRIES = 17,
};

static const struct database_options OPTIONS = {.memtable_size = 8 * MIB, .cache_size = MIB};

static struct bytes key_of(struct buffer *key, uint64_t number)
{
    key_numbered(key, KEY_TABLE, number < ENTRIES / 2 ? BYTES("a") : BYTES("later"), 0);
    pack_sorted(key, number);
    return buffer_bytes(key);
}

static struct database *open_database(const char *path)
{
    struct error err;
    struct database *database = database_open(path, OPTIONS, &err);

    assert_non_null(database);
    return database;
}

/* Opening it again turns the write into a table file. */
static void write_version(const char *path, char version)
{
    CLEANUP(buffer_free) struct buffer changes = {0};
    CLEANUP(buffer_free) struct buffer key = {0};
    struct database *database = open_database(path);
    char value[VALUE_SIZE];
    struct error err;

    memset(value, version, sizeof(value));
    for (uint64_t number = 0; number < ENTRIES; number++)
        changes_put(&changes, key_of(&key, number), bytes_at(value, sizeof(value)));
    assert_int_equal(database_write(database, buffer_bytes(&changes), true, &err), 0);
    database_close(database);
    database_close(open_database(path));
}

/* `entries` ends with a negative number. Returns how many there were. */
static size_t spoil_newest_file(const char *path, const int *entries)
{
    CLEANUP(release_memory) char *pattern = text_format("%s/*.sst", path);
    glob_t found;

    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    int file = open(found.gl_pathv[found.gl_pathc - 1], O_WRONLY | O_CLOEXEC);
    size_t count = 0;

    for (; entries[count] >= 0; count++)
        assert_int_equal(pwrite(file, "XXXX", 4, (off_t)entries[count] * STORED_SIZE + 100), 4);
    close(file);
    globfree(&found);
    return count;
}

/* Returns how many entries the damaged database gives. */
static size_t compare(const char *damaged_path, const char *saved_path)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    struct database *damaged = open_database(damaged_path);
    struct database *saved = open_database(saved_path);
    size_t readable = 0;
    struct error err;

    for (uint64_t number = 0; number < ENTRIES; number++) {
        if (database_get(damaged, key_of(&key, number), &value, &err) < 0)
            continue;
        readable++;
        assert_int_equal(database_get(saved, buffer_bytes(&key), &value, &err), 1);
        assert_int_equal(value.data[0], 'N');
    }
    database_close(damaged);
    database_close(saved);
    return readable;
}

static void every_readable_entry_is_saved_in_its_newest_version(void **state)
{
    const struct rig *rig = *state;
    static const int SPOILED[][12] = {
        {300, -1},    {0, 250, -1},        {250, 499, -1},
        {0, 999, -1}, {505, 750, 999, -1}, {40, 60, 80, 130, 255, 270, 400, 610, 645, 900, -1},
    };

    for (size_t i = 0; i < COUNT_OF(SPOILED); i++) {
        CLEANUP(release_memory) char *path = text_format("%s/%zu", rig->folder, i);
        CLEANUP(release_memory) char *target = text_format("%s.new", path);
        CLEANUP(release_memory) char *scratch = text_format("%s.scratch", path);
        struct error err;

        write_version(path, 'o');
        write_version(path, 'N');
        size_t places = spoil_newest_file(path, SPOILED[i]);

        assert_int_equal(salvage((struct salvage_paths){path, target, scratch}, OPTIONS, &err), 0);
        assert_in_range(compare(path, target), ENTRIES - 2 * places * BLOCK_ENTRIES, ENTRIES - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_readable_entry_is_saved_in_its_newest_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
