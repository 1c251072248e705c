/* A real journal in a folder of its own, with a loop, for the store's tests. */
#pragma once

#include "store/queue.h"
#include "store/schedule.h"
#include "store/table.h"
#include "tests/unit/unit.h"

struct rig {
    uv_loop_t loop;
    struct timer *tick;
    char *folder; /* Holds the journal's, and goes with the rig. */
    struct store_settings settings;
    struct store *store; /* NULL while closed. */
    uint64_t deadline_ms;
};

/* For cmocka. The store is open, with a quota of 16 MiB. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

void rig_open(struct rig *rig);
void rig_close(struct rig *rig);
void rig_reopen(struct rig *rig);

/* One turn of the loop, for `while (!condition) rig_turn(rig)`. Fails a test that hangs. */
void rig_turn(struct rig *rig);

struct outcome {
    bool ended;
    bool failed;
    struct error err;
};

/* A result_fn whose context is a struct outcome. */
void outcome_note(void *context, const struct error *err);
/* Commits what was added to store_begin's batch, and waits. */
struct outcome rig_try_commit(struct rig *rig);
void rig_commit(struct rig *rig);
void rig_wait_until_writable(struct rig *rig);

/* Appends a record that tells its serial, of at least that many bytes. */
void rig_append(struct rig *rig, struct queue *queue, size_t size);
/* Waits for the next chunk, and checks that each record tells its serial. */
struct chunk *rig_take(struct rig *rig, struct queue *queue);
/* Releases lazily, and frees. */
void rig_release(struct rig *rig, struct queue *queue, struct chunk *chunk);
/* Takes and releases all, checking that serials rise. Returns how many records there were. */
uint64_t rig_drain(struct rig *rig, struct queue *queue);

/* What table_get or table_seek finds, as "key=value", "none" or "error". */
void assert_get(struct rig *rig, struct table *table, const char *key, const char *expected);
void assert_seek(struct rig *rig, struct table *table, const char *key, const char *expected);
bool rig_has_entry(struct rig *rig, struct table *table, const char *key);

/* A path inside the journal's folder, for the caller to free. */
char *rig_path(const struct rig *rig, const char *name);
void write_text_file(const char *path, const char *text);
