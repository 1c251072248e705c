#include "base/worker.h"

#include "base/memory.h"

struct job {
    done_fn *work;
    done_fn *done;
    void *context;
    uv_work_t pooled;
    uv_thread_t thread;
    uv_async_t finished;
};

static struct job *job_new(done_fn *work, done_fn *done, void *context)
{
    struct job *job = NEW(struct job);

    *job = (struct job){.work = work, .done = done, .context = context};
    job->pooled.data = job->finished.data = job;
    return job;
}

static void job_end(struct job *job)
{
    if (job->done != NULL)
        job->done(job->context);
    free(job);
}

static void work_in_pool(uv_work_t *request)
{
    struct job *job = request->data;

    job->work(job->context);
}

static void on_pool_finished(uv_work_t *request, int status)
{
    (void)status;
    job_end(request->data);
}

void worker_run(uv_loop_t *loop, done_fn *work, done_fn *done, void *context)
{
    uv_queue_work(loop, &job_new(work, done, context)->pooled, work_in_pool, on_pool_finished);
}

static void work_alone(void *context)
{
    struct job *job = context;

    job->work(job->context);
    uv_async_send(&job->finished);
}

static void on_closed(uv_handle_t *handle)
{
    job_end(handle->data);
}

static void on_thread_finished(uv_async_t *handle)
{
    struct job *job = handle->data;

    uv_thread_join(&job->thread);
    uv_close((uv_handle_t *)handle, on_closed);
}

void worker_run_alone(uv_loop_t *loop, done_fn *work, done_fn *done, void *context)
{
    struct job *job = job_new(work, done, context);

    uv_async_init(loop, &job->finished, on_thread_finished);
    int status = uv_thread_create(&job->thread, work_alone, job);
    INVARIANT(status == 0);
}
