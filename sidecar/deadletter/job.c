#include "sidecar/deadletter/job.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/timer.h"

enum {
    TAKEN_AT_ONCE = 2048,
    REPLAYS_AT_ONCE = 512,
    REPLAY_SIZE_AT_ONCE = 4 * MIB,
    DISCARDS_AT_ONCE = 4096,
    RETRY_US = 1000000,
    BURST_US = 20000, /* How much of a delay a job with a rate may make up for. */
};

enum job_state {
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

const char *letter_action_name(enum letter_action action)
{
    return ACTION_NAMES[action];
}

struct letter_job {
    struct letter_job_parts parts;
    char id[17];
    enum letter_action action;
    double rate;
    enum job_state state;

    struct letter_task task;
    bool asking; /* The selection and `taken` are then the worker's. */
    struct letter_selection selection;
    struct buffer taken;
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
    struct letter_job *job;
    struct letter_id id;
    uint64_t size;
};

static void job_end(struct letter_job *job, enum job_state state)
{
    job->state = state;
    job->ended_at_ms = clock_wall_ms();
    timer_stop(job->timer);
    LIST_EACH (link, &job->queued)
        free(CONTAINER_OF(link, struct item, link));
    list_init(&job->queued);
    log_info("dead-letter %s %s is %s: of %" PRIu64 ", %" PRIu64 " done, %" PRIu64
             " failed and %" PRIu64 " skipped",
             ACTION_NAMES[job->action], job->id, STATE_NAMES[state], job->matched, job->done,
             job->failed, job->skipped);
}

static void wait_out(struct letter_job *job)
{
    job->due_us = MAX(job->due_us, clock_steady_us() + RETRY_US);
}

static void on_item_ended(void *context, const struct error *err)
{
    struct item *item = context;
    struct letter_job *job = item->job;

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

static void begin_item(struct letter_job *job, struct item *item)
{
    struct letter_replay_handlers handlers = {on_replay_started, on_item_ended};
    struct error err;

    list_remove(&item->link);
    job->active++;
    job->active_size += item->size;
    if (job->action == LETTER_DISCARD)
        letter_desk_discard(job->parts.desk, &item->id, on_item_ended, item);
    else if (letter_desk_replay(job->parts.desk, &item->id, handlers, item, &err) < 0)
        on_item_ended(item, &err);
}

static bool has_room(const struct letter_job *job)
{
    if (job->action == LETTER_DISCARD)
        return job->active < DISCARDS_AT_ONCE;
    return job->active < REPLAYS_AT_ONCE && job->active_size < REPLAY_SIZE_AT_ONCE;
}

static int run_take(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct letter_job *job = CONTAINER_OF(task, struct letter_job, task);

    return letter_selection_take(&job->selection, catalog, TAKEN_AT_ONCE, &job->taken, err);
}

static void queue_taken(struct letter_job *job, struct bytes summaries)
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
    struct letter_job *job = CONTAINER_OF(task, struct letter_job, task);
    CLEANUP(buffer_free) struct buffer taken = job->taken;

    job->taken = (struct buffer){0};
    job->asking = false;
    if (job->state != JOB_RUNNING)
        return;
    timer_soon(job->timer);
    if (err != NULL && err->kind == ERROR_CONFLICT) {
        struct error why;

        error_set(&why, err->kind, "%s; start a job for what is left", err->message);
        text_replace(&job->error, why.message);
        job_end(job, JOB_FAILED);
    } else if (err != NULL) {
        text_replace(&job->error, err->message);
        wait_out(job);
    } else {
        queue_taken(job, buffer_bytes(&taken));
    }
}

static void job_step(void *context)
{
    struct letter_job *job = context;
    uint64_t now_us = clock_steady_us();

    if (job->state != JOB_RUNNING)
        return;
    LIST_EACH (link, &job->queued) {
        if (job->due_us > now_us || !has_room(job))
            break;
        if (job->rate > 0)
            job->due_us = MAX(job->due_us, now_us - BURST_US) + (uint64_t)(1e6 / job->rate);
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
        job->asking = true;
        letter_follower_ask(job->parts.follower, &job->task);
    }
}

struct letter_job *letter_job_begin(const struct letter_job_parts *parts, enum letter_action action,
                                    double rate, struct letter_selection *selection)
{
    struct letter_job *job = NEW(struct letter_job);

    *job = (struct letter_job){
        .parts = *parts,
        .action = action,
        .rate = rate,
        .task = {run_take, on_taken},
        .selection = *selection,
        .timer = timer_new(parts->loop, job_step, job),
        .matched = selection->total,
        .started_at_ms = clock_wall_ms(),
    };
    *selection = (struct letter_selection){0};
    snprintf(job->id, sizeof(job->id), "%016" PRIx64, random_seed());
    list_init(&job->queued);
    log_info("dead-letter %s %s begins, with %" PRIu64 " letters", ACTION_NAMES[action], job->id,
             job->matched);
    job_step(job);
    return job;
}

void letter_job_cancel(struct letter_job *job)
{
    if (job->state == JOB_RUNNING)
        job_end(job, JOB_CANCELLED);
}

const char *letter_job_id(const struct letter_job *job)
{
    return job->id;
}

bool letter_job_is_running(const struct letter_job *job)
{
    return job->state == JOB_RUNNING;
}

json_t *letter_job_json(const struct letter_job *job)
{
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o?}", "id", job->id,
                     "action", ACTION_NAMES[job->action], "state", STATE_NAMES[job->state],
                     "matched", (json_int_t)job->matched, "done", (json_int_t)job->done, "failed",
                     (json_int_t)job->failed, "skipped", (json_int_t)job->skipped, "in_flight",
                     (json_int_t)job->active, "last_error", json_readable(bytes_of(job->error)),
                     "started_at", json_time(job->started_at_ms), "ended_at",
                     job->ended_at_ms != 0 ? json_time(job->ended_at_ms) : NULL);
}

bool letter_job_is_over(const struct letter_job *job)
{
    return job->state != JOB_RUNNING && job->active == 0 && !job->asking;
}

void letter_job_free(struct letter_job *job)
{
    timer_free(job->timer);
    letter_selection_free(&job->selection);
    free(job->error);
    free(job);
}
