#include "sidecar/deadletter/tasks.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/worker.h"

struct letter_tasks {
    uv_loop_t *loop;
    char *path;
    struct list queued;
    bool working;
    uint64_t total;
    bool failed;

    /* The worker's, while `working`. */
    struct list running;
    struct letter_catalog *catalog;
    bool broken;
    struct error breakage;
};

static int clear(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    (void)task;
    return letter_catalog_clear(catalog, err);
}

static int run_task(struct letter_tasks *tasks, struct letter_task *task, struct error *err)
{
    if (tasks->broken && task->run != clear) {
        *err = tasks->breakage;
        return -1;
    }
    tasks->broken = false;
    if (tasks->catalog == NULL)
        tasks->catalog = letter_catalog_open(tasks->path, err);
    if (tasks->catalog != NULL && task->run(task, tasks->catalog, err) == 0)
        return 0;
    if (tasks->catalog == NULL || err->kind == ERROR_IO) {
        error_wrap(err, "the index of dead letters failed, and will be built again");
        log_error("%s", err->message);
        err->kind = ERROR_UNAVAILABLE;
        tasks->breakage = *err;
        tasks->broken = true;
    }
    return -1;
}

static void run_all(void *context)
{
    struct letter_tasks *tasks = context;
    struct error err;

    LIST_EACH (link, &tasks->running) {
        struct letter_task *task = CONTAINER_OF(link, struct letter_task, link);

        task->failure = NULL;
        if (run_task(tasks, task, &err) < 0) {
            task->failure = NEW(struct error);
            *task->failure = err;
        }
    }
}

static void start_work(struct letter_tasks *tasks);

static void end_all(void *context)
{
    struct letter_tasks *tasks = context;

    tasks->failed = tasks->broken;
    if (!tasks->broken)
        tasks->total = letter_catalog_total(tasks->catalog);
    LIST_EACH (link, &tasks->running) {
        struct letter_task *task = CONTAINER_OF(link, struct letter_task, link);
        struct error *failure = task->failure;

        list_remove(link);
        task->done(task, failure);
        free(failure);
    }
    tasks->working = false;
    start_work(tasks);
}

static void start_work(struct letter_tasks *tasks)
{
    if (tasks->working || list_is_empty(&tasks->queued))
        return;
    tasks->working = true;
    list_append_all(&tasks->running, &tasks->queued);
    worker_run(tasks->loop, run_all, end_all, tasks);
}

struct letter_tasks *letter_tasks_new(uv_loop_t *loop, const char *catalog_path)
{
    struct letter_tasks *tasks = NEW(struct letter_tasks);

    tasks->loop = loop;
    tasks->path = text_copy(catalog_path);
    list_init(&tasks->queued);
    list_init(&tasks->running);
    return tasks;
}

void letter_tasks_add(struct letter_tasks *tasks, struct letter_task *task)
{
    list_append(&tasks->queued, &task->link);
    start_work(tasks);
}

static void on_cleared(struct letter_task *task, const struct error *err)
{
    (void)err;
    free(task);
}

void letter_tasks_add_clear(struct letter_tasks *tasks)
{
    struct letter_task *task = NEW(struct letter_task);

    *task = (struct letter_task){.run = clear, .done = on_cleared};
    letter_tasks_add(tasks, task);
}

uint64_t letter_tasks_total(const struct letter_tasks *tasks)
{
    return tasks->total;
}

bool letter_tasks_have_failed(const struct letter_tasks *tasks)
{
    return tasks->failed;
}
