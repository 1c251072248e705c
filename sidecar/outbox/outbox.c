/* One connection holds the lock and does all the work, one errand at a time. So rows are read and
 * deleted only under the lock, and each errand that succeeds shows that the lock was still held. */
#include "sidecar/outbox/outbox_parts.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/worker.h"

enum {
    BEATS_IN_TIMEOUT = 5,
    BEAT_MAX_MS = 1000,
    REVIEW_MS = 20,
    STOP_LOADING_MS = 1000,
    STOP_MAX_MS = 5000,
};

static const struct backoff connect_backoff = {100, 2, 2000};

static void advance(void *context);

static void advance_soon(void *context)
{
    const struct outbox *outbox = context;

    timer_soon(outbox->timer);
}

static void wait_until(struct outbox *outbox, uint64_t due_ms)
{
    uint64_t now_ms = clock_steady_ms();

    timer_start(outbox->timer, due_ms > now_ms ? due_ms - now_ms : 0);
}

/* The longest silence towards the database. */
static uint64_t beat_ms(const struct outbox *outbox)
{
    return MIN(outbox->settings->lock_timeout_ms / BEATS_IN_TIMEOUT, BEAT_MAX_MS);
}

static void on_news(uv_poll_t *poll, int status, int events)
{
    struct outbox *outbox = poll->data;

    (void)status;
    (void)events;
    uv_poll_stop(poll);
    outbox->may_have_rows = true;
    advance(outbox);
}

/* The copy of the socket stays valid when a worker closes the connection. */
static void watch_for_news(struct outbox *outbox, int socket)
{
    outbox->news_socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (outbox->news_socket < 0)
        return;
    outbox->news = NEW(uv_poll_t);
    outbox->news->data = outbox;
    uv_poll_init(outbox->parts.loop, outbox->news, outbox->news_socket);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void yield(struct outbox *outbox)
{
    outbox->state = OUTBOX_YIELDING;
    timer_stop(outbox->lease_timer);
    lanes_withdraw(outbox->lanes);
    if (outbox->news != NULL) {
        uv_close((uv_handle_t *)outbox->news, free_handle);
        close(outbox->news_socket);
        outbox->news = NULL;
    }
    advance_soon(outbox);
}

/* With nothing being sent, the errand may take its time: its end tells whether the lock held. */
static void on_lease_end(void *context)
{
    struct outbox *outbox = context;

    if (lanes_tally(outbox->lanes)->sending == 0)
        return;
    log_warning("outbox: no word from the database within outbox.lock_timeout, so another pod may "
                "be relaying: withdrawing the rows that were being sent");
    yield(outbox);
}

static void renew_lease(struct outbox *outbox)
{
    uint64_t now_ms = clock_steady_ms();

    outbox->lease_end_ms = outbox->errand.started_us / 1000 + outbox->settings->lock_timeout_ms;
    timer_start(outbox->lease_timer, MAX(outbox->lease_end_ms, now_ms) - now_ms);
}

static int make_lanes(struct outbox *outbox, struct error *err)
{
    /* A writer of its own, since a topic has one feed, and the journal may need that. */
    struct lanes_parts parts = {
        .loop = outbox->parts.loop,
        .writer = kafka_writer_new(outbox->parts.loop, outbox->parts.kafka, err),
        .park = outbox->parts.park,
        .max_row_size = outbox->settings->max_row_size,
        .max_message_size = outbox->parts.limits->message_size,
        .scan = &outbox->scan,
        .changed = advance_soon,
        .context = outbox,
    };

    if (parts.writer == NULL)
        return -1;
    outbox->lanes = lanes_new(&parts);
    return 0;
}

static void note_failure(struct outbox *outbox, const struct error *err)
{
    if (outbox->error == NULL || strcmp(outbox->error, err->message) != 0)
        log_warning("outbox: cannot use the table %s, and will keep trying: %s",
                    outbox->settings->table, err->message);
    text_replace(&outbox->error, err->message);
    outbox->lock_due_ms =
        clock_steady_ms() + backoff_delay_ms(&connect_backoff, ++outbox->failures, random_seed());
    if (outbox->state == OUTBOX_RELAYING)
        yield(outbox);
    else if (outbox->state == OUTBOX_STANDBY)
        outbox->state = OUTBOX_CONNECTING;
}

static void take_over(struct outbox *outbox)
{
    const struct session *session = outbox->errand.table->session;
    struct error err;

    if (outbox->lanes == NULL && make_lanes(outbox, &err) < 0) {
        note_failure(outbox, &err);
        outbox->state = OUTBOX_YIELDING;
        return;
    }
    log_info("outbox: this pod relays the table %s", outbox->settings->table);
    outbox->state = OUTBOX_RELAYING;
    outbox->takeovers_total++;
    outbox->may_have_rows = true;
    scan_reset(&outbox->scan);
    if (session->announces_rows)
        watch_for_news(outbox, session->socket);
}

static void end_lock_attempt(struct outbox *outbox)
{
    text_replace(&outbox->error, NULL);
    if (outbox->errand.has_lock) {
        take_over(outbox);
        return;
    }
    if (outbox->state != OUTBOX_STANDBY)
        log_info("outbox: another pod relays the table %s, and this one stands by",
                 outbox->settings->table);
    outbox->state = OUTBOX_STANDBY;
    outbox->failures = 0;
    outbox->lock_due_ms = clock_steady_ms() + beat_ms(outbox);
}

static void end_listing(struct outbox *outbox)
{
    const struct listing *listing = &outbox->errand.listing;
    struct intake intake = lanes_take_listing(outbox->lanes, listing);
    bool is_cut = listing->count == listing->limit || intake.count < listing->count;

    scan_note_listing(&outbox->scan, listing, intake, outbox->errand.took_us,
                      uv_now(outbox->parts.loop));
    if (is_cut && intake.first_new != INT64_MAX)
        outbox->may_have_rows = true;
}

static void end_relay_errand(struct outbox *outbox)
{
    struct errand *errand = &outbox->errand;

    renew_lease(outbox);
    if (errand->finished.count > 0)
        outbox->failures = 0;
    if (errand->finished.count > 0 && lanes_tally(outbox->lanes)->is_crowded)
        outbox->may_have_rows = true;
    lanes_release(outbox->lanes, &errand->finished);
    if (errand->has_news && !outbox->is_stopping)
        outbox->may_have_rows = true;
    if (errand->kind == ERRAND_LIST)
        end_listing(outbox);
    else if (errand->kind == ERRAND_SETTLE)
        scan_note_settling(&outbox->scan, errand->is_settled, errand->marked, errand->took_us,
                           uv_now(outbox->parts.loop));
}

static void on_errand_done(void *context)
{
    struct outbox *outbox = context;
    struct errand *errand = &outbox->errand;

    outbox->is_on_errand = false;
    if (errand->failed)
        note_failure(outbox, &errand->failure);
    else if (errand->kind == ERRAND_LOCK && !outbox->is_stopping)
        end_lock_attempt(outbox);
    if (outbox->state == OUTBOX_RELAYING)
        end_relay_errand(outbox);
    listing_free(&errand->listing);
    advance(outbox);
}

static void run_errand(void *context)
{
    struct outbox *outbox = context;

    errand_run(&outbox->errand);
}

static void start_errand(struct outbox *outbox, enum errand_kind kind)
{
    if (outbox->news != NULL)
        uv_poll_stop(outbox->news);
    outbox->errand.kind = kind;
    outbox->is_on_errand = true;
    worker_run_alone(outbox->parts.loop, run_errand, on_errand_done, outbox);
}

static void start_listing(struct outbox *outbox)
{
    outbox->may_have_rows = false;
    outbox->list_due_ms =
        clock_steady_ms() +
        (outbox->news != NULL ? beat_ms(outbox) : outbox->settings->poll_interval_ms);
    lanes_plan_listing(outbox->lanes, &outbox->errand.listing);
    start_errand(outbox, ERRAND_LIST);
}

/* False if there is nothing to read. */
static bool start_reading(struct outbox *outbox, uint64_t now_ms)
{
    if (lanes_review(outbox->lanes) || (now_ms >= outbox->list_due_ms && !outbox->is_stopping))
        outbox->may_have_rows = true;
    if (scan_wants_settling(&outbox->scan, lanes_tally(outbox->lanes)->aside > 0,
                            uv_now(outbox->parts.loop))) {
        start_errand(outbox, ERRAND_SETTLE);
        return true;
    }
    lanes_pick(outbox->lanes, &outbox->errand.picked);
    if (outbox->errand.picked.count > 0)
        start_errand(outbox, ERRAND_LOAD);
    else if (outbox->may_have_rows && lanes_tally(outbox->lanes)->waiting == 0)
        start_listing(outbox);
    return outbox->is_on_errand;
}

static void rest(struct outbox *outbox, uint64_t now_ms, uint64_t ping_due_ms)
{
    if (outbox->is_stopping && !lanes_are_moving(outbox->lanes)) {
        yield(outbox);
    } else if (outbox->is_stopping || lanes_tally(outbox->lanes)->waiting > 0) {
        wait_until(outbox, now_ms + REVIEW_MS);
    } else {
        wait_until(outbox, MIN(outbox->list_due_ms, ping_due_ms));
        if (outbox->news != NULL)
            uv_poll_start(outbox->news, UV_READABLE, on_news);
    }
}

static void relay(struct outbox *outbox)
{
    struct errand *errand = &outbox->errand;
    uint64_t now_ms = clock_steady_ms();
    uint64_t ping_due_ms = errand->started_us / 1000 + 2 * beat_ms(outbox);

    /* After a pause, what was loaded goes only once the lock is known to have held. */
    if (errand->picked.count > 0 && now_ms + beat_ms(outbox) >= outbox->lease_end_ms) {
        start_errand(outbox, ERRAND_PING);
        return;
    }
    lanes_launch(outbox->lanes, &errand->picked);
    lanes_take_finished(outbox->lanes, &errand->finished);
    if ((!outbox->is_stopping || now_ms < outbox->last_load_ms) && start_reading(outbox, now_ms))
        return;
    if (now_ms >= ping_due_ms)
        start_errand(outbox, ERRAND_PING);
    else if (errand->finished.count > 0)
        start_errand(outbox, ERRAND_DELETE);
    else
        rest(outbox, now_ms, ping_due_ms);
}

static void finish_stop(void *context)
{
    struct outbox *outbox = context;

    if (outbox->state == OUTBOX_RELAYING)
        yield(outbox);
    timer_stop(outbox->stop_timer);
    outbox->state = OUTBOX_STOPPED;
    outbox->stopped(outbox->stopped_context);
}

/* The lock is not asked for again while a row of the last term may still be on its way. */
static void stay_off_duty(struct outbox *outbox)
{
    struct errand *errand = &outbox->errand;
    bool is_yielding = outbox->state == OUTBOX_YIELDING;

    if (outbox->lanes != NULL) {
        lanes_release(outbox->lanes, &errand->picked);
        lanes_release(outbox->lanes, &errand->finished);
    }
    if ((is_yielding || outbox->is_stopping) && errand->table != NULL) {
        start_errand(outbox, ERRAND_CLOSE);
        return;
    }
    if (outbox->is_stopping) {
        if (outbox->state != OUTBOX_STOPPED)
            finish_stop(outbox);
        return;
    }
    if (outbox->lanes != NULL) {
        if (lanes_tally(outbox->lanes)->sending > 0)
            return;
        lanes_clear(outbox->lanes);
    }
    if (is_yielding)
        outbox->state = OUTBOX_CONNECTING;
    if (clock_steady_ms() >= outbox->lock_due_ms)
        start_errand(outbox, ERRAND_LOCK);
    else
        wait_until(outbox, outbox->lock_due_ms);
}

static void advance(void *context)
{
    struct outbox *outbox = context;

    if (outbox->is_on_errand)
        return;
    if (outbox->state == OUTBOX_RELAYING)
        relay(outbox);
    else
        stay_off_duty(outbox);
}

struct outbox *outbox_new(const struct outbox_settings *settings, const struct outbox_parts *parts)
{
    if (settings->url == NULL)
        return NULL;
    struct outbox *outbox = NEW(struct outbox);

    outbox->settings = outbox->errand.settings = settings;
    outbox->parts = *parts;
    outbox->errand.limits = parts->limits;
    outbox->errand.scan = &outbox->scan;
    outbox->timer = timer_new(parts->loop, advance, outbox);
    outbox->lease_timer = timer_new(parts->loop, on_lease_end, outbox);
    outbox->stop_timer = timer_new(parts->loop, finish_stop, outbox);
    advance_soon(outbox);
    return outbox;
}

void outbox_stop(struct outbox *outbox, uint64_t timeout_ms, done_fn *done, void *context)
{
    outbox->is_stopping = outbox->may_have_rows = true;
    outbox->last_load_ms = clock_steady_ms() + MIN(timeout_ms / 2, STOP_LOADING_MS);
    outbox->stopped = done;
    outbox->stopped_context = context;
    /* Without the lock there is nothing to wait for, least of all a database that is down. */
    timer_start(outbox->stop_timer,
                outbox->state == OUTBOX_RELAYING ? MIN(timeout_ms, STOP_MAX_MS) : 0);
    advance_soon(outbox);
}

int outbox_check(const struct outbox_settings *settings, bool *is_polled, struct error *err)
{
    struct outbox_table *table = outbox_table_open(settings, err);

    if (table == NULL)
        return -1;
    *is_polled = !table->session->announces_rows;
    outbox_table_close(table);
    return 0;
}
