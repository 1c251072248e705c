#include "sidecar/kafka/errands.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timer.h"
#include "base/worker.h"

enum {
    IDLE_MS = 20000
};

struct kafka_errands {
    uv_loop_t *loop;
    const struct kafka_settings *settings;
    struct kafka_handle_options options;
    uint64_t timeout_ms;
    uint64_t answered_ms;
    struct list waiting;
    struct timer *idle;

    /* The worker's, while there is a `current`. */
    struct kafka_errand *current;
    struct kafka_query query;
    char *group; /* Of the client, or NULL. */
    bool failed;
};

static void drop_client(void *context)
{
    struct kafka_errands *errands = context;

    if (errands->query.handle != NULL)
        kafka_handle_free_later(errands->loop, errands->query.handle);
    errands->query.handle = NULL;
    free(errands->group);
    errands->group = NULL;
}

static void make_client(struct kafka_errands *errands)
{
    const char *group = errands->current->group;
    const struct property for_group[] = {{"group.id", group}, {"enable.auto.commit", "false"}, {0}};
    struct kafka_handle_options options = errands->options;

    if (group != NULL)
        options.defaults = for_group;
    errands->query.handle = kafka_handle_new(errands->settings, &options, &errands->query.error);
    if (group != NULL && errands->query.handle != NULL)
        errands->group = text_copy(group);
}

static void work(void *context)
{
    struct kafka_errands *errands = context;
    struct kafka_query *query = &errands->query;

    /* Its time ran out behind an errand that failed, whose error it shares. */
    if (errands->failed && clock_steady_ms() >= query->deadline_ms)
        return;
    if (query->handle == NULL)
        make_client(errands);
    errands->failed = query->handle == NULL || errands->current->work(errands->current, query) < 0;
}

static void start_next(struct kafka_errands *errands);

static void on_worked(void *context)
{
    struct kafka_errands *errands = context;
    bool is_unanswered = errands->failed && errands->query.error.kind == ERROR_UNAVAILABLE;

    errands->current->done(errands->current, errands->failed ? &errands->query.error : NULL);
    errands->current = NULL;
    /* A new client knows nothing stale, has no backoff to sit out, and reports a denial again. */
    if (is_unanswered || (errands->failed && errands->group != NULL))
        drop_client(errands);
    if (!is_unanswered)
        errands->answered_ms = clock_steady_ms();
    start_next(errands);
}

static void start_next(struct kafka_errands *errands)
{
    if (list_is_empty(&errands->waiting)) {
        timer_start(errands->idle, IDLE_MS);
        return;
    }
    timer_stop(errands->idle);
    errands->current = LIST_FIRST(&errands->waiting, struct kafka_errand, link);
    list_remove(&errands->current->link);
    if (errands->current->group != NULL &&
        !bytes_equal(bytes_of(errands->current->group), bytes_of(errands->group)))
        drop_client(errands);
    errands->query.deadline_ms =
        MAX(errands->current->sent_ms, errands->answered_ms) + errands->timeout_ms;
    worker_run_alone(errands->loop, work, on_worked, errands);
}

struct kafka_errands *kafka_errands_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                        const struct kafka_handle_options *options,
                                        uint64_t timeout_ms)
{
    struct kafka_errands *errands = NEW(struct kafka_errands);

    *errands = (struct kafka_errands){
        .loop = loop, .settings = settings, .options = *options, .timeout_ms = timeout_ms};
    list_init(&errands->waiting);
    errands->idle = timer_new(loop, drop_client, errands);
    return errands;
}

void kafka_errands_send(struct kafka_errands *errands, struct kafka_errand *errand)
{
    errand->sent_ms = clock_steady_ms();
    list_append(&errands->waiting, &errand->link);
    if (errands->current == NULL)
        start_next(errands);
}
