#include "sidecar/deadletter/follower.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/deadletter/bookmark.h"

enum {
    QUESTION_WAIT_MS = 5000,
    NUDGE_DELAY_MS = 200,
    ANCHOR_TRUSTED_MS = 60000,
    UPDATES_QUEUED_MAX = 2,
};

/* The work goes in rounds: catch up, make sure that the topic is still the same one, then let the
 * questions through that were asked before the round began. */
struct letter_follower {
    struct letter_follower_parts parts;
    struct kafka_reader *reader;
    struct letter_tasks *tasks;
    struct timer *round_timer;
    struct timer *deadline_timer;
    struct timer *rebuild_timer;

    bool in_round;
    bool round_spoiled;    /* By a rebuild that began during it. */
    struct list answering; /* Questions of this round. */
    struct list waiting;   /* Questions of the next. */
    bool nudged;

    struct letter_bookmark bookmark;
    bool bookmark_moved;
    struct buffer changes; /* Not yet handed to the catalog. */
    size_t updates_queued;
    const char *distrust; /* Why the catalog must be built again, or NULL. */

    struct letter_anchor newest; /* The last record that was read. */
    bool must_find_anchor;       /* False in the round that first reads anything. */
    bool anchor_found;
    uint64_t anchor_trusted_until_ms;

    uint64_t rebuilds;
    uint64_t unreadable;
    int64_t caught_up_at_ms;
    char *trouble;
};

struct update {
    struct letter_task task;
    struct letter_follower *follower;
    struct buffer changes;
    struct buffer bookmark;
};

static void update_free(struct update *update)
{
    buffer_free(&update->changes);
    buffer_free(&update->bookmark);
    free(update);
}

static int run_update(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    const struct update *update = CONTAINER_OF(task, struct update, task);

    return letter_catalog_apply(catalog, buffer_bytes(&update->changes),
                                buffer_bytes(&update->bookmark), err);
}

static void on_updated(struct letter_task *task, const struct error *err)
{
    struct update *update = CONTAINER_OF(task, struct update, task);
    struct letter_follower *follower = update->follower;

    if (err != NULL)
        text_replace(&follower->trouble, err->message);
    if (follower->updates_queued-- == UPDATES_QUEUED_MAX)
        kafka_reader_resume(follower->reader);
    update_free(update);
}

static void update_catalog(struct letter_follower *follower)
{
    if (!follower->bookmark_moved || follower->distrust != NULL)
        return;
    struct update *update = NEW(struct update);

    *update = (struct update){{run_update, on_updated}, follower, follower->changes};
    letter_bookmark_pack(&update->bookmark, &follower->bookmark, follower->parts.topic);
    follower->changes = (struct buffer){0};
    follower->bookmark_moved = false;
    letter_tasks_add(follower->tasks, &update->task);
    if (++follower->updates_queued == UPDATES_QUEUED_MAX)
        kafka_reader_pause(follower->reader);
}

/* The reader cannot be rewound from within its handlers, so the rebuild comes a moment later. */
static void distrust(struct letter_follower *follower, const char *why)
{
    if (follower->distrust == NULL)
        follower->distrust = why;
    timer_soon(follower->rebuild_timer);
}

static void rebuild_if_distrusted(void *context)
{
    struct letter_follower *follower = context;

    if (follower->distrust == NULL)
        return;
    log_info("indexing the dead letters anew, since %s", follower->distrust);
    follower->distrust = NULL;
    follower->round_spoiled = true;
    follower->rebuilds++;
    follower->unreadable = 0;
    follower->newest = (struct letter_anchor){0};
    follower->must_find_anchor = follower->bookmark_moved = false;
    letter_bookmark_free(&follower->bookmark);
    buffer_free(&follower->changes);
    letter_tasks_add_clear(follower->tasks);
    kafka_reader_rewind(follower->reader);
}

static const char GAP[] = "records were compacted away before they were read";

static int64_t position_of(void *context, int32_t partition)
{
    const struct letter_follower *follower = context;

    return letter_bookmark_position(&follower->bookmark, partition);
}

static void on_bounds(void *context, int32_t partition, int64_t first_offset, int64_t end_offset)
{
    struct letter_follower *follower = context;

    if (!letter_bookmark_see_bounds(&follower->bookmark, partition, first_offset, end_offset))
        distrust(follower, "records were deleted from their topic");
}

static void on_record(void *context, const struct message *message, int64_t offset)
{
    struct letter_follower *follower = context;
    struct letter_place place = {message->partition, offset};
    struct letter_record record = letter_record_read(message);

    if (!letter_bookmark_see_record(&follower->bookmark, place))
        distrust(follower, GAP);
    follower->bookmark_moved = true;
    follower->newest = letter_anchor_of(message, offset);
    if (!follower->must_find_anchor)
        follower->bookmark.anchor = follower->newest;
    if (record.kind != LETTER_RECORD_UNREADABLE) {
        letter_changes_add(&follower->changes, &record, place);
        return;
    }
    follower->unreadable++;
    log_warning("passing over a record that is not a dead letter of format 1: topic %s, partition "
                "%" PRId32 ", offset %" PRId64,
                follower->parts.topic, place.partition, offset);
}

static void on_advanced(void *context, int32_t partition, int64_t next_offset)
{
    struct letter_follower *follower = context;

    if (!letter_bookmark_skip_to(&follower->bookmark,
                                 (struct letter_place){partition, next_offset}))
        distrust(follower, GAP);
    update_catalog(follower);
}

static void on_restarted(void *context)
{
    distrust(context, "their topic was made anew");
}

static const struct kafka_reader_handlers HANDLERS = {
    .position = position_of,
    .bounds = on_bounds,
    .record = on_record,
    .advanced = on_advanced,
    .restarted = on_restarted,
};

static void end_round(struct letter_follower *follower, const struct error *err)
{
    text_replace(&follower->trouble, err != NULL ? err->message : NULL);
    if (err != NULL)
        letter_bookmark_interrupt(&follower->bookmark);
    else
        follower->caught_up_at_ms = clock_wall_ms();
    update_catalog(follower);
    LIST_EACH (link, &follower->answering) {
        struct letter_task *question = CONTAINER_OF(link, struct letter_task, link);

        list_remove(link);
        if (err != NULL)
            question->done(question, err);
        else
            letter_tasks_add(follower->tasks, question);
    }
    follower->in_round = false;
    timer_start(follower->round_timer,
                follower->nudged ? NUDGE_DELAY_MS : follower->parts.refresh_ms);
    if (!list_is_empty(&follower->waiting))
        timer_soon(follower->round_timer);
    else
        timer_stop(follower->deadline_timer);
}

static void on_caught_up(void *context, const struct error *err);

static void catch_up(struct letter_follower *follower)
{
    rebuild_if_distrusted(follower);
    follower->round_spoiled = false;
    follower->must_find_anchor = follower->bookmark.anchor.fingerprint != 0;
    kafka_reader_catch_up(follower->reader, on_caught_up, follower);
}

/* A topic that does not exist holds no letters. */
static void on_topic_missing(struct letter_follower *follower)
{
    if (follower->bookmark.anchor.fingerprint != 0) {
        distrust(follower, "their topic is gone");
        rebuild_if_distrusted(follower);
    }
    follower->parts.on_topic_missing(follower->parts.context);
    end_round(follower, NULL);
}

/* Returns false if it has started the round over or ended it. */
static bool round_goes_on(struct letter_follower *follower, const struct error *err)
{
    if (follower->distrust != NULL || follower->round_spoiled) {
        catch_up(follower);
    } else if (err != NULL && err->kind == ERROR_NOT_FOUND) {
        on_topic_missing(follower);
    } else if (err != NULL) {
        struct error why = *err;

        error_wrap(&why, "cannot read the dead letters");
        why.kind = ERROR_UNAVAILABLE;
        end_round(follower, &why);
    } else {
        return true;
    }
    return false;
}

static void on_anchor_record(void *context, const struct message *message, int64_t offset)
{
    struct letter_follower *follower = context;

    if (letter_anchor_of(message, offset).fingerprint == follower->bookmark.anchor.fingerprint)
        follower->anchor_found = true;
}

static bool has_read_past_anchor(const struct letter_follower *follower)
{
    const struct letter_place *anchor = &follower->bookmark.anchor.place;
    const struct letter_anchor *newest = &follower->newest;

    return newest->fingerprint != 0 &&
           (newest->place.offset != anchor->offset || newest->place.partition != anchor->partition);
}

static void on_anchor_fetched(void *context, const struct error *err)
{
    struct letter_follower *follower = context;

    if (err == NULL && !follower->anchor_found && !follower->round_spoiled)
        distrust(follower, "their topic was compacted or made anew");
    if (!round_goes_on(follower, err))
        return;
    if (has_read_past_anchor(follower)) {
        follower->bookmark.anchor = follower->newest;
        follower->bookmark_moved = true;
    }
    follower->anchor_trusted_until_ms = clock_steady_ms() + ANCHOR_TRUSTED_MS;
    end_round(follower, NULL);
}

/* A round that nobody waits for and that read nothing mostly saves itself the fetch. */
static bool is_anchor_due(const struct letter_follower *follower)
{
    return follower->must_find_anchor &&
           (!list_is_empty(&follower->answering) || has_read_past_anchor(follower) ||
            clock_steady_ms() >= follower->anchor_trusted_until_ms);
}

static void on_caught_up(void *context, const struct error *err)
{
    struct letter_follower *follower = context;
    struct letter_place anchor = follower->bookmark.anchor.place;

    if (!round_goes_on(follower, err))
        return;
    if (!is_anchor_due(follower)) {
        end_round(follower, NULL);
        return;
    }
    follower->anchor_found = false;
    kafka_reader_fetch(follower->reader, anchor.partition, anchor.offset, anchor.offset,
                       on_anchor_record, on_anchor_fetched, follower);
}

static void begin_round(void *context)
{
    struct letter_follower *follower = context;

    if (follower->in_round)
        return;
    follower->in_round = true;
    follower->nudged = false;
    timer_stop(follower->round_timer);
    list_append_all(&follower->answering, &follower->waiting);
    if (letter_tasks_have_failed(follower->tasks))
        distrust(follower, "the index failed");
    catch_up(follower);
}

static void explain_delay(const struct letter_follower *follower, struct error *out)
{
    struct letter_progress progress = letter_bookmark_progress(&follower->bookmark);

    if (progress.read < progress.total)
        error_set(out, ERROR_UNAVAILABLE,
                  "the dead letters are still being indexed: %" PRIu64 " of %" PRIu64
                  " records are read; try again shortly",
                  progress.read, progress.total);
    else if (follower->trouble != NULL)
        error_set(out, ERROR_UNAVAILABLE, "%s", follower->trouble);
    else
        error_set(out, ERROR_UNAVAILABLE,
                  "cannot read the dead letters: Kafka has not answered yet; try again shortly");
}

static void on_deadline(void *context)
{
    struct letter_follower *follower = context;
    struct list *lists[] = {&follower->answering, &follower->waiting};
    uint64_t now_ms = clock_steady_ms();
    struct error why;

    explain_delay(follower, &why);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        while (!list_is_empty(lists[i])) {
            struct letter_task *question = LIST_FIRST(lists[i], struct letter_task, link);

            if (question->deadline_ms > now_ms) {
                timer_start(follower->deadline_timer, question->deadline_ms - now_ms);
                return;
            }
            list_remove(&question->link);
            question->done(question, &why);
        }
    }
}

void letter_follower_ask(struct letter_follower *follower, struct letter_task *question)
{
    question->deadline_ms = clock_steady_ms() + QUESTION_WAIT_MS;
    list_append(&follower->waiting, &question->link);
    timer_start_by(follower->deadline_timer, QUESTION_WAIT_MS);
    timer_soon(follower->round_timer);
}

void letter_follower_nudge(struct letter_follower *follower)
{
    follower->nudged = true;
    timer_start_by(follower->round_timer, NUDGE_DELAY_MS);
}

static int load_bookmark(struct letter_task *task, struct letter_catalog *catalog,
                         struct error *err)
{
    (void)err;
    buffer_append(&CONTAINER_OF(task, struct update, task)->bookmark,
                  letter_catalog_bookmark(catalog));
    return 0;
}

static void on_bookmark_loaded(struct letter_task *task, const struct error *err)
{
    struct update *loaded = CONTAINER_OF(task, struct update, task);
    struct letter_follower *follower = loaded->follower;

    (void)err; /* The round sees to a failed catalog. */
    if (loaded->bookmark.size > 0 &&
        !letter_bookmark_unpack(buffer_bytes(&loaded->bookmark), follower->parts.topic,
                                &follower->bookmark))
        distrust(follower, "the index is of another topic");
    update_free(loaded);
    follower->in_round = false;
    begin_round(follower);
}

struct letter_follower *letter_follower_new(const struct letter_follower_parts *parts)
{
    struct letter_follower *follower = NEW(struct letter_follower);
    struct update *loading = NEW(struct update);

    *follower = (struct letter_follower){
        .parts = *parts,
        .reader = kafka_reader_new(parts->loop, parts->kafka, parts->topic, &HANDLERS, follower),
        .tasks = letter_tasks_new(parts->loop, parts->catalog_path),
        .round_timer = timer_new(parts->loop, begin_round, follower),
        .deadline_timer = timer_new(parts->loop, on_deadline, follower),
        .rebuild_timer = timer_new(parts->loop, rebuild_if_distrusted, follower),
        .in_round = true, /* Holds the first one back until the bookmark is there. */
    };
    list_init(&follower->answering);
    list_init(&follower->waiting);
    *loading = (struct update){{load_bookmark, on_bookmark_loaded}, follower};
    letter_tasks_add(follower->tasks, &loading->task);
    return follower;
}

struct kafka_reader *letter_follower_reader(const struct letter_follower *follower)
{
    return follower->reader;
}

uint64_t letter_follower_total(const struct letter_follower *follower)
{
    return letter_tasks_total(follower->tasks);
}

uint64_t letter_follower_rebuilds(const struct letter_follower *follower)
{
    return follower->rebuilds;
}

json_t *letter_follower_status(const struct letter_follower *follower)
{
    struct letter_progress progress = letter_bookmark_progress(&follower->bookmark);
    int64_t at_ms = follower->caught_up_at_ms;

    return json_pack("{s:I, s:I, s:o?, s:I, s:I, s:o}", "read", (json_int_t)progress.read,
                     "records", (json_int_t)progress.total, "caught_up_at",
                     at_ms != 0 ? json_time(at_ms) : NULL, "unreadable",
                     (json_int_t)follower->unreadable, "rebuilds", (json_int_t)follower->rebuilds,
                     "trouble", json_readable(bytes_of(follower->trouble)));
}
