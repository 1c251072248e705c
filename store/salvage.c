/* RocksDB offers two views of damaged files. Opened as they are, they give everything except the
 * ranges of keys that a bad block spans, in any file. Repaired, they give everything except the
 * whole of each bad file. The first is copied, and its gaps are filled from the second. */
#include "store/salvage.h"

#include "store/changes.h"
#include "store/files.h"
#include "store/summaries.h"

#define WRITE_SIZE MIB

enum {
    /* How often a range that gives nothing is halved, in search of sound blocks between bad ones.
     */
    HALVINGS = 8
};

struct copier {
    struct database *target;
    struct buffer changes;
    struct buffer last_key;
    struct buffer gaps; /* Pairs of packed bounds. */
    struct buffer file_bounds;
    uint64_t copied;
    bool failed;
    struct error *err;
};

static bool copy_entry(void *context, struct bytes key, struct bytes value)
{
    struct copier *copier = context;

    key_copy(&copier->last_key, key);
    changes_put(&copier->changes, key, value);
    copier->copied++;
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

static void note_gap(struct copier *copier, struct bytes lower, struct bytes upper)
{
    pack_bytes(&copier->gaps, lower);
    pack_bytes(&copier->gaps, upper);
}

/* Copies from both ends up to the damage, and narrows the range to what is left. Returns as
 * copy_range does. */
static int copy_ends(struct copier *copier, struct database *source, struct buffer *lower,
                     struct buffer *upper)
{
    struct key_range range = {buffer_bytes(lower), buffer_bytes(upper)};

    copier->last_key.size = 0;
    int status = copy_range(copier, source, range);

    if (status <= 0)
        return status;
    if (copier->last_key.size > 0) {
        buffer_append_byte(&copier->last_key, 0);
        range.lower = key_copy(lower, buffer_bytes(&copier->last_key));
    }
    range.backwards = true;
    copier->last_key.size = 0;
    status = copy_range(copier, source, range);
    if (copier->last_key.size > 0)
        key_copy(upper, buffer_bytes(&copier->last_key));
    return status;
}

static bool note_found(void *context, struct bytes key, struct bytes value)
{
    (void)key, (void)value;
    *(bool *)context = true;
    return false;
}

static bool lies_within(struct bytes key, struct key_range range)
{
    return key_compare(range.lower, key) < 0 && key_compare(key, range.upper) < 0;
}

/* A key from which an entry can be read, or null. It moves in from both ends in ever larger steps,
 * since the keys of a queue or table lie too close together for halving to hit them. */
static struct bytes key_near_ends(struct buffer *out, struct database *source,
                                  struct key_range range)
{
    struct error ignored;
    bool found = false;

    for (size_t probe = 0; probe < 16 * MAX(range.lower.size, range.upper.size); probe++) {
        bool is_upwards = probe % 2 == 0;
        struct bytes end = is_upwards ? range.lower : range.upper;
        int step = 1 << probe / 2 % 8;
        struct bytes key =
            key_moved(out, end, end.size - MIN(probe / 16, end.size), is_upwards ? step : -step);

        if (lies_within(key, range))
            database_scan(source, (struct key_range){key, range.upper}, note_found, &found,
                          &ignored);
        if (found)
            return key;
    }
    return BYTES_NULL;
}

/* Splitting there gives the search real keys to start from. Null if there is none. */
static struct bytes file_bound_within(const struct copier *copier, struct key_range range)
{
    for (struct unpacker in = {buffer_bytes(&copier->file_bounds)}; in.rest.size > 0;) {
        struct bytes key = unpack_bytes(&in);

        if (lies_within(key, range))
            return key;
    }
    return BYTES_NULL;
}

static int copy_around_damage(struct copier *copier, struct database *source,
                              struct key_range range, int halvings)
{
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};
    CLEANUP(buffer_free) struct buffer middle_buffer = {0};
    uint64_t copied_before = copier->copied;

    key_copy(&lower, range.lower);
    key_copy(&upper, range.upper);
    int status = copy_ends(copier, source, &lower, &upper);

    if (status <= 0)
        return status;
    range = (struct key_range){buffer_bytes(&lower), buffer_bytes(&upper)};
    if (copier->copied > copied_before)
        halvings = HALVINGS;
    struct bytes middle = file_bound_within(copier, range);

    if (bytes_is_null(middle) && halvings == HALVINGS)
        middle = key_near_ends(&middle_buffer, source, range);
    if (bytes_is_null(middle)) {
        middle = key_between(&middle_buffer, range.lower, range.upper);
        halvings--;
    }
    if (halvings < 0 || !lies_within(middle, range)) {
        note_gap(copier, range.lower, range.upper);
        return 0;
    }
    if (copy_around_damage(copier, source, (struct key_range){range.lower, middle}, halvings) < 0)
        return -1;
    return copy_around_damage(copier, source, (struct key_range){middle, range.upper}, halvings);
}

static int copy_as_it_is(struct copier *copier, const char *path, struct database_options options)
{
    struct database *source = database_open(path, options, copier->err);

    if (source == NULL) {
        note_gap(copier, BYTES_NULL, BYTES_NULL);
        return database_error_is_damage(copier->err) ? 0 : -1;
    }
    database_file_bounds(source, &copier->file_bounds);
    int status =
        copy_around_damage(copier, source, (struct key_range){BYTES(""), BYTES("\xff")}, HALVINGS);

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
    buffer_free(&copier.file_bounds);
    files_remove(paths.scratch, &ignored);
    if (status < 0)
        files_remove(paths.target, &ignored);
    return status;
}
