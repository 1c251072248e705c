#include "sidecar/deadletter/jobs.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/timer.h"

enum {
    RUNNING_MAX = 4,
    KEPT_MAX = 20,
    TAKEN_AT_ONCE = 2048,
    REPLAYS_AT_ONCE = 512,
    REPLAY_SIZE_AT_ONCE = 4 * MIB,
    DISCARDS_AT_ONCE = 4096,
    RETRY_US = 1000000,
    BURST_US = 20000, /* How much of a delay a job with a rate may make up for. */
};

enum job_state {
    JOB_COUNTING,
    JOB_RUNNING,
    JOB_DONE,
    JOB_CANCELLED,
    JOB_FAILED,
};

static const char *const STATE_NAMES[] = {
    [JOB_RUNNING] = "running",
    [JOB_DONE] = "done",
    [JOB_CANCELLED] = "cancelled",
    [JOB_FAILED] = "failed",
};

static const char *const ACTION_NAMES[] = {
    [LETTER_REPLAY] = "replay", [LETTER_DISCARD] = "discard"};

struct letter_jobs {
    uv_loop_t *loop;
    struct letter_follower *follower;
    struct letter_desk *desk;
    struct list all; /* Newest first. */
};

struct job {
    struct list link;
    struct letter_jobs *jobs;
    char id[17];
    struct letter_order order;
    enum job_state state;
    letter_job_fn *counted;
    void *counted_context;

    struct letter_task task;
    bool asking; /* The selection and `taken` are then the worker's. */
    struct letter_selection selection;
    struct buffer taken;
    uint64_t rebuilds; /* The follower's, when the letters were selected. */
    bool all_taken;

    struct timer *timer;
    struct list queued; /* Items. */
    uint64_t due_us;
    size_t active;
    uint64_t active_size;

    uint64_t matched;
    uint64_t done;
    uint64_t failed;
    uint64_t skipped;
    char *error; /* The last one. */
    int64_t started_at_ms;
    int64_t ended_at_ms;
};

struct item {
    struct list link;
    struct job *job;
    struct letter_id id;
    uint64_t size;
};

static json_t *job_json(const struct job *job)
{
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o?}", "id", job->id,
                     "action", ACTION_NAMES[job->order.action], "state", STATE_NAMES[job->state],
                     "matched", (json_int_t)job->matched, "done", (json_int_t)job->done, "failed",
                     (json_int_t)job->failed, "skipped", (json_int_t)job->skipped, "in_flight",
                     (json_int_t)job->active, "last_error", json_readable(bytes_of(job->error)),
                     "started_at", json_time(job->started_at_ms), "ended_at",
                     job->ended_at_ms != 0 ? json_time(job->ended_at_ms) : NULL);
}

static void job_free(struct job *job)
{
    list_remove(&job->link);
    timer_free(job->timer);
    letter_filter_free(&job->order.filter);
    free(job->selection.spans);
    free(job->error);
    free(job);
}

static void job_end(struct job *job, enum job_state state)
{
    job->state = state;
    job->ended_at_ms = clock_wall_ms();
    timer_stop(job->timer);
    LIST_EACH (link, &job->queued)
        free(CONTAINER_OF(link, struct item, link));
    list_init(&job->queued);
    log_info("dead-letter %s %s is %s: of %" PRIu64 ", %" PRIu64 " done, %" PRIu64
             " failed and %" PRIu64 " skipped",
             ACTION_NAMES[job->order.action], job->id, STATE_NAMES[state], job->matched, job->done,
             job->failed, job->skipped);
}

static void wait_out(struct job *job)
{
    job->due_us = MAX(job->due_us, clock_steady_us() + RETRY_US);
}

static void on_item_ended(void *context, const struct error *err)
{
    struct item *item = context;
    struct job *job = item->job;

    job->active--;
    job->active_size -= item->size;
    timer_soon(job->timer);
    if (err != NULL)
        text_replace(&job->error, err->message);
    if (err != NULL && err->kind == ERROR_UNAVAILABLE && job->state == JOB_RUNNING) {
        list_append(&job->queued, &item->link);
        wait_out(job);
        return;
    }
    if (err == NULL)
        job->done++;
    else if (err->kind == ERROR_REFUSED)
        job->failed++;
    else
        job->skipped++;
    free(item);
}

static void on_replay_started(void *context, const struct error *err)
{
    if (err != NULL)
        on_item_ended(context, err);
}

static void begin_item(struct job *job, struct item *item)
{
    struct letter_replay_handlers handlers = {on_replay_started, on_item_ended};
    struct error err;

    list_remove(&item->link);
    job->active++;
    job->active_size += item->size;
    if (job->order.action == LETTER_DISCARD)
        letter_desk_discard(job->jobs->desk, &item->id, on_item_ended, item);
    else if (letter_desk_replay(job->jobs->desk, &item->id, handlers, item, &err) < 0)
        on_item_ended(item, &err);
}

static bool has_room(const struct job *job)
{
    if (job->order.action == LETTER_DISCARD)
        return job->active < DISCARDS_AT_ONCE;
    return job->active < REPLAYS_AT_ONCE && job->active_size < REPLAY_SIZE_AT_ONCE;
}

static int run_take(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct job *job = CONTAINER_OF(task, struct job, task);

    return letter_search_take(catalog, &job->order.filter, &job->selection, TAKEN_AT_ONCE,
                              &job->taken, err);
}

static void queue_taken(struct job *job, struct bytes summaries)
{
    job->all_taken = summaries.size == 0;
    for (struct unpacker in = {summaries}; in.rest.size > 0;) {
        struct item *item = NEW(struct item);
        struct letter_summary summary;

        letter_summary_unpack(&in, &summary);
        *item = (struct item){.job = job, .id = summary.id, .size = summary.size};
        list_append(&job->queued, &item->link);
    }
}

static void on_taken(struct letter_task *task, const struct error *err)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    CLEANUP(buffer_free) struct buffer taken = job->taken;

    job->taken = (struct buffer){0};
    job->asking = false;
    if (job->state != JOB_RUNNING)
        return;
    timer_soon(job->timer);
    if (letter_follower_rebuilds(job->jobs->follower) != job->rebuilds) {
        text_replace(&job->error, "the index had to be built again; start a job for what is left");
        job_end(job, JOB_FAILED);
    } else if (err != NULL) {
        text_replace(&job->error, err->message);
        wait_out(job);
    } else {
        queue_taken(job, buffer_bytes(&taken));
    }
}

static void ask(struct job *job, struct letter_task task)
{
    job->task = task;
    job->asking = true;
    letter_follower_ask(job->jobs->follower, &job->task);
}

static void job_step(void *context)
{
    struct job *job = context;
    uint64_t now_us = clock_steady_us();

    if (job->state != JOB_RUNNING)
        return;
    LIST_EACH (link, &job->queued) {
        if (job->due_us > now_us || !has_room(job))
            break;
        if (job->order.rate > 0)
            job->due_us = MAX(job->due_us, now_us - BURST_US) + (uint64_t)(1e6 / job->order.rate);
        begin_item(job, CONTAINER_OF(link, struct item, link));
    }
    bool is_dry = list_is_empty(&job->queued);
    uint64_t counted = job->done + job->failed + job->skipped;

    if (is_dry && job->active == 0 && (job->all_taken || counted >= job->matched)) {
        /* The rest were resolved by someone else before their turn. */
        job->skipped += job->matched - MIN(counted, job->matched);
        job_end(job, JOB_DONE);
    } else if (job->due_us > now_us) {
        timer_start(job->timer, howmany(job->due_us - now_us, 1000));
    } else if (is_dry && !job->all_taken && !job->asking) {
        ask(job, (struct letter_task){run_take, on_taken});
    }
}

static size_t count_running(const struct letter_jobs *jobs)
{
    size_t count = 0;

    LIST_EACH (link, &jobs->all)
        count += CONTAINER_OF(link, struct job, link)->state == JOB_RUNNING;
    return count;
}

static void forget_old_jobs(struct letter_jobs *jobs)
{
    size_t place = 0;

    LIST_EACH (link, &jobs->all) {
        struct job *job = CONTAINER_OF(link, struct job, link);

        if (++place > KEPT_MAX && job->state != JOB_RUNNING && job->active == 0 && !job->asking)
            job_free(job);
    }
}

static void job_begin(struct job *job)
{
    snprintf(job->id, sizeof(job->id), "%016" PRIx64, random_seed());
    job->state = JOB_RUNNING;
    job->rebuilds = letter_follower_rebuilds(job->jobs->follower);
    job->started_at_ms = clock_wall_ms();
    job->timer = timer_new(job->jobs->loop, job_step, job);
    list_insert_after(&job->jobs->all, &job->link);
    log_info("dead-letter %s %s begins, with %" PRIu64 " letters", ACTION_NAMES[job->order.action],
             job->id, job->matched);
    job_step(job);
    job->counted(job->counted_context, job_json(job), NULL);
    forget_old_jobs(job->jobs);
}

static int run_count(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct job *job = CONTAINER_OF(task, struct job, task);

    return letter_search_select(catalog, &job->order.filter, &job->selection, err);
}

static void on_counted(struct letter_task *task, const struct error *err)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct error busy;

    job->asking = false;
    job->matched = job->selection.total;
    if (err != NULL) {
        job->counted(job->counted_context, NULL, err);
    } else if (job->order.dry_run) {
        job->counted(job->counted_context,
                     json_pack("{s:s, s:b, s:I}", "action", ACTION_NAMES[job->order.action],
                               "dry_run", true, "matched", (json_int_t)job->matched),
                     NULL);
    } else if (count_running(job->jobs) >= RUNNING_MAX) {
        error_set(&busy, ERROR_CONFLICT, "%d jobs are running; wait for one, or cancel it",
                  RUNNING_MAX);
        job->counted(job->counted_context, NULL, &busy);
    } else {
        job_begin(job);
        return;
    }
    job_free(job);
}

void letter_jobs_start(struct letter_jobs *jobs, struct letter_order *order, letter_job_fn *done,
                       void *context)
{
    struct job *job = NEW(struct job);

    *job = (struct job){.jobs = jobs, .order = *order, .counted = done, .counted_context = context};
    order->filter = (struct letter_filter){0};
    list_init(&job->link);
    list_init(&job->queued);
    ask(job, (struct letter_task){run_count, on_counted});
}

static struct job *find_job(const struct letter_jobs *jobs, struct bytes id, struct error *err)
{
    LIST_EACH (link, &jobs->all) {
        struct job *job = CONTAINER_OF(link, struct job, link);

        if (bytes_equal(bytes_of(job->id), id))
            return job;
    }
    error_set(err, ERROR_NOT_FOUND,
              "there is no such job; a pod knows only its own last %d, and none after a restart",
              KEPT_MAX);
    return NULL;
}

json_t *letter_jobs_show(const struct letter_jobs *jobs, struct bytes id, struct error *err)
{
    const struct job *job = find_job(jobs, id, err);

    return job != NULL ? job_json(job) : NULL;
}

static void cancel(struct job *job)
{
    if (job->state == JOB_RUNNING)
        job_end(job, JOB_CANCELLED);
}

json_t *letter_jobs_cancel(struct letter_jobs *jobs, struct bytes id, struct error *err)
{
    struct job *job = find_job(jobs, id, err);

    if (job == NULL)
        return NULL;
    cancel(job);
    return job_json(job);
}

void letter_jobs_cancel_all(struct letter_jobs *jobs)
{
    LIST_EACH (link, &jobs->all)
        cancel(CONTAINER_OF(link, struct job, link));
}

json_t *letter_jobs_list(const struct letter_jobs *jobs)
{
    json_t *list = json_array();

    LIST_EACH (link, &jobs->all)
        json_array_append_new(list, job_json(CONTAINER_OF(link, struct job, link)));
    return list;
}

struct letter_jobs *letter_jobs_new(uv_loop_t *loop, struct letter_follower *follower,
                                    struct letter_desk *desk)
{
    struct letter_jobs *jobs = NEW(struct letter_jobs);

    *jobs = (struct letter_jobs){.loop = loop, .follower = follower, .desk = desk};
    list_init(&jobs->all);
    return jobs;
}
