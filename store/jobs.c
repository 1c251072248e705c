/* The writer thread, which does one job on the disk at a time. */
#include "base/clock.h"
#include "store/internal.h"

/* On the writer thread. */
static int do_job(struct store *store, enum job job, struct error *err)
{
    struct store_batch *group = &store->commits.sealed;

    if (job == JOB_CLOSE) {
        disk_close(&store->disk);
        return 0;
    }
    if (job == JOB_RECOVER && disk_recover(&store->disk, err) < 0)
        return -1;
    return group->used ? disk_write(&store->disk, buffer_bytes(&group->changes), err) : 0;
}

static void run_writer(void *context)
{
    struct store *store = context;
    struct jobs *jobs = &store->commits.jobs;

    for (enum job job = JOB_NONE; job != JOB_CLOSE;) {
        uv_sem_wait(&jobs->ready);
        uint64_t started_us = clock_steady_us();

        job = jobs->current;
        jobs->failed = do_job(store, job, &jobs->error) < 0;
        jobs->took_us = clock_steady_us() - started_us;
        uv_sem_post(&jobs->done);
        uv_async_send(&jobs->finished);
    }
}

void jobs_start_thread(struct store *store, uv_async_cb finished)
{
    struct jobs *jobs = &store->commits.jobs;

    jobs->finished.data = store;
    int status = uv_async_init(store->loop, &jobs->finished, finished);

    status |= uv_sem_init(&jobs->ready, 0);
    status |= uv_sem_init(&jobs->done, 0);
    status |= uv_thread_create(&jobs->thread, run_writer, store);
    INVARIANT(status == 0);
}

void jobs_begin(struct jobs *jobs, enum job job)
{
    jobs->current = job;
    uv_sem_post(&jobs->ready);
}

enum job jobs_collect(struct jobs *jobs)
{
    enum job job = jobs->current;

    if (uv_sem_trywait(&jobs->done) != 0)
        return JOB_NONE;
    jobs->current = JOB_NONE;
    if (job == JOB_CLOSE)
        uv_thread_join(&jobs->thread);
    return job;
}

void jobs_free(struct jobs *jobs)
{
    uv_sem_destroy(&jobs->ready);
    uv_sem_destroy(&jobs->done);
}
