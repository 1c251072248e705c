/* Preloaded into a process, stands between it and the folder that DISK_ROOT names. It injects the
 * faults that disk.py asks for, and writes a trace from which power.py works out what a power loss
 * may take away. DISK_STATE names a folder outside the root, on the same file system.
 *
 * A file's length is read when it is synced, so every way of growing it counts: write, fallocate,
 * ftruncate, stdio. Each file is also linked into DISK_STATE/inodes, so that its number is never
 * reused and an unsynced unlink can be undone. Stores to a mapped file cannot be seen from here, so
 * disk.py looks for such mappings. */
#undef _FORTIFY_SOURCE /* It defines open as an inline function. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */

/* Shared with disk.py, which has the same fields in the same order. */
static struct controls {
    _Atomic int64_t full;       /* Only `free_bytes` can be written, and what is deleted. */
    _Atomic int64_t hides_full; /* As under a quota, statvfs does not show it. */
    _Atomic int64_t free_bytes;
    _Atomic int64_t fails_syncs;
    _Atomic int64_t skips_syncs;
    _Atomic int64_t sync_delay_ms;
    _Atomic int64_t steps_to_live; /* If positive, counts changes and syncs down to a SIGKILL. */
    _Atomic int64_t hits;          /* Calls that a fault has affected. */
} * controls;

static const char *root;
static int trace_file;
static int inodes_folder;
/* Keeps the trace's listings in the order of the changes that they follow. */
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

static int real_open(int folder, const char *path, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, folder, path, flags, mode);
}

__attribute__((constructor)) static void attach(void)
{
    const char *state_path = getenv("DISK_STATE");

    if (state_path == NULL)
        abort();
    int state = real_open(AT_FDCWD, state_path, O_RDONLY | O_CLOEXEC, 0);
    int file = real_open(state, "controls", O_RDWR | O_CLOEXEC, 0);

    controls = mmap(NULL, sizeof *controls, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    trace_file = real_open(state, "trace", O_WRONLY | O_APPEND | O_CLOEXEC, 0);
    inodes_folder = real_open(state, "inodes", O_RDONLY | O_CLOEXEC, 0);
    if (controls == MAP_FAILED || trace_file < 0 || inodes_folder < 0)
        abort();
    close(file);
    close(state);
    root = getenv("DISK_ROOT");
}

static bool is_ours(const char *path)
{
    size_t size = root == NULL ? 0 : strlen(root);

    return size > 0 && strncmp(path, root, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

struct opened {
    struct stat status;
    char path[PATH_MAX];
};

/* False for a descriptor of anything outside the root. */
static bool identify(int file, struct opened *out)
{
    char link[32];

    if (root == NULL || fstat(file, &out->status) < 0 ||
        !(S_ISREG(out->status.st_mode) || S_ISDIR(out->status.st_mode)))
        return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t size = readlink(link, out->path, sizeof out->path - 1);

    out->path[size < 0 ? 0 : size] = '\0';
    return is_ours(out->path);
}

static void step(void)
{
    if (controls->steps_to_live > 0 && --controls->steps_to_live == 0)
        kill(getpid(), SIGKILL);
}

static int fail(int cause)
{
    controls->hits++;
    errno = cause;
    return -1;
}

static bool take_room(int64_t size)
{
    if (!controls->full)
        return true;
    if (controls->free_bytes < size)
        return false;
    controls->free_bytes -= size;
    return true;
}

/* An event goes out in one write, so that threads do not mix. It starts with the newline, so that
 * one that a kill has cut short cannot spoil the next. */
struct event {
    FILE *stream;
    char *text;
    size_t size;
};

static void event_begin(struct event *event, const char *kind)
{
    event->stream = open_memstream(&event->text, &event->size);
    if (event->stream == NULL)
        abort();
    fprintf(event->stream, "\n%s", kind);
}

static void event_end(struct event *event)
{
    fputs("\t.", event->stream);
    fclose(event->stream);
    if (syscall(SYS_write, trace_file, event->text, event->size) != (long)event->size)
        abort();
    free(event->text);
}

static void trace_length(const char *kind, ino_t inode, off_t length)
{
    struct event event;

    event_begin(&event, kind);
    fprintf(event.stream, "\t%ju\t%jd", (uintmax_t)inode, (intmax_t)length);
    event_end(&event);
}

static void trace_old_bytes(const struct opened *file, off_t offset, size_t size)
{
    FILE *old = fopen(file->path, "re");
    struct event event;

    if (old == NULL)
        return; /* It has been deleted. */
    event_begin(&event, "overwritten");
    fprintf(event.stream, "\t%ju\t%jd\t", (uintmax_t)file->status.st_ino, (intmax_t)offset);
    fseeko(old, offset, SEEK_SET);
    for (int byte; size > 0 && (byte = fgetc(old)) != EOF; size--)
        fprintf(event.stream, "%02x", byte);
    fclose(old);
    event_end(&event);
}

/* Call with `names_lock` held. A folder is listed with inode 0. */
static void trace_listing(const char *kind, const char *path)
{
    DIR *listing = opendir(path);
    struct event event;

    if (listing == NULL)
        return;
    event_begin(&event, kind);
    fprintf(event.stream, "\t%s", path);
    for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        struct stat status;
        char inode[24] = "0";

        if (entry->d_name[0] == '.' || fstatat(dirfd(listing), entry->d_name, &status, 0) < 0)
            continue;
        if (S_ISREG(status.st_mode)) {
            snprintf(inode, sizeof inode, "%ju", (uintmax_t)status.st_ino);
            linkat(dirfd(listing), entry->d_name, inodes_folder, inode, 0);
        }
        fprintf(event.stream, "\t%s/%s", inode, entry->d_name);
    }
    closedir(listing);
    event_end(&event);
}

static void begin_naming(void)
{
    step();
    pthread_mutex_lock(&names_lock);
}

/* Passes on the result and the errno of a call that has added, moved or removed `path`. */
static int end_naming(const char *path, int result)
{
    int cause = errno;
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    if (result >= 0)
        trace_listing("listed", dirname(copy));
    pthread_mutex_unlock(&names_lock);
    errno = cause;
    return result;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    struct stat status;

    va_start(rest, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!(flags & (O_CREAT | O_TRUNC)) || !is_ours(path))
        return real_open(AT_FDCWD, path, flags, mode);
    begin_naming();
    if ((flags & O_TRUNC) && stat(path, &status) == 0)
        trace_length("truncated", status.st_ino, 0);
    return end_naming(path, real_open(AT_FDCWD, path, flags, mode));
}

int mkdir(const char *path, mode_t mode)
{
    if (!is_ours(path))
        return mkdirat(AT_FDCWD, path, mode);
    begin_naming();
    int result = mkdirat(AT_FDCWD, path, mode);

    if (result == 0)
        trace_listing("listed-synced", path);
    return end_naming(path, result);
}

int rename(const char *from, const char *to)
{
    if (!is_ours(to))
        return renameat(AT_FDCWD, from, AT_FDCWD, to);
    begin_naming();
    return end_naming(to, renameat(AT_FDCWD, from, AT_FDCWD, to));
}

int unlink(const char *path)
{
    struct stat status;

    if (!is_ours(path))
        return unlinkat(AT_FDCWD, path, 0);
    begin_naming();
    if (controls->full && stat(path, &status) == 0)
        controls->free_bytes += status.st_size;
    return end_naming(path, unlinkat(AT_FDCWD, path, 0));
}

static bool prepare_write(const struct opened *file, off_t offset, size_t size)
{
    off_t growth = offset + (off_t)size - file->status.st_size;

    step();
    if (growth > 0 && !take_room(growth))
        return false;
    if (offset < file->status.st_size)
        trace_old_bytes(file, offset, size);
    return true;
}

ssize_t write(int file, const void *data, size_t size)
{
    struct opened opened;

    if (identify(file, &opened)) {
        bool appends = fcntl(file, F_GETFL) & O_APPEND;

        if (!prepare_write(&opened, appends ? opened.status.st_size : lseek(file, 0, SEEK_CUR),
                           size))
            return fail(ENOSPC);
    }
    return syscall(SYS_write, file, data, size);
}

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    struct opened opened;

    if (identify(file, &opened) && !prepare_write(&opened, offset, size))
        return fail(ENOSPC);
    return syscall(SYS_pwrite64, file, data, size, offset);
}

int ftruncate(int file, off_t length)
{
    struct opened opened;

    if (identify(file, &opened))
        trace_length("truncated", opened.status.st_ino, length);
    return (int)syscall(SYS_ftruncate, file, length);
}

int fallocate(int file, int mode, off_t offset, off_t size)
{
    struct opened opened;

    if (identify(file, &opened) && controls->full && controls->free_bytes < size)
        return fail(ENOSPC);
    return (int)syscall(SYS_fallocate, file, mode, offset, size);
}

int posix_fallocate(int file, off_t offset, off_t size)
{
    if (fallocate(file, 0, offset, size) < 0)
        return errno;
    take_room(size);
    return 0;
}

int statvfs(const char *restrict path, struct statvfs *restrict out)
{
    int file = real_open(AT_FDCWD, path, O_PATH | O_CLOEXEC, 0);

    if (file < 0)
        return -1;
    int result = fstatvfs(file, out);

    close(file);
    if (result == 0 && is_ours(path) && controls->full && !controls->hides_full) {
        out->f_bavail = out->f_bfree = (fsblkcnt_t)controls->free_bytes / out->f_frsize;
        controls->hits++;
    }
    return result;
}

static int sync_ours(const struct opened *file)
{
    int64_t delay_ms = controls->sync_delay_ms;
    bool fails = controls->fails_syncs;

    if (controls->skips_syncs)
        return 0;
    if (delay_ms > 0) {
        controls->hits++;
        usleep((useconds_t)delay_ms * 1000);
    }
    step();
    if (S_ISREG(file->status.st_mode)) {
        trace_length(fails ? "failed" : "synced", file->status.st_ino, file->status.st_size);
    } else if (!fails) {
        pthread_mutex_lock(&names_lock);
        trace_listing("listed-synced", file->path);
        pthread_mutex_unlock(&names_lock);
    }
    return fails ? fail(EIO) : 0;
}

/* The real sync comes first, so that it takes its usual time before anything counts as safe. */
int fdatasync(int file)
{
    struct opened opened;
    bool ours = identify(file, &opened);
    int result = (int)syscall(SYS_fdatasync, file);

    return ours && result == 0 ? sync_ours(&opened) : result;
}

int fsync(int file)
{
    return fdatasync(file);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
