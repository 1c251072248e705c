#include "store/disk.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/units.h"
#include "store/files.h"
#include "store/log_headers.h"
#include "store/salvage.h"

#define MEMTABLE_SIZE_MIN (128 * KIB)
#define MEMTABLE_SIZE_MAX (4 * MIB)
#define CACHE_SIZE (2 * MIB)

/* In memtables, so that a small disk gets small files and small reserves. */
enum {
    SMALLEST_DISK_MEMTABLES = 64,
    HEADROOM_MEMTABLES = 12,
    BALLAST_MEMTABLES = 4, /* Opening writes out up to three. */
};

static char *path_of(const struct disk *disk, const char *name)
{
    return text_format("%s/%s", disk->folder.path, name);
}

static struct database_options options_for_writing(const struct disk *disk)
{
    return (struct database_options){.memtable_size = disk->memtable_size,
                                     .cache_size = CACHE_SIZE,
                                     .replay = REPLAY_AROUND_DAMAGE};
}

static struct database *open_read_only(const struct disk *disk, enum replay replay,
                                       struct error *err)
{
    struct database_options options = options_for_writing(disk);

    options.read_only = true;
    options.replay = replay;
    return database_open(disk->database_path, options, err);
}

int disk_open(struct disk *disk, const char *path, uint64_t quota, struct error *err)
{
    *disk = (struct disk){0};
    if (folder_open(&disk->folder, path, err) < 0)
        return -1;
    uint64_t share = MIN(quota, folder_space(&disk->folder).total) / SMALLEST_DISK_MEMTABLES;

    disk->memtable_size = MAX(MEMTABLE_SIZE_MIN, MIN(share, MEMTABLE_SIZE_MAX));
    disk->headroom = HEADROOM_MEMTABLES * disk->memtable_size;
    disk->database_path = path_of(disk, "db");
    return 0;
}

static void keep_ballast(struct disk *disk)
{
    uint64_t size = BALLAST_MEMTABLES * disk->memtable_size;

    if (!disk->folder.has_ballast && folder_space(&disk->folder).free >= disk->headroom + size)
        folder_take_ballast(&disk->folder, size);
}

/* How far the database gets when it is opened with `replay`. Changes no file. */
static int probe(const struct disk *disk, enum replay replay, uint64_t *sequence, struct error *err)
{
    struct database *database = open_read_only(disk, replay, err);

    if (database == NULL)
        return -1;
    *sequence = database_sequence(database);
    database_close(database);
    return 0;
}

static bool holds_data(const char *name)
{
    return strstr(name, ".sst") != NULL || strstr(name, ".log") != NULL ||
           strcmp(name, "CURRENT") == 0;
}

/* Only one write is ever unsynced, so a crash can tear no other than the last. Damage shows as a
 * readable write after an unreadable one, or as an end before the mark. */
static int diagnose(struct disk *disk, struct error *err)
{
    CLEANUP(release_memory) char *data = files_find(disk->database_path, holds_data);
    struct mark mark = folder_read_mark(&disk->folder);
    uint64_t intact = 0;
    uint64_t readable = 0;

    if (data != NULL && probe(disk, REPLAY_ALL_OR_FAIL, &intact, err) < 0) {
        if (probe(disk, REPLAY_AROUND_DAMAGE, &readable, err) < 0)
            return -1;
        /* If this fails too, nothing counts as intact. */
        probe(disk, REPLAY_UNTIL_DAMAGE, &intact, err);
    }
    if (readable > intact || intact < mark.before) {
        log_error("the journal in %s is damaged: writes that were synced cannot be read",
                  disk->folder.path);
        disk->remedy = REMEDY_KEEP_COPY;
    } else if (intact < mark.after) {
        log_warning("the journal's last write is incomplete, and was dropped");
    }
    return 0;
}

static int keep_copy(struct disk *disk, struct error *err)
{
    CLEANUP(release_memory) char *scratch = path_of(disk, "scratch");
    CLEANUP(release_memory) char *copy = folder_name_damaged_copy(&disk->folder);
    struct error ignored;

    if (files_copy_database(disk->database_path, scratch, err) < 0) {
        files_remove(scratch, &ignored);
        return error_wrap(err, "keep a copy of the damaged files");
    }
    if (files_rename(scratch, copy, err) < 0)
        return -1;
    return folder_reset_mark(&disk->folder, 0, err);
}

/* The damaged database becomes the copy, and a new one takes its place. */
static int replace_database(struct disk *disk, struct error *err)
{
    CLEANUP(release_memory) char *scratch = path_of(disk, "scratch");
    CLEANUP(release_memory) char *fresh = path_of(disk, "db.new");
    CLEANUP(release_memory) char *copy = folder_name_damaged_copy(&disk->folder);
    struct salvage_paths paths = {disk->database_path, fresh, scratch};
    uint64_t needed = files_size(disk->database_path);

    if (files_remove(fresh, err) < 0)
        return -1;
    if (folder_space(&disk->folder).free < needed)
        return error_set(err, ERROR_IO,
                         "it is damaged, and saving what can be read needs %s of free space; "
                         "enlarge the volume",
                         size_format(needed).text);
    if (salvage(paths, options_for_writing(disk), err) < 0)
        return error_wrap(err, "save what can be read of the damaged files");
    if (folder_reset_mark(&disk->folder, 0, err) < 0 ||
        files_rename(disk->database_path, copy, err) < 0)
        return -1;
    return files_rename(fresh, disk->database_path, err);
}

/* A crash may have come between the two renames of replace_database. */
static int provide_database_folder(struct disk *disk, struct error *err)
{
    CLEANUP(release_memory) char *fresh = path_of(disk, "db.new");

    if (!files_exist(disk->database_path) && files_exist(fresh))
        return files_rename(fresh, disk->database_path, err);
    return files_make_folder(disk->database_path, err);
}

static int open_for_writing(struct disk *disk, struct error *err)
{
    if (provide_database_folder(disk, err) < 0)
        return -1;
    if (disk->remedy == REMEDY_REOPEN && diagnose(disk, err) < 0)
        return -1;
    if (disk->remedy == REMEDY_KEEP_COPY && keep_copy(disk, err) < 0)
        return -1;
    if (disk->remedy == REMEDY_SALVAGE && replace_database(disk, err) < 0)
        return -1;
    disk->remedy = REMEDY_REOPEN;

    /* This moves the write-ahead log's contents to a new, synced file, and starts a new log. */
    disk->database = database_open(disk->database_path, options_for_writing(disk), err);
    if (disk->database == NULL)
        return -1;
    return folder_reset_mark(&disk->folder, database_sequence(disk->database), err);
}

static void close_database(struct disk *disk)
{
    database_close(disk->database);
    disk->database = NULL;
}

int disk_recover(struct disk *disk, struct error *err)
{
    struct error ignored;

    close_database(disk);
    if (folder_space(&disk->folder).free < disk->headroom)
        folder_drop_ballast(&disk->folder);
    if (log_headers_defuse(disk->database_path, err) < 0)
        return -1;

    int status = open_for_writing(disk, err);

    if (status < 0 && disk->remedy != REMEDY_SALVAGE && database_error_is_damage(err)) {
        log_error("the journal in %s is damaged: %s", disk->folder.path, err->message);
        close_database(disk);
        disk->remedy = REMEDY_SALVAGE;
        status = open_for_writing(disk, err);
    }
    if (status == 0) {
        keep_ballast(disk);
        return 0;
    }
    if (database_error_is_full_disk(err))
        folder_drop_ballast(&disk->folder); /* A disk quota does not show as free space. */
    close_database(disk);
    disk->database = open_read_only(disk, REPLAY_AROUND_DAMAGE, &ignored);
    return -1;
}

int disk_write(struct disk *disk, struct bytes changes, struct error *err)
{
    struct mark mark = {.before = database_sequence(disk->database)};

    if (database_check(disk->database, err) < 0) {
        err->kind = ERROR_UNAVAILABLE;
        return -1;
    }
    if (database_write(disk->database, changes, true, err) < 0) {
        if (database_error_is_full_disk(err) || database_error_is_damage(err))
            err->kind = ERROR_UNAVAILABLE;
        return -1;
    }
    mark.after = database_sequence(disk->database);
    if (mark.after > mark.before)
        folder_advance_mark(&disk->folder, mark);
    keep_ballast(disk);
    return 0;
}

void disk_close(struct disk *disk)
{
    close_database(disk);
    folder_close(&disk->folder);
}

void disk_free(struct disk *disk)
{
    disk_close(disk);
    free(disk->folder.path);
    free(disk->database_path);
}
