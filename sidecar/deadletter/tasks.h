/* Runs all work on the catalog on a worker, in the order given. Loop thread only; no callback runs
 * from within a call. */
#pragma once

#include <uv.h>

#include "base/list.h"
#include "sidecar/deadletter/catalog.h"

/* Its owner fills the two functions, and keeps it until `done` is called. */
struct letter_task {
    int (*run)(struct letter_task *task, struct letter_catalog *catalog, struct error *err);
    void (*done)(struct letter_task *task, const struct error *err);

    struct list link;
    uint64_t deadline_ms; /* The follower's own. */
    struct error *failure;
};

struct letter_tasks;

/* The catalog is opened by the first task. */
struct letter_tasks *letter_tasks_new(uv_loop_t *loop, const char *catalog_path);

/* Once one has failed with ERROR_IO, it and all that follow end with ERROR_UNAVAILABLE. */
void letter_tasks_add(struct letter_tasks *tasks, struct letter_task *task);

/* Empties the catalog after the tasks that are there, which also ends a failure. */
void letter_tasks_add_clear(struct letter_tasks *tasks);

/* Both as of the last task that ended. */
uint64_t letter_tasks_total(const struct letter_tasks *tasks);
bool letter_tasks_have_failed(const struct letter_tasks *tasks);
