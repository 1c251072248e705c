/* The journal's folder, and the small files in it beside the database. Every call blocks. One
 * thread at a time, except where it says otherwise. */
#pragma once

#include "base/error.h"

enum {
    JOURNAL_FORMAT = 1
};

struct folder {
    char *path;
    int lock;
    int mark;
    bool has_ballast;
};

/* If not, errno says why. Any thread. */
bool folder_is_journal(const char *path);

/* Makes the folder if need be, and locks it. Refuses one that holds something else, a journal of a
 * newer format, or one that is in use. Call folder_close also after a failure. */
int folder_open(struct folder *folder, const char *path, struct error *err);
void folder_close(struct folder *folder);

/* Of the file system. Any thread. Both are UINT64_MAX if it does not tell. */
struct disk_space {
    uint64_t total;
    uint64_t free;
};

struct disk_space folder_space(const struct folder *folder);

/* The ballast is a file that holds room, to be given up when the disk is full. */
void folder_take_ballast(struct folder *folder, uint64_t size);
void folder_drop_ballast(struct folder *folder);

/* The database's sequence number before and after its latest synced write. The mark is not synced,
 * so it may be behind but never ahead: a database that opens short of it has lost something. */
struct mark {
    uint64_t before;
    uint64_t after;
};

/* Zeros if there is none. */
struct mark folder_read_mark(const struct folder *folder);
void folder_advance_mark(struct folder *folder, struct mark mark);
/* Durable on return, since an older and higher mark would raise a false alarm. */
int folder_reset_mark(struct folder *folder, uint64_t sequence, struct error *err);

/* Paths of copies of damaged files, for the caller to free: one that is not taken, and the newest
 * that exists or NULL. Any thread. */
char *folder_name_damaged_copy(const struct folder *folder);
char *folder_find_damaged_copy(const struct folder *folder);
