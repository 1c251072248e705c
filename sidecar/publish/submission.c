#include "sidecar/publish/submission.h"

#include "base/clock.h"
#include "sidecar/publish/publisher_parts.h"

/* About what the journal adds to a message: its id, topic, time and framing. */
enum {
    RECORD_OVERHEAD = 64
};

struct awaited {
    struct watch watch;
    struct submission *submission;
    struct place place;
};

struct submission {
    struct publisher *publisher;
    struct publication publication;
    struct submission_options options;
    struct claim *claim;
    uint64_t started_us;

    struct awaited *awaited; /* One a message, while Kafka is waited for. */
    size_t unsettled;
    size_t looked_up; /* For a repeat, whose messages may have left long ago. */
    bool looking_up;
    bool ended;

    size_t count;
    struct receipt receipts[];
};

static void free_if_unused(struct submission *submission)
{
    if (submission->looking_up)
        return;
    for (size_t i = 0; submission->awaited != NULL && i < submission->count; i++) {
        free(submission->receipts[i].topic);
        free(submission->receipts[i].error);
    }
    free(submission->awaited);
    free(submission);
}

void submission_leave(struct submission *submission)
{
    for (size_t i = 0; submission->awaited != NULL && i < submission->count; i++)
        watches_remove(&submission->publisher->watches, &submission->awaited[i].watch);
    claim_end(submission->claim);
    publication_free(&submission->publication);
    submission->ended = true;
    free_if_unused(submission);
}

const struct receipt *submission_receipts(const struct submission *submission, size_t *count)
{
    *count = submission->count;
    return submission->receipts;
}

const char *submission_trouble(const struct submission *submission)
{
    const char *trouble = NULL;

    for (size_t i = 0; i < submission->count && trouble == NULL; i++)
        if (submission->receipts[i].state == STATE_JOURNALED)
            trouble = kafka_writer_topic_trouble(submission->publisher->parts.writer,
                                                 bytes_of(submission->receipts[i].topic));
    return trouble;
}

static void finish(struct submission *submission, const struct error *err)
{
    submission->options.done(submission->options.context, submission->receipts, submission->count,
                             err);
    submission_leave(submission);
}

static void on_settled(struct watch *watch, const struct standing *standing,
                       const struct error *journal_error)
{
    struct awaited *awaited = CONTAINER_OF(watch, struct awaited, watch);
    struct submission *submission = awaited->submission;
    struct receipt *receipt = &submission->receipts[awaited - submission->awaited];
    struct error err;

    if (journal_error != NULL) {
        error_set(&err, ERROR_IO, "the outcome is unknown: %s", journal_error->message);
        finish(submission, &err);
        return;
    }
    if (!bytes_is_null(standing->error) && !submission->options.is_batch) {
        error_set(&err, ERROR_REFUSED, "%.*s%s", BYTES_PRINTF(standing->error),
                  standing->state == STATE_DEAD ? "; an earlier request's copy is a dead letter"
                                                : "");
        finish(submission, &err);
        return;
    }
    receipt->state = standing->state;
    receipt->partition = standing->partition;
    receipt->offset = standing->offset;
    receipt->error = bytes_is_null(standing->error) ? NULL : bytes_to_text(standing->error);
    if (--submission->unsettled == 0)
        finish(submission, NULL);
}

static void on_dropping(struct watch *watch, struct store_batch *batch)
{
    const struct submission *submission = CONTAINER_OF(watch, struct awaited, watch)->submission;

    if (submission->claim != NULL)
        claim_erase(submission->claim, batch);
}

static void note_place(struct submission *submission, size_t index, struct place place,
                       bool may_drop)
{
    struct receipt *receipt = &submission->receipts[index];

    receipt->id = id_format(place.id);
    if (!submission->options.confirm)
        return;
    if (submission->awaited == NULL)
        submission->awaited = memory_zeroed(submission->count, sizeof(struct awaited));
    receipt->state = STATE_JOURNALED;
    receipt->topic = bytes_to_text(submission->publication.entries[index].message.topic);
    submission->awaited[index] = (struct awaited){
        {receipt->id, on_settled, may_drop ? on_dropping : NULL}, submission, place};
}

/* False if the submission has ended instead. */
static bool begin_waiting(struct submission *submission)
{
    if (submission->awaited == NULL) {
        finish(submission, NULL);
        return false;
    }
    submission->unsettled = submission->count;
    for (size_t i = 0; i < submission->count; i++)
        watches_add(&submission->publisher->watches, &submission->awaited[i].watch);
    publication_free(&submission->publication);
    if (submission->options.waiting != NULL)
        submission->options.waiting(submission->options.context, submission);
    return true;
}

/* The relay sends in a later turn of the loop, so watches that begin here miss nothing. */
static void on_stored(void *context, const struct error *err)
{
    struct submission *submission = context;
    struct publisher *publisher = submission->publisher;

    if (err != NULL) {
        finish(submission, err);
        return;
    }
    publisher->accepted_total += submission->count;
    histogram_observe(&publisher->storing, clock_steady_us() - submission->started_us);
    begin_waiting(submission);
}

static int64_t due_ms(struct due due, int64_t now_ms)
{
    return due.kind == DUE_AT ? due.ms : now_ms + due.ms;
}

static int admit(const struct submission *submission, struct error *err)
{
    const struct publication_entry *entries = submission->publication.entries;
    const char *outage = kafka_writer_outage(submission->publisher->parts.writer);
    size_t size = 0;

    /* Only now, since the repeat of a stored message must not hear that nothing was stored. */
    if (submission->options.confirm && outage != NULL)
        return error_set(err, ERROR_UNAVAILABLE, "nothing was stored: %s", outage);
    for (size_t i = 0; i < submission->count; i++)
        size += message_copy_size(&entries[i].message) + RECORD_OVERHEAD;
    for (size_t i = 0; i < submission->count; i++)
        if ((i == 0 || !bytes_equal(entries[i].message.topic, entries[i - 1].message.topic)) &&
            relay_admit(submission->publisher->relay, entries[i].message.topic, size, err) < 0)
            return -1;
    return 0;
}

static struct place add_entry(struct publisher *publisher, struct store_batch *batch,
                              struct publication_entry entry, int64_t now_ms)
{
    entry.message.timestamp_ms = now_ms;
    if (due_ms(entry.due, now_ms) <= now_ms)
        return relay_append(publisher->relay, batch, &entry.message);
    return (struct place){
        delays_add(publisher->delays, batch, &entry.message, due_ms(entry.due, now_ms))};
}

struct id publisher_add(struct publisher *publisher, struct store_batch *batch,
                        const struct publication_entry *entry)
{
    publisher->accepted_total++;
    return add_entry(publisher, batch, *entry, clock_wall_ms()).id;
}

int publisher_admit(struct publisher *publisher, struct bytes topic, size_t size, struct error *err)
{
    return relay_admit(publisher->relay, topic, size + RECORD_OVERHEAD, err);
}

static struct place add_message(struct submission *submission, struct store_batch *batch,
                                size_t index, int64_t now_ms)
{
    struct publication_entry entry = submission->publication.entries[index];
    struct id_text id;

    if (submission->claim != NULL) {
        id = id_format(claim_id(submission->claim, index));
        entry.message.id = id_bytes(&id);
    }
    return add_entry(submission->publisher, batch, entry, now_ms);
}

static int store(struct submission *submission, struct error *err)
{
    if (admit(submission, err) < 0)
        return -1;
    CLEANUP(release_memory) uint64_t *serials = memory_zeroed(submission->count, sizeof(*serials));
    struct store_batch *batch = store_begin(submission->publisher->parts.store);
    int64_t now_ms = clock_wall_ms();

    for (size_t i = 0; i < submission->count; i++) {
        struct place place = add_message(submission, batch, i, now_ms);

        serials[i] = place.serial;
        /* A batch is all or nothing, so one refused message of it cannot be dropped. */
        note_place(submission, i, place, !submission->options.is_batch);
    }
    if (submission->claim != NULL)
        claim_write(submission->claim, batch, serials);
    store_commit(batch, on_stored, submission);
    publication_free(&submission->publication);
    if (submission->options.copied != NULL)
        submission->options.copied(submission->options.context);
    return 0;
}

static void look_up_next(struct submission *submission);

static void on_looked_up(void *context, const struct standing *standing, const struct error *err)
{
    struct submission *submission = context;
    struct watch *watch = &submission->awaited[submission->looked_up++].watch;
    bool on_its_way =
        err == NULL && (standing->state == STATE_JOURNALED || standing->state == STATE_SCHEDULED);

    if (watch->active && !on_its_way) {
        watches_remove(&submission->publisher->watches, watch);
        on_settled(watch, standing, err);
    }
    submission->looking_up = false;
    if (submission->ended)
        free_if_unused(submission);
    else
        look_up_next(submission);
}

static void look_up_next(struct submission *submission)
{
    if (submission->looked_up == submission->count)
        return;
    struct place place = submission->awaited[submission->looked_up].place;

    submission->looking_up = true;
    /* A delayed message had no serial yet when its key was stored. */
    if (place.serial == 0)
        publisher_find(submission->publisher, place.id, on_looked_up, submission);
    else
        relay_find(submission->publisher->relay, place, on_looked_up, submission);
}

static void repeat(struct submission *submission, const uint64_t *serials)
{
    submission->publisher->repeats_total++;
    for (size_t i = 0; i < submission->count; i++)
        note_place(submission, i, (struct place){claim_id(submission->claim, i), serials[i], true},
                   false);
    claim_end(submission->claim);
    submission->claim = NULL;
    if (begin_waiting(submission))
        look_up_next(submission);
}

static void on_claimed(void *context, const uint64_t *serials, const struct error *claim_error)
{
    struct submission *submission = context;
    struct error err;

    if (claim_error != NULL)
        finish(submission, claim_error);
    else if (serials != NULL)
        repeat(submission, serials);
    else if (store(submission, &err) < 0)
        finish(submission, &err);
}

static int check_confirmable(const struct submission *submission, struct error *err)
{
    const struct publisher_parts *parts = &submission->publisher->parts;
    int64_t now_ms = clock_wall_ms();

    for (size_t i = 0; i < submission->count; i++) {
        if (due_ms(submission->publication.entries[i].due, now_ms) <= now_ms)
            continue;
        if (parts->ephemeral)
            return error_set(err, ERROR_REFUSED,
                             "a delayed message would be lost with this pod, since "
                             "journal.ephemeral is true: give the journal a lasting volume");
        return error_set(err, ERROR_INVALID,
                         "a delayed message cannot wait for Kafka: leave out the delay or "
                         "confirm=kafka");
    }
    return 0;
}

static int begin(struct submission *submission, struct error *err)
{
    if (submission->options.confirm && check_confirmable(submission, err) < 0)
        return -1;
    if (bytes_is_null(submission->publication.idempotency_key))
        return store(submission, err);
    submission->claim = claim_begin(submission->publisher->keys, &submission->publication,
                                    submission->options.is_batch, on_claimed, submission);
    return 0;
}

int submission_start(struct publisher *publisher, struct publication *publication,
                     const struct submission_options *options, struct error *err)
{
    struct submission *submission =
        memory_zeroed(1, sizeof(*submission) + publication->count * sizeof(struct receipt));

    submission->publisher = publisher;
    submission->publication = *publication;
    submission->options = *options;
    submission->started_us = clock_steady_us();
    submission->count = publication->count;
    *publication = (struct publication){0};
    if (begin(submission, err) == 0)
        return 0;
    submission_leave(submission);
    return -1;
}
