#include "store/index.h"

#include <pthread.h>

#include "base/log.h"
#include "base/memory.h"
#include "store/changes.h"
#include "store/database.h"
#include "store/files.h"

static const struct database_options options = {
    .memtable_size = MIB, .cache_size = MIB, .replay = REPLAY_UNTIL_DAMAGE};

struct index {
    char *path;
    /* Held to write only by index_clear. A scan's visitor takes it again. */
    pthread_rwlock_t in_use;
    pthread_mutex_t opening;
    struct database *_Atomic database; /* NULL until there is something to hold. */
};

struct index *index_open(const char *journal_path, const char *name, struct error *err)
{
    struct index *index = NEW(struct index);

    index->path = text_format("%s/%s", journal_path, name);
    pthread_rwlock_init(&index->in_use, NULL);
    pthread_mutex_init(&index->opening, NULL);
    if (!files_exist(index->path))
        return index;
    index->database = database_open(index->path, options, err);
    if (index->database != NULL)
        return index;
    log_warning("the index in %s cannot be opened, and will be rebuilt: %s", index->path,
                err->message);
    if (index_clear(index, err) == 0)
        return index;
    index_close(index);
    return NULL;
}

void index_close(struct index *index)
{
    database_close(index->database);
    pthread_rwlock_destroy(&index->in_use);
    pthread_mutex_destroy(&index->opening);
    free(index->path);
    free(index);
}

int index_get(struct index *index, struct bytes key, struct buffer *value, struct error *err)
{
    value->size = 0;
    pthread_rwlock_rdlock(&index->in_use);
    int found = index->database != NULL ? database_get(index->database, key, value, err) : 0;

    pthread_rwlock_unlock(&index->in_use);
    return found;
}

void index_put(struct index_batch *batch, struct bytes key, struct bytes value)
{
    changes_put(&batch->changes, key, value);
}

void index_delete(struct index_batch *batch, struct bytes key)
{
    changes_delete(&batch->changes, key);
}

static int provide_database(struct index *index, struct error *err)
{
    pthread_mutex_lock(&index->opening);
    if (index->database == NULL && files_make_folder(index->path, err) == 0)
        index->database = database_open(index->path, options, err);
    int status = index->database != NULL ? 0 : -1;

    pthread_mutex_unlock(&index->opening);
    return status;
}

int index_write(struct index *index, struct index_batch *batch, struct error *err)
{
    int status = 0;

    if (batch->changes.size > 0) {
        pthread_rwlock_rdlock(&index->in_use);
        status = provide_database(index, err);
        if (status == 0)
            status = database_write(index->database, buffer_bytes(&batch->changes), false, err);
        pthread_rwlock_unlock(&index->in_use);
    }
    buffer_free(&batch->changes);
    return status;
}

int index_scan(struct index *index, struct index_range range, index_visit_fn *visit, void *context,
               struct error *err)
{
    struct key_range keys = {range.lower, range.upper, range.backwards, .cached = true};

    pthread_rwlock_rdlock(&index->in_use);
    int status =
        index->database != NULL ? database_scan(index->database, keys, visit, context, err) : 0;

    pthread_rwlock_unlock(&index->in_use);
    return status;
}

int index_clear(struct index *index, struct error *err)
{
    CLEANUP(release_memory) char *discarded = text_format("%s.old", index->path);

    pthread_rwlock_wrlock(&index->in_use);
    database_close(index->database);
    index->database = NULL;
    /* Renamed first, since a crash must not leave some of the files to pass for all. */
    int status = files_remove(discarded, err);

    if (status == 0 && files_exist(index->path))
        status = files_rename(index->path, discarded, err);
    if (status == 0)
        status = files_remove(discarded, err);
    pthread_rwlock_unlock(&index->in_use);
    return status;
}
