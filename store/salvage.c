/* RocksDB offers two views of damaged files. Opened as they are, they give everything except the
 * ranges of keys that a bad block spans, in any file. Repaired, they give everything except the
 * whole of each bad file. The first is copied, and its gaps are filled from the second. */
#include "store/salvage.h"

#include "store/changes.h"
#include "store/files.h"
#include "store/summaries.h"

#define WRITE_SIZE MIB

struct copier {
    struct database *target;
    struct buffer changes;
    struct buffer last_key;
    struct buffer gaps; /* Pairs of packed bounds. */
    bool failed;
    struct error *err;
};

static bool copy_entry(void *context, struct bytes key, struct bytes value)
{
    struct copier *copier = context;

    key_copy(&copier->last_key, key);
    changes_put(&copier->changes, key, value);
    if (copier->changes.size >= WRITE_SIZE) {
        copier->failed =
            database_write(copier->target, buffer_bytes(&copier->changes), false, copier->err) < 0;
        copier->changes.size = 0;
    }
    return !copier->failed;
}

/* Returns 0 at the end of the range, 1 at damage, or -1. */
static int copy_range(struct copier *copier, struct database *source, struct key_range range)
{
    if (database_scan(source, range, copy_entry, copier, copier->err) < 0)
        return database_error_is_damage(copier->err) ? 1 : -1;
    return copier->failed ? -1 : 0;
}

static bool stop_at_once(void *context, struct bytes key, struct bytes value)
{
    (void)context, (void)key, (void)value;
    return false;
}

/* Raises `key` in ever larger steps until a read from there succeeds. Null if none does. */
static struct bytes skip_damage(struct database *source, struct buffer *key)
{
    struct error ignored;

    buffer_append_byte(key, 0);
    for (; key->size > 0; key->size--) {
        uint8_t *digit = (uint8_t *)&key->data[key->size - 1];

        while (*digit < UINT8_MAX) {
            ++*digit;
            struct key_range rest = {.lower = buffer_bytes(key)};

            if (database_scan(source, rest, stop_at_once, NULL, &ignored) == 0)
                return rest.lower;
        }
    }
    return BYTES_NULL;
}

static void note_gap(struct copier *copier, struct bytes lower, struct bytes upper)
{
    pack_bytes(&copier->gaps, lower);
    pack_bytes(&copier->gaps, upper);
}

static int copy_around_damage(struct copier *copier, struct database *source)
{
    CLEANUP(buffer_free) struct buffer before_buffer = {0};
    CLEANUP(buffer_free) struct buffer resume_buffer = {0};

    for (struct bytes resume = BYTES(""); !bytes_is_null(resume);) {
        key_copy(&copier->last_key, resume);
        int status = copy_range(copier, source, (struct key_range){.lower = resume});

        if (status <= 0)
            return status;
        struct bytes before = key_copy(&before_buffer, buffer_bytes(&copier->last_key));

        key_copy(&resume_buffer, before);
        resume = skip_damage(source, &resume_buffer);

        /* The step may have gone too far, so walk back to the damage. */
        copier->last_key.size = 0;
        if (copy_range(copier, source, (struct key_range){before, resume, .backwards = true}) < 0)
            return -1;
        note_gap(copier, before,
                 copier->last_key.size > 0 ? buffer_bytes(&copier->last_key) : resume);
    }
    return 0;
}

static int copy_as_it_is(struct copier *copier, const char *path, struct database_options options)
{
    struct database *source = database_open(path, options, copier->err);

    if (source == NULL) {
        note_gap(copier, BYTES_NULL, BYTES_NULL);
        return database_error_is_damage(copier->err) ? 0 : -1;
    }
    int status = copy_around_damage(copier, source);

    database_close(source);
    return status;
}

static int fill_gaps(struct copier *copier, struct salvage_paths paths,
                     struct database_options options)
{
    struct unpacker gaps = {buffer_bytes(&copier->gaps)};
    struct database *source = NULL;
    int status = 0;

    if (gaps.rest.size == 0)
        return 0;
    if (files_copy_database(paths.damaged, paths.scratch, copier->err) < 0)
        return -1;
    options.repaired = true;
    if (database_repair(paths.scratch, options, copier->err) < 0 ||
        (source = database_open(paths.scratch, options, copier->err)) == NULL)
        return database_error_is_damage(copier->err) ? 0 : -1;
    while (gaps.rest.size > 0 && status >= 0) {
        struct key_range gap = {.lower = unpack_bytes(&gaps)};

        gap.upper = unpack_bytes(&gaps);
        status = copy_range(copier, source, gap);
    }
    database_close(source);
    return MIN(status, 0);
}

static int copy_all(struct copier *copier, struct salvage_paths paths,
                    struct database_options options)
{
    options.read_only = true;
    if (copy_as_it_is(copier, paths.damaged, options) < 0 || fill_gaps(copier, paths, options) < 0)
        return -1;
    if (database_write(copier->target, buffer_bytes(&copier->changes), false, copier->err) < 0)
        return -1;
    return summaries_rebuild(copier->target, copier->err); /* Its sync covers all. */
}

int salvage(struct salvage_paths paths, struct database_options options, struct error *err)
{
    struct copier copier = {.err = err};
    struct error ignored;

    if (files_remove(paths.target, err) < 0 || files_make_folder(paths.target, err) < 0)
        return -1;
    copier.target = database_open(paths.target, options, err);
    int status = copier.target != NULL ? copy_all(&copier, paths, options) : -1;

    database_close(copier.target);
    buffer_free(&copier.changes);
    buffer_free(&copier.last_key);
    buffer_free(&copier.gaps);
    files_remove(paths.scratch, &ignored);
    if (status < 0)
        files_remove(paths.target, &ignored);
    return status;
}
