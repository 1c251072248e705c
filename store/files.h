/* Folders as a whole. Every call blocks; any thread may make it. Failures are ERROR_IO. */
#pragma once

#include "base/error.h"

/* Fills `err` with "cannot `verb` `path`" and errno's cause. Returns -1. */
int files_fail(struct error *err, const char *verb, const char *path);

bool files_exist(const char *path);

/* Makes the folder, private to the user, and any that are missing above it, all durably. */
int files_make_folder(const char *path, struct error *err);
/* Durable on return. */
int files_rename(const char *from, const char *to, struct error *err);
/* Removes a file, or a folder with all in it. It need not exist. */
int files_remove(const char *path, struct error *err);

/* Copies the files of a closed database to a folder that it replaces. Table files never change, so
 * they are linked and take no room. */
int files_copy_database(const char *from, const char *to, struct error *err);

/* The path of the last name in the folder that `matches`, for the caller to free, or NULL. */
char *files_find(const char *path, bool (*matches)(const char *name));
/* Of the files directly in the folder. */
uint64_t files_size(const char *path);
