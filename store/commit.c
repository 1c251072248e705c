/* Group commit. Batches gather in the open group while the writer thread syncs the sealed one. */
#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "store/internal.h"

/* How long a lazy batch waits for one that needs a sync. */
#define LAZY_DELAY_MS 100
/* Larger buffers are freed after use, and a larger group of lazy batches does not wait. */
#define GROUP_SIZE_USUAL (256 * KIB)
/* While the disk fails, batches past this size get no answer, so their senders stop adding more. */
#define HELD_SIZE_MAX (4 * MIB)

static const struct backoff recovery_backoff = {100, 2, 3 * SECOND_MS};

struct waiter {
    result_fn *done;
    void *context;
};

void member_init(struct member *member, void (*seal)(struct member *, struct buffer *),
                 void (*written)(struct member *))
{
    *member = (struct member){.seal = seal, .written = written};
    list_init(&member->in_open);
    list_init(&member->in_sealed);
}

void member_join(struct member *member, struct store_batch *batch)
{
    if (list_is_empty(&member->in_open))
        list_append(&batch->members, &member->in_open);
    batch->used = true;
}

bool member_is_written(const struct member *member)
{
    return list_is_empty(&member->in_open) && list_is_empty(&member->in_sealed);
}

static void swap_buffers(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;

    *a = *b;
    *b = kept;
}

static size_t count_waiters(const struct store_batch *group)
{
    return group->waiters.size / sizeof(struct waiter);
}

static void seal(struct commits *commits)
{
    struct store_batch *open = &commits->open;
    struct store_batch *sealed = &commits->sealed;

    commits->recent_waiters[1] = commits->recent_waiters[0];
    commits->recent_waiters[0] = count_waiters(open);
    LIST_EACH (link, &open->members) {
        struct member *member = CONTAINER_OF(link, struct member, in_open);

        member->seal(member, &open->changes);
        list_remove(link);
        list_append(&sealed->members, &member->in_sealed);
    }
    swap_buffers(&open->changes, &sealed->changes);
    swap_buffers(&open->waiters, &sealed->waiters);
    list_append_all(&sealed->reads, &open->reads);
    sealed->tables_promised = open->tables_promised;
    sealed->used = true;
    open->tables_promised = 0;
    open->used = open->due = false;
    timer_stop(commits->lazy);
}

/* Takes the waiters out of the group, since answering them may commit more. */
static struct buffer take_waiters(struct store_batch *group)
{
    struct buffer waiters = group->waiters;

    group->waiters = (struct buffer){0};
    return waiters;
}

static void answer(struct buffer waiters, const struct error *err)
{
    for (size_t at = 0; at < waiters.size; at += sizeof(struct waiter)) {
        struct waiter waiter;

        memcpy(&waiter, waiters.data + at, sizeof(waiter));
        waiter.done(waiter.context, err);
    }
    buffer_free(&waiters);
}

/* The groups stay, to be written when the disk works again. So the outcome is unknown. */
static void answer_held(struct commits *commits)
{
    struct error err;

    error_set(&err, ERROR_IO,
              "the journal could not be synced, so this may or may not be stored: %s",
              commits->cause.message);
    commits->sealed.tables_promised = commits->sealed.used ? UINT64_MAX : 0;
    answer(take_waiters(&commits->sealed), &err);
    if (commits->open.waiters.size > 0 &&
        (commits->open.changes.size < HELD_SIZE_MAX || commits->closing)) {
        commits->open.tables_promised = UINT64_MAX;
        answer(take_waiters(&commits->open), &err);
    }
}

/* The database may be closed or replaced only while no worker uses it. */
static bool stop_workers(struct store *store)
{
    if (sweeper_is_running(store->sweeper)) {
        database_cancel_compacting(store->disk.database);
        return false;
    }
    return list_is_empty(&store->reads.running);
}

static void advance_broken(struct store *store)
{
    struct commits *commits = &store->commits;

    if (!commits->recovery_due || !stop_workers(store))
        return;
    commits->recovery_due = false;
    store->disk.remedy = MAX(store->disk.remedy, commits->remedy);
    commits->remedy = REMEDY_REOPEN;
    jobs_begin(&commits->jobs, JOB_RECOVER);
}

void commits_advance(struct store *store)
{
    struct commits *commits = &store->commits;
    bool has_work = commits->broken ? commits->recovery_due : commits->open.used;

    if (commits->jobs.current != JOB_NONE || commits->closed)
        return;
    if (commits->closing && !has_work) {
        commits->closed = stop_workers(store);
        if (commits->closed)
            jobs_begin(&commits->jobs, JOB_CLOSE);
    } else if (commits->broken) {
        advance_broken(store);
    } else if (has_work && (commits->open.due || commits->closing)) {
        seal(commits);
        jobs_begin(&commits->jobs, JOB_WRITE);
    }
}

static void on_advance(void *context)
{
    struct store *store = context;
    struct commits *commits = &store->commits;
    struct error err;

    if (commits->broken && !commits->answers_wait && commits->jobs.current != JOB_WRITE)
        answer_held(commits);
    else if (commits->closed && commits_check(store, &err) < 0)
        answer(take_waiters(&commits->open), &err);
    commits_advance(store);
}

void commits_hurry(struct store *store)
{
    struct commits *commits = &store->commits;

    commits->open.used = commits->open.due = true;
    if (commits->jobs.current != JOB_WRITE) /* Otherwise the end of that job sees to it. */
        timer_soon(commits->advance);
}

static void on_lazy_delay_over(void *context)
{
    commits_hurry(context);
}

static void on_retry(void *context)
{
    struct store *store = context;

    store->commits.recovery_due = true;
    commits_advance(store);
}

void commits_break(struct store *store, enum remedy remedy, const struct error *cause)
{
    struct commits *commits = &store->commits;

    commits->remedy = MAX(commits->remedy, remedy);
    commits->cause = *cause;
    store->counters.failures++;
    if (commits->broken)
        return;
    commits->broken = commits->recovery_due = commits->answers_wait = true;
    reads_resume(store, &commits->sealed);
    reads_resume(store, &commits->open);
    timer_soon(commits->advance);
}

void commits_fail(struct store *store, const struct error *cause)
{
    bool damaged = database_error_is_damage(cause);

    if (damaged)
        log_error("the journal in %s is damaged: %s", store->settings->path, cause->message);
    else
        log_error("the journal cannot be written: %s", cause->message);
    commits_break(store, damaged ? REMEDY_SALVAGE : REMEDY_REOPEN, cause);
}

static void on_job_failed(struct store *store, enum job job)
{
    struct commits *commits = &store->commits;

    commits_fail(store, &commits->jobs.error);
    commits->answers_wait = job == JOB_WRITE && commits->jobs.error.kind == ERROR_UNAVAILABLE;
    if (job == JOB_RECOVER)
        timer_start(commits->retry,
                    backoff_delay_ms(&recovery_backoff, ++commits->recoveries_failed, 0));
    reads_resume(store, &commits->sealed);
    on_advance(store);
}

static void on_recovered(struct store *store)
{
    struct commits *commits = &store->commits;

    commits->broken = false;
    commits->recoveries_failed = 0;
    log_info("the journal was reopened, and can be written");
    store_report_damage(store);
    timer_soon(store->reads.advance);
}

static void on_written(struct store *store)
{
    struct commits *commits = &store->commits;
    struct store_batch *group = &commits->sealed;
    struct buffer waiters = take_waiters(group);

    LIST_EACH (link, &group->members) {
        struct member *member = CONTAINER_OF(link, struct member, in_sealed);

        list_remove(link);
        member->written(member);
    }
    if (!list_is_empty(&group->reads))
        reads_resume(store, group);
    if (group->changes.capacity > GROUP_SIZE_USUAL)
        buffer_free(&group->changes);
    group->changes.size = 0;
    group->tables_promised = 0;
    group->used = false;
    /* The next sync runs while these are answered. */
    commits_advance(store);
    answer(waiters, NULL);
}

static void on_closed(uv_handle_t *handle)
{
    struct store *store = handle->data;

    on_advance(store);
    store->commits.close_done(store->commits.close_context);
}

static void on_job_finished(uv_async_t *handle)
{
    struct store *store = handle->data;
    struct commits *commits = &store->commits;
    enum job job = jobs_collect(&commits->jobs);

    if (job == JOB_NONE)
        return; /* store_keep_pace came first, or asks too soon. */
    if (job == JOB_CLOSE) {
        timer_stop(commits->retry);
        uv_close((uv_handle_t *)handle, on_closed);
        return;
    }
    if (commits->jobs.failed) {
        on_job_failed(store, job);
        return;
    }
    if (job == JOB_RECOVER) {
        on_recovered(store);
    } else {
        store->counters.syncs++;
        histogram_observe(&store->counters.sync_time, commits->jobs.took_us);
    }
    on_written(store);
}

/* Clients that wait for their answers come back in the groups that they left in. Left alone, one
 * group swallows the other, and the loop and the disk take turns instead of working at once. */
void store_keep_pace(struct store *store)
{
    struct commits *commits = &store->commits;

    if (commits->closing ||
        2 * count_waiters(&commits->open) < commits->recent_waiters[0] + commits->recent_waiters[1])
        return;
    if (commits->jobs.current == JOB_WRITE)
        on_job_finished(&commits->jobs.finished);
    else if (!commits->broken)
        commits_advance(store);
}

bool commits_allow_workers(const struct store *store)
{
    const struct commits *commits = &store->commits;

    return !commits->closing && !commits->recovery_due && commits->jobs.current != JOB_RECOVER &&
           store->disk.database != NULL;
}

int commits_check(const struct store *store, struct error *err)
{
    const struct commits *commits = &store->commits;

    if (commits->closing)
        return error_set(err, ERROR_UNAVAILABLE, "the journal is closed for shutdown; try again");
    if (commits->broken)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the journal cannot be written at present (%s); check its volume, and "
                         "try again",
                         commits->cause.message);
    return 0;
}

static void group_init(struct store_batch *group, struct store *store)
{
    group->store = store;
    list_init(&group->members);
    list_init(&group->reads);
}

void commits_start(struct store *store)
{
    struct commits *commits = &store->commits;

    group_init(&commits->open, store);
    group_init(&commits->sealed, store);
    commits->advance = timer_new(store->loop, on_advance, store);
    commits->lazy = timer_new(store->loop, on_lazy_delay_over, store);
    commits->retry = timer_new(store->loop, on_retry, store);
}

void commits_start_writer(struct store *store)
{
    jobs_start_thread(store, on_job_finished);
}

void commits_free(struct store *store)
{
    struct commits *commits = &store->commits;

    if (commits->closed)
        jobs_free(&commits->jobs);
    timer_free(commits->advance);
    timer_free(commits->lazy);
    timer_free(commits->retry);
    buffer_free(&commits->open.changes);
    buffer_free(&commits->open.waiters);
    buffer_free(&commits->sealed.changes);
}

struct store_batch *store_begin(struct store *store)
{
    return &store->commits.open;
}

void store_commit(struct store_batch *batch, result_fn *done, void *context)
{
    struct waiter waiter = {done, context};

    if (done != NULL)
        buffer_append(&batch->waiters, bytes_at(&waiter, sizeof(waiter)));
    batch->tables_changed = 0;
    commits_hurry(batch->store);
}

void store_commit_lazily(struct store_batch *batch)
{
    batch->tables_promised |= batch->tables_changed;
    batch->tables_changed = 0;
    if (batch->changes.size > GROUP_SIZE_USUAL)
        commits_hurry(batch->store);
    else if (batch->used && !batch->due)
        timer_start_by(batch->store->commits.lazy, LAZY_DELAY_MS);
}

void store_close(struct store *store, done_fn *done, void *context)
{
    struct commits *commits = &store->commits;

    INVARIANT(!commits->closing);
    commits->closing = true;
    commits->close_done = done;
    commits->close_context = context;
    reads_resume(store, &commits->sealed);
    reads_resume(store, &commits->open);
    timer_soon(commits->advance);
}
