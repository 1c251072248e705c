#include "sidecar/publish/publisher_parts.h"

#include "base/timer.h"
#include "sidecar/publish/submission.h"

struct republication {
    result_fn *done;
    void *context;
    struct timer *failure_timer; /* Takes an early failure out of the caller's stack. */
    struct error failure;
};

static void end(struct republication *republication, const struct error *err)
{
    republication->done(republication->context, err);
    timer_free(republication->failure_timer);
    free(republication);
}

static void report_failure(void *context)
{
    struct republication *republication = context;

    end(republication, &republication->failure);
}

static void on_done(void *context, const struct receipt *receipts, size_t count,
                    const struct error *err)
{
    (void)receipts;
    (void)count;
    end(context, err);
}

void publisher_republish(struct publisher *publisher, const struct message *message,
                         result_fn *done, void *context)
{
    static const struct message_limits unlimited = {INT64_MAX, INT64_MAX, 1};
    CLEANUP(publication_free) struct publication publication = {0};
    struct republication *republication = NEW(struct republication);
    struct submission_options options = {
        .confirm = true, .done = on_done, .context = republication};
    struct publication_entry entry = {*message};

    *republication = (struct republication){done, context};
    /* Without an idempotency key, the journal has its copy when the submission has started. */
    if (publication_add(&publication, &entry, &unlimited, &republication->failure) < 0 ||
        submission_start(publisher, &publication, &options, &republication->failure) < 0) {
        republication->failure_timer =
            timer_new(publisher->parts.loop, report_failure, republication);
        timer_soon(republication->failure_timer);
    }
}
