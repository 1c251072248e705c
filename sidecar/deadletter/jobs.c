#include "sidecar/deadletter/jobs.h"

#include "base/memory.h"

enum {
    RUNNING_MAX = 4,
    KEPT_MAX = 20,
};

struct letter_jobs {
    struct letter_job_parts parts;
    struct letter_job **all; /* Oldest first. */
    size_t count;
    size_t capacity;
};

/* An order whose letters are being counted. */
struct counting {
    struct letter_task task;
    struct letter_jobs *jobs;
    struct letter_order order; /* Its filter has moved to the selection. */
    struct letter_selection selection;
    letter_job_fn *done;
    void *context;
};

static size_t count_running(const struct letter_jobs *jobs)
{
    size_t running = 0;

    for (size_t i = 0; i < jobs->count; i++)
        running += letter_job_is_running(jobs->all[i]);
    return running;
}

static void forget_old_jobs(struct letter_jobs *jobs)
{
    size_t kept = 0;

    for (size_t i = 0; i < jobs->count; i++) {
        if (jobs->count - i > KEPT_MAX && letter_job_is_over(jobs->all[i]))
            letter_job_free(jobs->all[i]);
        else
            jobs->all[kept++] = jobs->all[i];
    }
    jobs->count = kept;
}

/* Returns the answer to the order, or NULL. */
static json_t *carry_out(struct counting *counting, struct error *err)
{
    struct letter_jobs *jobs = counting->jobs;
    const struct letter_order *order = &counting->order;

    if (order->dry_run)
        return json_pack("{s:s, s:b, s:I}", "action", letter_action_name(order->action), "dry_run",
                         true, "matched", (json_int_t)counting->selection.total);
    if (count_running(jobs) >= RUNNING_MAX) {
        error_set(err, ERROR_CONFLICT, "%d jobs are running; wait for one, or cancel it",
                  RUNNING_MAX);
        return NULL;
    }
    struct letter_job *job =
        letter_job_begin(&jobs->parts, order->action, order->rate, &counting->selection);

    jobs->all = memory_grow(jobs->all, &jobs->capacity, jobs->count + 1, sizeof(*jobs->all));
    jobs->all[jobs->count++] = job;
    forget_old_jobs(jobs);
    return letter_job_json(job);
}

static int run_count(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    return letter_selection_make(&CONTAINER_OF(task, struct counting, task)->selection, catalog,
                                 err);
}

static void on_counted(struct letter_task *task, const struct error *err)
{
    struct counting *counting = CONTAINER_OF(task, struct counting, task);
    struct error refusal;
    json_t *answer = NULL;

    if (err == NULL) {
        answer = carry_out(counting, &refusal);
        err = answer == NULL ? &refusal : NULL;
    }
    counting->done(counting->context, answer, err);
    letter_selection_free(&counting->selection);
    free(counting);
}

void letter_jobs_start(struct letter_jobs *jobs, struct letter_order *order, letter_job_fn *done,
                       void *context)
{
    struct counting *counting = NEW(struct counting);
    struct letter_selection selection = {order->filter};

    order->filter = (struct letter_filter){0};
    *counting = (struct counting){{run_count, on_counted}, jobs, *order, selection, done, context};
    letter_follower_ask(jobs->parts.follower, &counting->task);
}

static struct letter_job *find_job(const struct letter_jobs *jobs, struct bytes id,
                                   struct error *err)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (bytes_equal(bytes_of(letter_job_id(jobs->all[i])), id))
            return jobs->all[i];
    error_set(err, ERROR_NOT_FOUND,
              "there is no such job; a pod knows only its own last %d, and none after a restart",
              KEPT_MAX);
    return NULL;
}

json_t *letter_jobs_show(const struct letter_jobs *jobs, struct bytes id, struct error *err)
{
    const struct letter_job *job = find_job(jobs, id, err);

    return job != NULL ? letter_job_json(job) : NULL;
}

json_t *letter_jobs_cancel(struct letter_jobs *jobs, struct bytes id, struct error *err)
{
    struct letter_job *job = find_job(jobs, id, err);

    if (job == NULL)
        return NULL;
    letter_job_cancel(job);
    return letter_job_json(job);
}

void letter_jobs_cancel_all(struct letter_jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        letter_job_cancel(jobs->all[i]);
}

json_t *letter_jobs_list(const struct letter_jobs *jobs)
{
    json_t *list = json_array();

    for (size_t i = jobs->count; i-- > 0;)
        json_array_append_new(list, letter_job_json(jobs->all[i]));
    return list;
}

struct letter_jobs *letter_jobs_new(const struct letter_job_parts *parts)
{
    struct letter_jobs *jobs = NEW(struct letter_jobs);

    jobs->parts = *parts;
    return jobs;
}
