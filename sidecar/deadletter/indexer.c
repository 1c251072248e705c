#include "sidecar/deadletter/indexer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/deadletter/bookmark.h"

enum {
    ANCHOR_TRUSTED_MS = 60000,
    UPDATES_QUEUED_MAX = 2,
};

/* A round reads to the topic's end, then fetches the anchor to make sure that the topic is still
 * the same one. */
struct letter_indexer {
    struct letter_indexer_parts parts;
    struct kafka_reader *reader;
    struct timer *rebuild_timer;

    bool round_spoiled; /* By a rebuild that began during it. */
    bool must_be_sure;
    result_fn *done;
    void *context;

    bool bookmark_loaded;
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
    struct letter_indexer *indexer;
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
    struct letter_indexer *indexer = update->indexer;

    if (err != NULL)
        text_replace(&indexer->trouble, err->message);
    if (indexer->updates_queued-- == UPDATES_QUEUED_MAX)
        kafka_reader_resume(indexer->reader);
    update_free(update);
}

static void update_catalog(struct letter_indexer *indexer)
{
    if (!indexer->bookmark_moved || indexer->distrust != NULL)
        return;
    struct update *update = NEW(struct update);

    *update = (struct update){{run_update, on_updated}, indexer, indexer->changes};
    letter_bookmark_pack(&update->bookmark, &indexer->bookmark, indexer->parts.topic);
    indexer->changes = (struct buffer){0};
    indexer->bookmark_moved = false;
    letter_tasks_add(indexer->parts.tasks, &update->task);
    if (++indexer->updates_queued == UPDATES_QUEUED_MAX)
        kafka_reader_pause(indexer->reader);
}

/* The reader cannot be rewound from within its handlers, so the rebuild comes a moment later. */
static void distrust(struct letter_indexer *indexer, const char *why)
{
    if (indexer->distrust == NULL)
        indexer->distrust = why;
    timer_soon(indexer->rebuild_timer);
}

static void rebuild_if_distrusted(void *context)
{
    struct letter_indexer *indexer = context;

    if (indexer->distrust == NULL)
        return;
    log_info("indexing the dead letters anew, since %s", indexer->distrust);
    indexer->distrust = NULL;
    indexer->round_spoiled = true;
    indexer->rebuilds++;
    indexer->unreadable = 0;
    indexer->newest = (struct letter_anchor){0};
    indexer->must_find_anchor = indexer->bookmark_moved = false;
    letter_bookmark_free(&indexer->bookmark);
    buffer_free(&indexer->changes);
    letter_tasks_add_clear(indexer->parts.tasks);
    kafka_reader_rewind(indexer->reader);
}

static const char GAP[] = "records were compacted away before they were read";

static int64_t position_of(void *context, int32_t partition)
{
    const struct letter_indexer *indexer = context;

    return letter_bookmark_position(&indexer->bookmark, partition);
}

static void on_bounds(void *context, int32_t partition, int64_t first_offset, int64_t end_offset)
{
    struct letter_indexer *indexer = context;

    if (!letter_bookmark_see_bounds(&indexer->bookmark, partition, first_offset, end_offset))
        distrust(indexer, "records were deleted from their topic");
}

static void on_record(void *context, const struct message *message, int64_t offset)
{
    struct letter_indexer *indexer = context;
    struct letter_place place = {message->partition, offset};
    struct letter_record record = letter_record_read(message);

    if (!letter_bookmark_see_record(&indexer->bookmark, place))
        distrust(indexer, GAP);
    indexer->bookmark_moved = true;
    indexer->newest = letter_anchor_of(message, offset);
    if (!indexer->must_find_anchor)
        indexer->bookmark.anchor = indexer->newest;
    if (record.kind != LETTER_RECORD_UNREADABLE) {
        letter_changes_add(&indexer->changes, &record, place);
        return;
    }
    indexer->unreadable++;
    log_warning("passing over a record that is not a dead letter of format 1: topic %s, partition "
                "%" PRId32 ", offset %" PRId64,
                indexer->parts.topic, place.partition, offset);
}

static void on_advanced(void *context, int32_t partition, int64_t next_offset)
{
    struct letter_indexer *indexer = context;

    if (!letter_bookmark_skip_to(&indexer->bookmark, (struct letter_place){partition, next_offset}))
        distrust(indexer, GAP);
    update_catalog(indexer);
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

static void end_round(struct letter_indexer *indexer, const struct error *err)
{
    text_replace(&indexer->trouble, err != NULL ? err->message : NULL);
    if (err != NULL)
        letter_bookmark_interrupt(&indexer->bookmark);
    else
        indexer->caught_up_at_ms = clock_wall_ms();
    update_catalog(indexer);
    indexer->done(indexer->context, err);
}

static void on_caught_up(void *context, const struct error *err);

static void read_to_end(struct letter_indexer *indexer)
{
    rebuild_if_distrusted(indexer);
    indexer->round_spoiled = false;
    indexer->must_find_anchor = indexer->bookmark.anchor.fingerprint != 0;
    kafka_reader_catch_up(indexer->reader, on_caught_up, indexer);
}

/* A topic that does not exist holds no letters. */
static void on_topic_missing(struct letter_indexer *indexer)
{
    if (indexer->bookmark.anchor.fingerprint != 0) {
        distrust(indexer, "their topic is gone");
        rebuild_if_distrusted(indexer);
    }
    indexer->parts.on_topic_missing(indexer->parts.context);
    end_round(indexer, NULL);
}

/* Returns false if it has started the round over or ended it. */
static bool round_goes_on(struct letter_indexer *indexer, const struct error *err)
{
    if (indexer->distrust != NULL || indexer->round_spoiled) {
        read_to_end(indexer);
    } else if (err != NULL && err->kind == ERROR_NOT_FOUND) {
        on_topic_missing(indexer);
    } else if (err != NULL) {
        struct error why = *err;

        error_wrap(&why, "cannot read the dead letters");
        why.kind = ERROR_UNAVAILABLE;
        end_round(indexer, &why);
    } else {
        return true;
    }
    return false;
}

static void on_anchor_record(void *context, const struct message *message, int64_t offset)
{
    struct letter_indexer *indexer = context;

    if (letter_anchor_of(message, offset).fingerprint == indexer->bookmark.anchor.fingerprint)
        indexer->anchor_found = true;
}

static bool has_read_past_anchor(const struct letter_indexer *indexer)
{
    const struct letter_place *anchor = &indexer->bookmark.anchor.place;
    const struct letter_anchor *newest = &indexer->newest;

    return newest->fingerprint != 0 &&
           (newest->place.offset != anchor->offset || newest->place.partition != anchor->partition);
}

static void on_anchor_fetched(void *context, const struct error *err)
{
    struct letter_indexer *indexer = context;

    if (err == NULL && !indexer->anchor_found && !indexer->round_spoiled)
        distrust(indexer, "their topic was compacted or made anew");
    if (!round_goes_on(indexer, err))
        return;
    if (has_read_past_anchor(indexer)) {
        indexer->bookmark.anchor = indexer->newest;
        indexer->bookmark_moved = true;
    }
    indexer->anchor_trusted_until_ms = clock_steady_ms() + ANCHOR_TRUSTED_MS;
    end_round(indexer, NULL);
}

/* A round that nobody waits for and that read nothing mostly saves itself the fetch. */
static bool is_anchor_due(const struct letter_indexer *indexer)
{
    return indexer->must_find_anchor && (indexer->must_be_sure || has_read_past_anchor(indexer) ||
                                         clock_steady_ms() >= indexer->anchor_trusted_until_ms);
}

static void on_caught_up(void *context, const struct error *err)
{
    struct letter_indexer *indexer = context;
    struct letter_place anchor = indexer->bookmark.anchor.place;

    if (!round_goes_on(indexer, err))
        return;
    if (!is_anchor_due(indexer)) {
        end_round(indexer, NULL);
        return;
    }
    indexer->anchor_found = false;
    kafka_reader_fetch(indexer->reader, anchor.partition, anchor.offset, anchor.offset,
                       on_anchor_record, on_anchor_fetched, indexer);
}

static void begin_round(struct letter_indexer *indexer)
{
    if (letter_tasks_have_failed(indexer->parts.tasks))
        distrust(indexer, "the index failed");
    read_to_end(indexer);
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
    struct letter_indexer *indexer = loaded->indexer;

    (void)err; /* The round sees to a failed catalog. */
    if (loaded->bookmark.size > 0 &&
        !letter_bookmark_unpack(buffer_bytes(&loaded->bookmark), indexer->parts.topic,
                                &indexer->bookmark))
        distrust(indexer, "the index is of another topic");
    update_free(loaded);
    indexer->bookmark_loaded = true;
    begin_round(indexer);
}

void letter_indexer_catch_up(struct letter_indexer *indexer, bool must_be_sure, result_fn *done,
                             void *context)
{
    indexer->must_be_sure = must_be_sure;
    indexer->done = done;
    indexer->context = context;
    if (indexer->bookmark_loaded) {
        begin_round(indexer);
        return;
    }
    struct update *loading = NEW(struct update);

    *loading = (struct update){{load_bookmark, on_bookmark_loaded}, indexer};
    letter_tasks_add(indexer->parts.tasks, &loading->task);
}

void letter_indexer_explain_delay(const struct letter_indexer *indexer, struct error *out)
{
    struct letter_progress progress = letter_bookmark_progress(&indexer->bookmark);

    if (progress.read < progress.total)
        error_set(out, ERROR_UNAVAILABLE,
                  "the dead letters are still being indexed: %" PRIu64 " of %" PRIu64
                  " records are read; try again shortly",
                  progress.read, progress.total);
    else if (indexer->trouble != NULL)
        error_set(out, ERROR_UNAVAILABLE, "%s", indexer->trouble);
    else
        error_set(out, ERROR_UNAVAILABLE,
                  "cannot read the dead letters: Kafka has not answered yet; try again shortly");
}

struct letter_indexer *letter_indexer_new(const struct letter_indexer_parts *parts)
{
    struct letter_indexer *indexer = NEW(struct letter_indexer);

    *indexer = (struct letter_indexer){
        .parts = *parts,
        .reader = kafka_reader_new(parts->loop, parts->kafka, parts->topic, &HANDLERS, indexer),
        .rebuild_timer = timer_new(parts->loop, rebuild_if_distrusted, indexer),
    };
    return indexer;
}

struct kafka_reader *letter_indexer_reader(const struct letter_indexer *indexer)
{
    return indexer->reader;
}

json_t *letter_indexer_status(const struct letter_indexer *indexer)
{
    struct letter_progress progress = letter_bookmark_progress(&indexer->bookmark);
    int64_t at_ms = indexer->caught_up_at_ms;

    return json_pack("{s:I, s:I, s:o?, s:I, s:I, s:o}", "read", (json_int_t)progress.read,
                     "records", (json_int_t)progress.total, "caught_up_at",
                     at_ms != 0 ? json_time(at_ms) : NULL, "unreadable",
                     (json_int_t)indexer->unreadable, "rebuilds", (json_int_t)indexer->rebuilds,
                     "trouble", json_readable(bytes_of(indexer->trouble)));
}
