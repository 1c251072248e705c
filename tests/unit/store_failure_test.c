/* A failing disk, damaged files, and folders that must be refused. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/files.h"
#include "tests/unit/store_rig.h"

enum {
    RECORDS = 300,
    ALWAYS = INT32_MAX
};

static _Atomic int syncs_to_fail;
static _Atomic int sync_errno;

/* Takes the place of the C library's, for RocksDB too. */
int fdatasync(int fildes)
{
    if (syncs_to_fail == 0)
        return (int)syscall(SYS_fdatasync, fildes);
    syncs_to_fail--;
    errno = sync_errno;
    return -1;
}

static void fail_syncs(int count, int cause)
{
    sync_errno = cause;
    syncs_to_fail = count;
}

static struct queue *orders(struct rig *rig)
{
    return queue_open(rig->store, BYTES("orders"));
}

static void write_singly(struct rig *rig, int count, size_t size)
{
    for (int i = 0; i < count; i++) {
        rig_append(rig, orders(rig), size);
        rig_commit(rig);
    }
}

static bool reports_damage(struct rig *rig)
{
    json_t *status = store_status(rig->store);
    bool damaged = json_object_get(status, "damage") != NULL;

    json_decref(status);
    return damaged;
}

static off_t size_of(const char *path)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static char *largest(struct rig *rig, const char *pattern)
{
    CLEANUP(release_memory) char *full_pattern = rig_path(rig, pattern);
    glob_t found;
    size_t best = 0;

    assert_int_equal(glob(full_pattern, 0, NULL, &found), 0);
    for (size_t i = 1; i < found.gl_pathc; i++)
        if (size_of(found.gl_pathv[i]) > size_of(found.gl_pathv[best]))
            best = i;
    char *path = text_copy(found.gl_pathv[best]);

    globfree(&found);
    return path;
}

static void garble(const char *path, off_t at)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    uint16_t bytes = 0;

    assert_int_equal(pread(file, &bytes, sizeof(bytes), at), sizeof(bytes));
    bytes ^= 0x7f7f;
    assert_int_equal(pwrite(file, &bytes, sizeof(bytes), at), sizeof(bytes));
    close(file);
}

static void remove_inside(struct rig *rig, const char *pattern)
{
    CLEANUP(release_memory) char *path = largest(rig, pattern);
    struct error err;

    assert_int_equal(files_remove(path, &err), 0);
}

static void a_failed_sync_is_an_unknown_outcome_and_disturbs_no_order(void **state)
{
    struct rig *rig = *state;
    struct table *table = table_open(rig->store, &(struct table_options){.name = "keys"});
    struct error err;

    write_singly(rig, 2, 100);
    struct chunk *taken = rig_take(rig, orders(rig));

    fail_syncs(ALWAYS, EIO);
    for (int i = 0; i < 2; i++) {
        rig_append(rig, orders(rig), 100);
        table_put(store_begin(rig->store), table, BYTES("k"), i == 0 ? BYTES("1") : BYTES("2"));
        assert_int_equal(rig_try_commit(rig).err.kind, ERROR_IO);
    }
    assert_int_equal(store_admit(rig->store, 1, &err), -1);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    assert_get(rig, table, "k", "error");
    assert_int_equal(queue_depth(orders(rig)).records, 2);
    rig_release(rig, orders(rig), taken);

    fail_syncs(0, 0);
    rig_wait_until_writable(rig);
    assert_get(rig, table, "k", "k=2");
    write_singly(rig, 1, 100);
    rig_reopen(rig);
    assert_int_equal(rig_drain(rig, orders(rig)), 4);
    assert_false(reports_damage(rig));
}

static void a_write_that_finds_the_disk_full_is_made_again_before_it_is_answered(void **state)
{
    struct rig *rig = *state;

    fail_syncs(1, ENOSPC);
    write_singly(rig, 2, 100);
    assert_int_equal(syncs_to_fail, 0);
    rig_reopen(rig);
    assert_int_equal(rig_drain(rig, orders(rig)), 2);
}

static void a_journal_that_cannot_be_written_still_opens_and_drains(void **state)
{
    struct rig *rig = *state;
    struct error err;

    write_singly(rig, 5, 100);
    rig_close(rig);
    fail_syncs(ALWAYS, ENOSPC);
    rig_open(rig);
    assert_int_equal(store_admit(rig->store, 1, &err), -1);
    assert_int_equal(rig_drain(rig, orders(rig)), 5);
    fail_syncs(0, 0);
    rig_wait_until_writable(rig);
    rig_reopen(rig);
    assert_int_equal(queue_depth(orders(rig)).records, 0);
}

/* Leaves the store closed, and returns the write-ahead log that holds all the records. */
static char *write_log(struct rig *rig, int count)
{
    write_singly(rig, count, 200);
    rig_close(rig);
    return largest(rig, "db/*.log");
}

static void a_cut_or_garbled_last_write_raises_no_alarm(void **state)
{
    struct rig *rig = *state;

    for (int garbled = 0; garbled < 2; garbled++) {
        CLEANUP(release_memory) char *log = write_log(rig, 10);

        if (garbled)
            garble(log, size_of(log) - 50);
        else
            assert_int_equal(truncate(log, size_of(log) - 50), 0);
        rig_open(rig);
        assert_int_equal(rig_drain(rig, orders(rig)), 9);
        assert_false(reports_damage(rig));
    }
}

static void noise_after_the_last_write_opens_whatever_type_it_seems_to_have(void **state)
{
    struct rig *rig = *state;

    alarm(120); /* The fault that this guards against is an endless loop. */
    for (int type = 0; type <= UINT8_MAX; type++) {
        CLEANUP(release_memory) char *log = write_log(rig, 10);
        const uint8_t noise[32] = {0xde,          0xad, 0xbe, 0xef, 9,   0,
                                   (uint8_t)type, 0xff, 0xff, 0xff, 0x7f};
        int file = open(log, O_WRONLY | O_APPEND | O_CLOEXEC);

        assert_int_equal(write(file, noise, sizeof(noise)), sizeof(noise));
        close(file);
        rig_open(rig);
        assert_int_equal(rig_drain(rig, orders(rig)), 10);
        assert_false(reports_damage(rig));
    }
    alarm(0);
}

static void damage_in_the_log_is_reported_until_the_copy_is_removed(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *log = write_log(rig, RECORDS);
    off_t size = size_of(log);

    garble(log, 30000);
    remove_inside(rig, "mark"); /* As after a power loss, it is no help. */
    rig_open(rig);
    assert_true(reports_damage(rig));
    assert_in_range(rig_drain(rig, orders(rig)), RECORDS - 15, RECORDS - 1);
    CLEANUP(release_memory) char *kept = largest(rig, "damaged-*/*.log");

    assert_int_equal(size_of(kept), size);
    rig_reopen(rig);
    assert_true(reports_damage(rig));
    remove_inside(rig, "damaged-*");
    assert_false(reports_damage(rig));
    rig_reopen(rig);
    assert_false(reports_damage(rig));
}

static void damage_that_looks_like_a_torn_write_is_reported(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *log = write_log(rig, 10);

    garble(log, 4); /* The first record's length now passes the end of the file. */
    rig_open(rig);
    assert_true(reports_damage(rig));
}

static void a_missing_log_is_reported(void **state)
{
    struct rig *rig = *state;

    free(write_log(rig, 10));
    remove_inside(rig, "db/*.log");
    rig_open(rig);
    assert_true(reports_damage(rig));
}

static void count_due(void *context, struct store_batch *batch, struct bytes record)
{
    ++*(int *)context;
}

/* Leaves the store closed, with the records and a scheduled one in one table file. */
static char *write_table_file(struct rig *rig)
{
    int fired = 0;

    rig->settings.max_size = 1024 * MIB;
    rig_reopen(rig);
    write_singly(rig, RECORDS, 4 * KIB);
    schedule_add(store_begin(rig->store), schedule_open(rig->store, "delayed", count_due, &fired),
                 INT64_MAX / 2, BYTES("later"));
    rig_commit(rig);
    rig_reopen(rig);
    rig_close(rig);
    return largest(rig, "db/*.sst");
}

static void assert_salvaged(struct rig *rig, uint64_t least, uint64_t most)
{
    rig_open(rig);
    assert_in_range(rig_drain(rig, orders(rig)), least, most);
    assert_true(reports_damage(rig));
    rig_wait_until_writable(rig);
    write_singly(rig, 1, 100);
    rig_reopen(rig);
    assert_int_equal(rig_drain(rig, orders(rig)), 1);
    assert_int_equal(schedule_count(schedule_open(rig->store, "delayed", count_due, NULL)), 1);
}

static void bad_blocks_in_a_table_file_cost_only_their_own_records(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *file = write_table_file(rig);

    garble(file, size_of(file) / 4);
    garble(file, size_of(file) / 2);
    assert_salvaged(rig, RECORDS - 12, RECORDS - 2);
}

static void summaries_that_damage_took_are_rebuilt(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *file = write_table_file(rig);

    garble(file, 10);
    assert_salvaged(rig, RECORDS - 6, RECORDS - 1);
}

static void a_damaged_list_of_files_loses_nothing(void **state)
{
    struct rig *rig = *state;

    free(write_table_file(rig));
    CLEANUP(release_memory) char *manifest = largest(rig, "db/MANIFEST-*");

    garble(manifest, 20);
    assert_salvaged(rig, RECORDS, RECORDS);
}

static void a_missing_list_of_files_loses_nothing(void **state)
{
    struct rig *rig = *state;

    free(write_table_file(rig));
    remove_inside(rig, "db/CURRENT");
    assert_salvaged(rig, RECORDS, RECORDS);
}

static void assert_refused(struct rig *rig, const char *path, const char *reason)
{
    struct store_settings settings = {path, MIB};
    struct error err;

    assert_null(store_open(&rig->loop, &settings, &err));
    assert_error_mentions(&err, path);
    assert_error_mentions(&err, reason);
}

static void a_journal_in_use_or_of_a_newer_format_is_refused(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *format = rig_path(rig, "FORMAT");

    write_singly(rig, 1, 100);
    assert_refused(rig, rig->settings.path, "in use by another process");
    rig_close(rig);
    write_text_file(format, "outrider journal 2\n");
    assert_refused(rig, rig->settings.path, "newer");
    write_text_file(format, "outrider journal 1\r\n");
    rig_open(rig);
    assert_int_equal(rig_drain(rig, orders(rig)), 1);
}

static void a_folder_that_holds_something_else_is_left_alone(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *lock = text_format("%s/lock", rig->folder);

    assert_refused(rig, rig->folder, "holds other files");
    assert_false(files_exist(lock));
}

static void a_fresh_volume_is_accepted_and_its_data_is_private(void **state)
{
    struct rig *rig = *state;
    CLEANUP(release_memory) char *lost = rig_path(rig, "lost+found");
    CLEANUP(release_memory) char *database = rig_path(rig, "db");
    struct error err;
    struct stat status;

    rig_close(rig);
    assert_int_equal(files_remove(rig->settings.path, &err), 0);
    assert_int_equal(files_make_folder(lost, &err), 0);
    rig_open(rig);
    assert_int_equal(stat(database, &status), 0);
    assert_int_equal(status.st_mode & (S_IRWXG | S_IRWXO), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_failed_sync_is_an_unknown_outcome_and_disturbs_no_order),
        RIG_TEST(a_write_that_finds_the_disk_full_is_made_again_before_it_is_answered),
        RIG_TEST(a_journal_that_cannot_be_written_still_opens_and_drains),
        RIG_TEST(a_cut_or_garbled_last_write_raises_no_alarm),
        RIG_TEST(noise_after_the_last_write_opens_whatever_type_it_seems_to_have),
        RIG_TEST(damage_in_the_log_is_reported_until_the_copy_is_removed),
        RIG_TEST(damage_that_looks_like_a_torn_write_is_reported),
        RIG_TEST(a_missing_log_is_reported),
        RIG_TEST(bad_blocks_in_a_table_file_cost_only_their_own_records),
        RIG_TEST(summaries_that_damage_took_are_rebuilt),
        RIG_TEST(a_damaged_list_of_files_loses_nothing),
        RIG_TEST(a_missing_list_of_files_loses_nothing),
        RIG_TEST(a_journal_in_use_or_of_a_newer_format_is_refused),
        RIG_TEST(a_folder_that_holds_something_else_is_left_alone),
        RIG_TEST(a_fresh_volume_is_accepted_and_its_data_is_private),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
