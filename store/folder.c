#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/pack.h"
#include "store/files.h"

#define FORMAT_WORDS "outrider journal "
#define DAMAGED_PREFIX "damaged-"

enum {
    MARK_SIZE = 3 * sizeof(uint64_t)
};

static char *path_of(const struct folder *folder, const char *name)
{
    return text_format("%s/%s", folder->path, name);
}

static int open_file(const struct folder *folder, const char *name, struct error *err)
{
    CLEANUP(release_memory) char *path = path_of(folder, name);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return file >= 0 ? file : files_fail(err, "write", path);
}

/* Not what a fresh volume holds, nor what a start that was cut short leaves. */
static bool is_foreign(const char *name)
{
    return name[0] != '.' && strcmp(name, "lost+found") != 0 && strcmp(name, "lock") != 0 &&
           strcmp(name, "FORMAT") != 0 && strcmp(name, "FORMAT.new") != 0;
}

static int check_empty(const struct folder *folder, struct error *err)
{
    CLEANUP(release_memory) char *foreign = files_find(folder->path, is_foreign);

    if (foreign == NULL)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "the folder is not a journal and holds other files, such as %s; set "
                     "journal.path to an empty or new folder",
                     foreign);
}

static int check_format(const char *path, struct error *err)
{
    char line[64];
    FILE *file = fopen(path, "re");
    uint64_t format = 0;

    if (file == NULL)
        return files_fail(err, "read", path);
    struct bytes text = bytes_trim(bytes_at(line, fread(line, 1, sizeof(line), file)));

    fclose(file);
    if (!bytes_start_with(text, BYTES(FORMAT_WORDS)) ||
        !bytes_to_number(bytes_after(text, strlen(FORMAT_WORDS)), UINT32_MAX, &format) ||
        format == 0)
        return error_set(err, ERROR_INVALID,
                         "%s does not name a journal format; restore that file, or set "
                         "journal.path to an empty or new folder",
                         path);
    if (format > JOURNAL_FORMAT)
        return error_set(err, ERROR_INVALID,
                         "it has format %" PRIu64 ", which is newer than this release's format %d; "
                         "run the newer release of Outrider that wrote it",
                         format, JOURNAL_FORMAT);
    return 0;
}

static int write_format(const struct folder *folder, const char *path, struct error *err)
{
    CLEANUP(release_memory) char *draft = path_of(folder, "FORMAT.new");
    int file = open_file(folder, "FORMAT.new", err);

    if (file < 0)
        return -1;
    bool written = dprintf(file, FORMAT_WORDS "%d\n", JOURNAL_FORMAT) > 0 && fsync(file) == 0;
    int status = written ? files_rename(draft, path, err) : files_fail(err, "write", draft);

    close(file);
    return status;
}

static int take_lock(struct folder *folder, struct error *err)
{
    folder->lock = open_file(folder, "lock", err);
    if (folder->lock < 0)
        return -1;
    if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno != EWOULDBLOCK)
        return files_fail(err, "lock", folder->path);
    return error_set(err, ERROR_CONFLICT,
                     "it is in use by another process, which holds its lock; stop that process, or "
                     "give this one a journal.path of its own");
}

int folder_open(struct folder *folder, const char *path, struct error *err)
{
    *folder = (struct folder){.path = text_copy(path), .lock = -1, .mark = -1};
    CLEANUP(release_memory) char *format = path_of(folder, "FORMAT");

    if (files_make_folder(path, err) < 0)
        return -1;
    if ((files_exist(format) ? check_format(format, err) : check_empty(folder, err)) < 0)
        return -1;
    if (take_lock(folder, err) < 0)
        return -1;
    if (!files_exist(format) && write_format(folder, format, err) < 0)
        return -1;
    folder->mark = open_file(folder, "mark", err);
    return folder->mark < 0 ? -1 : 0;
}

bool folder_is_journal(const char *path)
{
    CLEANUP(release_memory) char *format = text_format("%s/FORMAT", path);

    return files_exist(format);
}

void folder_close(struct folder *folder)
{
    if (folder->mark >= 0)
        close(folder->mark);
    if (folder->lock >= 0)
        close(folder->lock);
    folder->mark = folder->lock = -1;
}

struct disk_space folder_space(const struct folder *folder)
{
    struct statvfs status;

    if (statvfs(folder->path, &status) < 0 || status.f_blocks == 0)
        return (struct disk_space){UINT64_MAX, UINT64_MAX};
    return (struct disk_space){.total = (uint64_t)status.f_blocks * status.f_frsize,
                               .free = (uint64_t)status.f_bavail * status.f_frsize};
}

void folder_take_ballast(struct folder *folder, uint64_t size)
{
    struct error ignored;
    int file = open_file(folder, "ballast", &ignored);

    if (file < 0)
        return;
    folder->has_ballast = posix_fallocate(file, 0, (off_t)size) == 0;
    close(file);
    if (!folder->has_ballast)
        folder_drop_ballast(folder);
}

void folder_drop_ballast(struct folder *folder)
{
    CLEANUP(release_memory) char *path = path_of(folder, "ballast");

    unlink(path);
    folder->has_ballast = false;
}

struct mark folder_read_mark(const struct folder *folder)
{
    char stored[MARK_SIZE] = {0};
    struct unpacker in = {bytes_at(stored, sizeof(stored))};
    struct mark mark = {0};

    if (pread(folder->mark, stored, sizeof(stored), 0) != sizeof(stored))
        return mark;
    mark.before = unpack_sorted(&in);
    mark.after = unpack_sorted(&in);
    return unpack_sorted(&in) == XXH3_64bits(stored, sizeof(mark)) ? mark : (struct mark){0};
}

/* Not through mmap, which on a full copy-on-write file system ends the process. */
static bool write_mark(struct folder *folder, struct mark mark)
{
    CLEANUP(buffer_free) struct buffer stored = {0};

    pack_sorted(&stored, mark.before);
    pack_sorted(&stored, mark.after);
    pack_sorted(&stored, XXH3_64bits(stored.data, stored.size));
    return pwrite(folder->mark, stored.data, stored.size, 0) == MARK_SIZE;
}

void folder_advance_mark(struct folder *folder, struct mark mark)
{
    write_mark(folder, mark); /* If this fails the mark is behind, which it may be. */
}

int folder_reset_mark(struct folder *folder, uint64_t sequence, struct error *err)
{
    if (write_mark(folder, (struct mark){sequence, sequence}) && fdatasync(folder->mark) == 0)
        return 0;
    return files_fail(err, "write the mark in", folder->path);
}

char *folder_name_damaged_copy(const struct folder *folder)
{
    struct time_text now = time_format(clock_wall_ms());

    for (char *colon; (colon = strchr(now.text, ':')) != NULL;)
        *colon = '-'; /* scp and kubectl cp give colons a meaning. */
    return text_format("%s/" DAMAGED_PREFIX "%s", folder->path, now.text);
}

static bool is_damaged_copy(const char *name)
{
    return bytes_start_with(bytes_of(name), BYTES(DAMAGED_PREFIX));
}

char *folder_find_damaged_copy(const struct folder *folder)
{
    return files_find(folder->path, is_damaged_copy);
}
