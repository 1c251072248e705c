#include "sidecar/deadletter/desk.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"
#include "sidecar/deadletter/claims.h"

enum {
    REPLAYS_MAX = 4096,
    REPLAYS_SIZE_MAX = 24 * MIB,
};

struct letter_desk {
    struct letter_desk_parts parts;
    struct letter_loader *loader;
    struct letter_claims claims;
    struct letter_desk_counts counts;
    uint64_t replays_size;
    size_t outcomes_unwritten;
    struct timer *stop_timer;
    done_fn *stopped;
    void *stopped_context;
};

/* One read, discard or replay. */
struct errand {
    struct letter_desk *desk;
    struct letter_id id;
    struct letter_task lookup;
    struct letter_entry entry;
    struct letter_turn turn;
    void (*on_lookup)(struct errand *errand, const struct error *err);

    struct letter *letter; /* A replay's. */
    uint64_t size_held;
    char *failure; /* Why it failed again. */

    letter_loaded_fn *loaded;
    result_fn *done; /* Of a discard, or of a replay's start. */
    result_fn *ended;
    void *context;
};

static struct errand *errand_new(struct letter_desk *desk, const struct letter_id *id,
                                 void *context)
{
    struct errand *errand = NEW(struct errand);

    *errand = (struct errand){.desk = desk, .id = *id, .context = context};
    return errand;
}

static void errand_free(struct errand *errand)
{
    letter_entry_free(&errand->entry);
    letter_free(errand->letter);
    free(errand->failure);
    free(errand);
}

static int run_lookup(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, lookup);

    return letter_search_id(catalog, &errand->id, &errand->entry, err);
}

static void on_lookup_done(struct letter_task *task, const struct error *err)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, lookup);

    errand->on_lookup(errand, err);
}

static void look_up(void *context)
{
    struct errand *errand = context;

    letter_entry_free(&errand->entry);
    errand->lookup = (struct letter_task){run_lookup, on_lookup_done};
    letter_follower_ask(errand->desk->parts.follower, &errand->lookup);
}

static void take_turn(struct errand *errand, done_fn *step)
{
    letter_turn_take(&errand->desk->claims, &errand->id, &errand->turn, step, errand);
}

static void end_turn(struct errand *errand)
{
    letter_turn_end(&errand->desk->claims, &errand->turn);
}

static void read_ends(void *context, struct letter *letter, const struct error *err)
{
    struct errand *errand = context;

    errand->loaded(errand->context, letter, err);
    errand_free(errand);
}

static void read_loads(struct errand *errand, const struct error *err)
{
    if (err != NULL)
        read_ends(errand, NULL, err);
    else
        letter_loader_load(errand->desk->loader, &errand->entry, read_ends, errand);
}

void letter_desk_read(struct letter_desk *desk, const struct letter_id *id, letter_loaded_fn *done,
                      void *context)
{
    struct errand *errand = errand_new(desk, id, context);

    errand->loaded = done;
    errand->on_lookup = read_loads;
    look_up(errand);
}

static void discard_ends(void *context, const struct error *err)
{
    struct errand *errand = context;

    if (err == NULL)
        errand->desk->counts.discarded++;
    end_turn(errand);
    errand->done(errand->context, err);
    errand_free(errand);
}

static void discard_erases(struct errand *errand, const struct error *err)
{
    if (err != NULL)
        discard_ends(errand, err);
    else
        letter_writer_erase(errand->desk->parts.writer, &errand->entry, discard_ends, errand);
}

void letter_desk_discard(struct letter_desk *desk, const struct letter_id *id, result_fn *done,
                         void *context)
{
    struct errand *errand = errand_new(desk, id, context);

    errand->done = done;
    errand->on_lookup = discard_erases;
    take_turn(errand, look_up);
}

/* Ends a replay that holds no turn, and tells `handler` how. */
static void replay_ends(struct errand *errand, result_fn *handler, const struct error *err)
{
    errand->desk->counts.replaying--;
    errand->desk->replays_size -= errand->size_held;
    letter_claims_mark_replaying(&errand->desk->claims, &errand->id, false);
    if (handler != NULL)
        handler(errand->context, err);
    errand_free(errand);
}

static void replay_cannot_start(struct errand *errand, const struct error *why)
{
    end_turn(errand);
    replay_ends(errand, errand->done, why);
}

static void outcome_ends(struct errand *errand, const struct error *err)
{
    struct letter_desk *desk = errand->desk;

    if (--desk->outcomes_unwritten == 0 && desk->stopped != NULL)
        timer_soon(desk->stop_timer);
    end_turn(errand);
    replay_ends(errand, errand->ended, err);
}

static void on_resolved(void *context, const struct error *err)
{
    struct errand *errand = context;

    if (err != NULL)
        log_error("dead letter %s was replayed, yet stays: %s", errand->id.text, err->message);
    outcome_ends(errand, err);
}

static void resolve(void *context)
{
    struct errand *errand = context;

    letter_writer_erase(errand->desk->parts.writer, &errand->entry, on_resolved, errand);
}

static void replay_succeeded(struct errand *errand)
{
    errand->desk->counts.replayed++;
    errand->desk->outcomes_unwritten++;
    take_turn(errand, resolve);
}

static void on_failure_recorded(void *context)
{
    struct errand *errand = context;
    struct error why;

    error_set(&why, ERROR_REFUSED, "dead letter %s failed again: %s", errand->id.text,
              errand->failure);
    outcome_ends(errand, &why);
}

/* A letter that was discarded meanwhile, through any pod, must not come back. */
static void record_failure(struct errand *errand, const struct error *err)
{
    if (err == NULL) {
        letter_writer_put(errand->desk->parts.writer, errand->letter, errand->entry.place.partition,
                          on_failure_recorded, errand);
        errand->letter = NULL;
        return;
    }
    if (err->kind != ERROR_NOT_FOUND)
        log_warning("dead letter %s stays without the history of its failed replay: %s",
                    errand->id.text, err->message);
    on_failure_recorded(errand);
}

static void replay_failed(struct errand *errand, const struct failure *failure)
{
    struct letter *updated = letter_after_replay(errand->letter, failure, clock_wall_ms());

    letter_free(errand->letter);
    errand->letter = updated;
    errand->failure = bytes_to_text(updated->summary.error);
    errand->on_lookup = record_failure;
    errand->desk->counts.failed_again++;
    errand->desk->outcomes_unwritten++;
    take_turn(errand, look_up);
}

static void replay_cut_short(struct errand *errand)
{
    struct error why;

    error_set(&why, ERROR_CONFLICT, "the replay of dead letter %s was cut short by a quiesce",
              errand->id.text);
    replay_ends(errand, errand->ended, &why);
}

static void on_delivered(void *context, enum replay_outcome outcome, const struct failure *failure)
{
    switch (outcome) {
    case REPLAY_ACKED:
        replay_succeeded(context);
        return;
    case REPLAY_FAILED:
        replay_failed(context, failure);
        return;
    case REPLAY_CUT_SHORT:
        replay_cut_short(context);
        return;
    }
}

static void on_republished(void *context, const struct error *err)
{
    struct errand *errand = context;

    if (err == NULL) {
        replay_succeeded(errand);
        return;
    }
    /* No fault of the message, so whoever follows the replay may try again. Where nobody does, only
     * the letter's history can tell of it. */
    if (err->kind == ERROR_UNAVAILABLE && errand->ended != NULL) {
        replay_ends(errand, errand->ended, err);
        return;
    }
    struct failed_attempt attempt = {1, .at_ms = clock_wall_ms(), .error = bytes_of(err->message)};

    replay_failed(errand,
                  &(struct failure){.attempts = 1, .history = &attempt, .history_count = 1});
}

static int hand_over(struct errand *errand, struct error *err)
{
    const struct letter_desk_parts *parts = &errand->desk->parts;
    const struct letter *letter = errand->letter;

    if (letter->summary.source == FAILURE_PUBLISH) {
        publisher_republish(parts->publisher, &letter->message, on_republished, errand);
        return 0;
    }
    CLEANUP(release_memory) char *name = bytes_to_text(letter->summary.position.subscription);

    return subscriptions_replay(parts->subscriptions, name, &letter->message,
                                letter->summary.position.offset, on_delivered, errand, err);
}

static void replay_hands_over(void *context, struct letter *letter, const struct error *err)
{
    struct errand *errand = context;
    struct error why;

    errand->letter = letter;
    if (err != NULL || hand_over(errand, &why) < 0) {
        replay_cannot_start(errand, err != NULL ? err : &why);
        return;
    }
    end_turn(errand);
    errand->done(errand->context, NULL);
}

static int admit_replay(const struct letter_desk *desk, const struct letter_summary *summary,
                        struct error *err)
{
    const struct letter_position *position = &summary->position;

    if (!bytes_equal(position->app, bytes_of(desk->parts.app)))
        return error_set(err, ERROR_CONFLICT,
                         "dead letter %s belongs to the application \"%.*s\"; replay it through "
                         "one of its pods",
                         summary->id.text, BYTES_PRINTF(position->app));
    if (summary->source == FAILURE_DELIVER &&
        subscriptions_find(desk->parts.subscriptions, position->subscription, err) == NULL) {
        err->kind = ERROR_CONFLICT;
        return error_wrap(err, "replay dead letter %s through a pod that has its subscription",
                          summary->id.text);
    }
    if (desk->counts.replaying > REPLAYS_MAX ||
        (desk->replays_size > 0 && desk->replays_size + summary->size > REPLAYS_SIZE_MAX))
        return error_set(err, ERROR_UNAVAILABLE,
                         "too many replays are under way; try again once some have ended");
    return 0;
}

static void replay_loads(struct errand *errand, const struct error *err)
{
    struct letter_desk *desk = errand->desk;
    struct error why;

    if (err != NULL || admit_replay(desk, &errand->entry.summary, &why) < 0) {
        replay_cannot_start(errand, err != NULL ? err : &why);
        return;
    }
    errand->size_held = errand->entry.summary.size;
    desk->replays_size += errand->size_held;
    letter_loader_load(desk->loader, &errand->entry, replay_hands_over, errand);
}

int letter_desk_replay(struct letter_desk *desk, const struct letter_id *id,
                       struct letter_replay_handlers handlers, void *context, struct error *err)
{
    if (letter_desk_is_replaying(desk, id))
        return error_set(err, ERROR_CONFLICT, "dead letter %s is being replayed already", id->text);
    struct errand *errand = errand_new(desk, id, context);

    errand->done = handlers.started;
    errand->ended = handlers.ended;
    errand->on_lookup = replay_loads;
    desk->counts.replaying++;
    letter_claims_mark_replaying(&desk->claims, id, true);
    take_turn(errand, look_up);
    return 0;
}

bool letter_desk_is_replaying(const struct letter_desk *desk, const struct letter_id *id)
{
    return letter_claims_is_replaying(&desk->claims, id);
}

static void on_stop_timer(void *context)
{
    struct letter_desk *desk = context;
    done_fn *stopped = desk->stopped;

    if (desk->outcomes_unwritten > 0)
        log_warning("%zu replays ended too late for Kafka to learn of it; their dead letters stay",
                    desk->outcomes_unwritten);
    timer_stop(desk->stop_timer);
    desk->stopped = NULL;
    stopped(desk->stopped_context);
}

void letter_desk_stop(struct letter_desk *desk, uint64_t timeout_ms, done_fn *done, void *context)
{
    desk->stopped = done;
    desk->stopped_context = context;
    timer_start(desk->stop_timer, desk->outcomes_unwritten > 0 ? timeout_ms : 0);
}

struct letter_desk *letter_desk_new(const struct letter_desk_parts *parts)
{
    struct letter_desk *desk = NEW(struct letter_desk);

    desk->parts = *parts;
    desk->loader = letter_loader_new(parts->loop, parts->reader);
    desk->stop_timer = timer_new(parts->loop, on_stop_timer, desk);
    return desk;
}

struct letter_desk_counts letter_desk_counts(const struct letter_desk *desk)
{
    return desk->counts;
}
