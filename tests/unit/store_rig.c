#include "tests/unit/store_rig.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/pack.h"
#include "base/timer.h"
#include "store/files.h"

#define PATIENCE_MS (2 * MINUTE_MS)

static void do_nothing(void *context)
{
    (void)context;
}

static void set_flag(void *context)
{
    *(bool *)context = true;
}

int rig_set_up(void **state)
{
    struct rig *rig = NEW(struct rig);
    const char *temporary = getenv("TMPDIR");

    rig->folder = text_format("%s/outrider-store-XXXXXX", temporary != NULL ? temporary : "/tmp");
    assert_non_null(mkdtemp(rig->folder));
    rig->settings = (struct store_settings){text_format("%s/journal", rig->folder), 16 * MIB};
    rig->deadline_ms = clock_steady_ms() + PATIENCE_MS;
    uv_loop_init(&rig->loop);
    rig->tick = timer_new(&rig->loop, do_nothing, NULL);
    rig_open(rig);
    *state = rig;
    return 0;
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;
    struct error err;

    rig->deadline_ms = clock_steady_ms() + PATIENCE_MS;
    if (rig->store != NULL)
        rig_close(rig);
    timer_free(rig->tick);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&rig->loop), 0);
    assert_int_equal(files_remove(rig->folder, &err), 0);
    free(rig->folder);
    free((char *)rig->settings.path);
    free(rig);
    return 0;
}

void rig_open(struct rig *rig)
{
    struct error err;

    rig->store = store_open(&rig->loop, &rig->settings, &err);
    if (rig->store == NULL)
        fail_msg("%s", err.message);
}

void rig_close(struct rig *rig)
{
    bool closed = false;

    store_close(rig->store, set_flag, &closed);
    while (!closed)
        rig_turn(rig);
    store_free(rig->store);
    rig->store = NULL;
}

void rig_reopen(struct rig *rig)
{
    rig_close(rig);
    rig_open(rig);
}

void rig_turn(struct rig *rig)
{
    assert_true(clock_steady_ms() < rig->deadline_ms);
    timer_start(rig->tick, 5);
    uv_run(&rig->loop, UV_RUN_ONCE);
}

void outcome_note(void *context, const struct error *err)
{
    struct outcome *outcome = context;

    assert_false(outcome->ended);
    *outcome = (struct outcome){.ended = true, .failed = err != NULL};
    if (err != NULL)
        outcome->err = *err;
}

struct outcome rig_try_commit(struct rig *rig)
{
    struct outcome outcome = {0};

    store_commit(store_begin(rig->store), outcome_note, &outcome);
    assert_false(outcome.ended);
    while (!outcome.ended)
        rig_turn(rig);
    return outcome;
}

void rig_commit(struct rig *rig)
{
    struct outcome outcome = rig_try_commit(rig);

    if (outcome.failed)
        fail_msg("%s", outcome.err.message);
}

void rig_wait_until_writable(struct rig *rig)
{
    struct error err;

    while (store_admit(rig->store, 1, &err) < 0)
        rig_turn(rig);
}

void rig_append(struct rig *rig, struct queue *queue, size_t size)
{
    CLEANUP(buffer_free) struct buffer record = {0};

    pack_sorted(&record, queue_next_serial(queue));
    memset(buffer_reserve(&record, size), 'x', size);
    record.size = MAX(record.size, size);
    queue_append(store_begin(rig->store), queue, buffer_bytes(&record));
}

static void check_records(const struct chunk *chunk)
{
    struct unpacker records = {chunk->records};

    for (size_t i = 0; i < chunk->count; i++)
        assert_int_equal(unpack_sorted(&(struct unpacker){unpack_bytes(&records)}),
                         chunk->first_serial + i);
    assert_int_equal(records.rest.size, 0);
}

struct chunk *rig_take(struct rig *rig, struct queue *queue)
{
    struct chunk *chunk = NULL;

    while ((chunk = queue_take(queue)) == NULL && queue_depth(queue).records > 0)
        rig_turn(rig);
    if (chunk != NULL)
        check_records(chunk);
    return chunk;
}

void rig_release(struct rig *rig, struct queue *queue, struct chunk *chunk)
{
    struct store_batch *batch = store_begin(rig->store);

    queue_release(batch, queue, chunk);
    store_commit_lazily(batch);
    free(chunk);
}

uint64_t rig_drain(struct rig *rig, struct queue *queue)
{
    uint64_t count = 0;
    uint64_t next_serial = 0;

    for (struct chunk *chunk; (chunk = rig_take(rig, queue)) != NULL;) {
        assert_true(chunk->first_serial >= next_serial);
        next_serial = chunk->first_serial + chunk->count;
        count += chunk->count;
        rig_release(rig, queue, chunk);
    }
    return count;
}

static void describe_entry(void *context, struct table_entry entry, const struct error *err)
{
    if (err != NULL)
        *(char **)context = text_copy("error");
    else if (bytes_is_null(entry.key))
        *(char **)context = text_copy("none");
    else
        *(char **)context =
            text_format("%.*s=%.*s", BYTES_PRINTF(entry.key), BYTES_PRINTF(entry.value));
}

static char *look_up(struct rig *rig, struct table *table, const char *key,
                     void (*find)(struct table *, struct bytes, table_found_fn *, void *))
{
    char *found = NULL;

    find(table, bytes_of(key), describe_entry, &found);
    assert_null(found);
    while (found == NULL)
        rig_turn(rig);
    return found;
}

void assert_get(struct rig *rig, struct table *table, const char *key, const char *expected)
{
    CLEANUP(release_memory) char *found = look_up(rig, table, key, table_get);

    assert_string_equal(found, expected);
}

void assert_seek(struct rig *rig, struct table *table, const char *key, const char *expected)
{
    CLEANUP(release_memory) char *found = look_up(rig, table, key, table_seek);

    assert_string_equal(found, expected);
}

bool rig_has_entry(struct rig *rig, struct table *table, const char *key)
{
    CLEANUP(release_memory) char *found = look_up(rig, table, key, table_get);

    assert_string_not_equal(found, "error");
    return strcmp(found, "none") != 0;
}

char *rig_path(const struct rig *rig, const char *name)
{
    return text_format("%s/%s", rig->settings.path, name);
}

void write_text_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}
