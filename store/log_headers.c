#include "store/log_headers.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/memory.h"
#include "store/files.h"

/* A log is blocks of records. A header is a checksum (4), a length (2) and a type (1). */
enum {
    BLOCK_SIZE = 32 * KIB,
    HEADER_SIZE = 7,
    LENGTH_AT = 4,
    TYPE_AT = 6,
    TYPE_WHOLE = 1,
    TYPE_RECYCLED_FIRST = 5,
    TYPE_RECYCLED_LAST = 8,
    TYPE_PAIRS_FIRST = 10, /* From here on, types come in pairs, and the odd one is recycled. */
};

static bool is_recycled(uint8_t type)
{
    if (type >= TYPE_PAIRS_FIRST)
        return type % 2 == 1;
    return type >= TYPE_RECYCLED_FIRST && type <= TYPE_RECYCLED_LAST;
}

/* Where the block's first such type is, or -1. RocksDB skips what follows damage in a block. */
static ssize_t find_recycled_type(const uint8_t *block, ssize_t size)
{
    for (ssize_t at = 0; at + HEADER_SIZE <= size;
         at += HEADER_SIZE + (block[at + LENGTH_AT] | block[at + LENGTH_AT + 1] << 8))
        if (is_recycled(block[at + TYPE_AT]))
            return at + TYPE_AT;
    return -1;
}

static int defuse_log(const char *path, struct error *err)
{
    CLEANUP(release_memory) uint8_t *block = memory_allocate(BLOCK_SIZE);
    const uint8_t whole = TYPE_WHOLE;
    int file = open(path, O_RDWR | O_CLOEXEC);
    bool failed = file < 0;
    ssize_t size = 0;

    for (off_t start = 0; !failed && (size = pread(file, block, BLOCK_SIZE, start)) > 0;
         start += BLOCK_SIZE) {
        ssize_t at = find_recycled_type(block, size);

        failed = at >= 0 && pwrite(file, &whole, 1, start + at) != 1;
    }
    int status = failed || size < 0 ? files_fail(err, "check", path) : 0;

    if (file >= 0)
        close(file);
    return status;
}

int log_headers_defuse(const char *path, struct error *err)
{
    DIR *folder = opendir(path);
    int status = 0;

    if (folder == NULL)
        return files_exist(path) ? files_fail(err, "list", path) : 0;
    for (const struct dirent *entry; status == 0 && (entry = readdir(folder)) != NULL;) {
        CLEANUP(release_memory) char *log = text_format("%s/%s", path, entry->d_name);

        if (fnmatch("*.log", entry->d_name, 0) == 0)
            status = defuse_log(log, err);
    }
    closedir(folder);
    return status;
}
