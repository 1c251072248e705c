#include "store/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "base/memory.h"

static void close_listing(DIR **listing)
{
    if (*listing != NULL)
        closedir(*listing);
}

/* NULL at the end, and for a folder that could not be opened. */
static const char *next_name(DIR *listing)
{
    for (struct dirent *entry; listing != NULL && (entry = readdir(listing)) != NULL;)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

int files_fail(struct error *err, const char *verb, const char *path)
{
    return error_set(err, ERROR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

bool files_exist(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Makes a file's contents or a folder's list of names durable. */
static int sync_path(const char *path, struct error *err)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return files_fail(err, "open", path);
    /* EINVAL: this file system has nothing to sync for a folder. */
    int status = fsync(file) < 0 && errno != EINVAL ? files_fail(err, "sync", path) : 0;

    close(file);
    return status;
}

int files_make_folder(const char *path, struct error *err)
{
    if (files_exist(path))
        return 0;

    CLEANUP(release_memory) char *copy = text_copy(path);
    const char *parent = dirname(copy);

    if (strcmp(parent, path) != 0 && files_make_folder(parent, err) < 0)
        return -1;
    if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        return files_fail(err, "create", path);
    return sync_path(parent, err);
}

int files_rename(const char *from, const char *to, struct error *err)
{
    CLEANUP(release_memory) char *copy = text_copy(to);

    if (rename(from, to) < 0)
        return files_fail(err, "rename", from);
    return sync_path(dirname(copy), err);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int files_remove(const char *path, struct error *err)
{
    if (nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT)
        return files_fail(err, "remove", path);
    return 0;
}

static int copy_file(const char *from, const char *to, struct error *err)
{
    uv_fs_t request;
    int status = uv_fs_copyfile(NULL, &request, from, to, 0, NULL);

    uv_fs_req_cleanup(&request);
    if (status < 0) {
        errno = -status;
        return files_fail(err, "copy", from);
    }
    return sync_path(to, err);
}

int files_copy_database(const char *from, const char *to, struct error *err)
{
    CLEANUP(close_listing) DIR *listing = opendir(from);

    if (listing == NULL)
        return files_fail(err, "list", from);
    if (files_remove(to, err) < 0 || files_make_folder(to, err) < 0)
        return -1;
    for (const char *name; (name = next_name(listing)) != NULL;) {
        CLEANUP(release_memory) char *source = text_format("%s/%s", from, name);
        CLEANUP(release_memory) char *target = text_format("%s/%s", to, name);
        bool linked = strstr(name, ".sst") != NULL && link(source, target) == 0;

        if (!linked && copy_file(source, target, err) < 0)
            return -1;
    }
    return sync_path(to, err);
}

char *files_find(const char *path, bool (*matches)(const char *name))
{
    CLEANUP(close_listing) DIR *listing = opendir(path);
    CLEANUP(release_memory) char *last = NULL;

    for (const char *name; (name = next_name(listing)) != NULL;)
        if (matches(name) && (last == NULL || strcmp(name, last) > 0)) {
            free(last);
            last = text_copy(name);
        }
    return last != NULL ? text_format("%s/%s", path, last) : NULL;
}

uint64_t files_size(const char *path)
{
    CLEANUP(close_listing) DIR *listing = opendir(path);
    uint64_t size = 0;
    struct stat status;

    for (const char *name; (name = next_name(listing)) != NULL;)
        if (fstatat(dirfd(listing), name, &status, 0) == 0)
            size += (uint64_t)status.st_size;
    return size;
}
