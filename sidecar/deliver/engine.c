#include "sidecar/deliver/engine.h"

#include "base/random.h"
#include "sidecar/deliver/retry.h"

enum {
    /* Fetching further ahead of an application that works would only cost memory and caches. */
    UNTRIED_ENOUGH_MIN = 1500,
    UNTRIED_ENOUGH_MAX = 10000,
    CALM_AFTER_RESET_MS = 250,
    HISTORIES_SIZE_MIN = 64 * KIB,
};

void engine_init(struct engine *engine, const struct subscription_settings *settings, uint64_t seed)
{
    *engine = (struct engine){
        .settings = settings,
        .intake = {.size_max = settings->window_size},
        .histories = {.size_max = MAX(settings->window_size / 8, HISTORIES_SIZE_MIN)},
        .repeats = repeats_new(),
        .replays = {.lanes = {.order = ORDER_NONE}},
        .random = seed,
    };
    agenda_init(&engine->agenda);
    /* Probes go out of order, and a mirror's only failures are each message's own. */
    breaker_init(&engine->breaker, settings->breaker && !subscription_is_mirror(settings));
    list_init(&engine->given_up);
    list_init(&engine->replays.window.unfinished);
}

void engine_free(struct engine *engine)
{
    engine_drop(engine, &engine->replays);
    INVARIANT(engine->assignment_count == 0 && engine_size(engine) == 0);
    agenda_free(&engine->agenda);
    repeats_free(engine->repeats);
}

size_t engine_size(const struct engine *engine)
{
    return engine->size + engine->histories.size;
}

static bool is_on_agenda(enum delivery_state state)
{
    return state == DELIVERY_UNTRIED || state == DELIVERY_WAITING || state == DELIVERY_DUE;
}

static bool is_busy(enum delivery_state state)
{
    return state == DELIVERY_IN_FLIGHT || state == DELIVERY_GIVEN_UP || state == DELIVERY_PARKING;
}

/* Every change of state goes through here, so that queues and counts always agree with it. */
static void move(struct engine *engine, struct delivery *delivery, enum delivery_state state)
{
    if (is_on_agenda(delivery->state))
        agenda_remove(&engine->agenda, delivery);
    else if (delivery->state == DELIVERY_GIVEN_UP)
        list_remove(&delivery->queue_link);
    else if (delivery->state == DELIVERY_IN_FLIGHT)
        engine->running_alone = false;
    engine->counts[delivery->state]--;
    delivery->assignment->busy_count -= is_busy(delivery->state);

    delivery->state = state;

    engine->counts[state]++;
    delivery->assignment->busy_count += is_busy(state);
    if (is_on_agenda(state))
        agenda_add(&engine->agenda, delivery);
    else if (state == DELIVERY_GIVEN_UP)
        list_append(&engine->given_up, &delivery->queue_link);
}

/* For the first of a lane. */
static void schedule(struct engine *engine, struct delivery *delivery, uint64_t now_ms)
{
    if (delivery->retry.given_up)
        move(engine, delivery, delivery->replay != NULL ? DELIVERY_PARKING : DELIVERY_GIVEN_UP);
    else if (delivery->assignment->leaving)
        move(engine, delivery, DELIVERY_HELD);
    else if (!delivery->has_failed)
        move(engine, delivery, DELIVERY_UNTRIED);
    else
        move(engine, delivery, delivery->retry.due_ms > now_ms ? DELIVERY_WAITING : DELIVERY_DUE);
}

static void set_changed(struct engine *engine, struct assignment *assignment, bool changed)
{
    if (assignment == &engine->replays)
        return;
    engine->changed_count = engine->changed_count - assignment->changed + changed;
    assignment->changed = changed;
}

static void set_failed(struct engine *engine, struct delivery *delivery, struct retry_state retry)
{
    engine->failed_count += !delivery->has_failed;
    delivery->has_failed = true;
    delivery->retry = retry;
    ack_window_touch(&delivery->assignment->window, delivery->offset);
}

static struct delivery *admit(struct engine *engine, struct assignment *assignment,
                              const struct message *message, int64_t offset)
{
    struct delivery *delivery = delivery_new(message, offset);

    delivery->assignment = assignment;
    delivery->arrival = ++engine->arrivals;
    ack_window_add(&assignment->window, delivery);
    assignment->count++;
    assignment->size += delivery->size;
    engine->size += assignment != &engine->replays ? delivery->size : 0;
    engine->counts[DELIVERY_HELD]++;
    return delivery;
}

/* Frees the first of a lane, and returns the next. */
static struct delivery *release(struct engine *engine, struct delivery *delivery)
{
    struct assignment *assignment = delivery->assignment;
    struct delivery *next = lanes_leave(&assignment->lanes, delivery);

    move(engine, delivery, DELIVERY_HELD);
    engine->counts[DELIVERY_HELD]--;
    engine->failed_count -= delivery->has_failed;
    engine->size -= assignment != &engine->replays ? delivery->size : 0;
    assignment->size -= delivery->size;
    assignment->count--;
    ack_window_finish(&assignment->window, delivery);
    breaker_forget(delivery);
    history_clear(&engine->histories, delivery);
    delivery_release(delivery);
    return next;
}

static void finish(struct engine *engine, struct delivery *delivery, uint64_t now_ms)
{
    set_changed(engine, delivery->assignment, true);
    delivery->assignment->finished_ms = now_ms;
    struct delivery *next = release(engine, delivery);

    if (next != NULL)
        schedule(engine, next, now_ms);
}

void engine_assign(struct engine *engine, struct assignment *assignment, int64_t committed,
                   struct bytes metadata, struct moment now)
{
    *assignment = (struct assignment){
        /* A mirror's writer keeps the order, without waiting for each answer. */
        .lanes = {.order = subscription_is_mirror(engine->settings) ? ORDER_NONE
                                                                    : engine->settings->order},
        .scope = {.salt = random_next(&engine->random)},
    };
    ack_window_open(&assignment->window, committed, metadata, now);
    engine->assignment_count++;
}

void engine_hold(struct engine *engine, struct assignment *assignment)
{
    assignment->leaving = true;
    LIST_EACH (link, &assignment->window.unfinished) {
        struct delivery *delivery = CONTAINER_OF(link, struct delivery, window_link);

        if (is_on_agenda(delivery->state))
            move(engine, delivery, DELIVERY_HELD);
    }
}

void engine_drop(struct engine *engine, struct assignment *assignment)
{
    LIST_EACH (link, &assignment->window.unfinished)
        release(engine, CONTAINER_OF(link, struct delivery, window_link));
    ack_window_close(&assignment->window);
    set_changed(engine, assignment, false);
    engine->assignment_count -= assignment != &engine->replays;
}

void engine_receive(struct engine *engine, struct assignment *assignment,
                    const struct message *message, int64_t offset, bool has_own_id, uint64_t now_ms)
{
    struct mark inherited = ack_window_reach(&assignment->window, offset);
    bool repeat = has_own_id && repeats_check(engine->repeats, &assignment->scope, message);

    if (inherited.kind == MARK_DONE || repeat) {
        engine->repeats_dropped += inherited.kind != MARK_DONE;
        ack_window_touch(&assignment->window, offset);
        set_changed(engine, assignment, true);
        return;
    }
    struct delivery *delivery = admit(engine, assignment, message, offset);
    if (inherited.kind == MARK_RETRYING) {
        /* The previous owner's clock may have been far off. */
        uint64_t latest_ms = now_ms + engine->settings->retry.backoff.max_delay_ms;

        inherited.retry.due_ms = MIN(inherited.retry.due_ms, latest_ms);
        set_failed(engine, delivery, inherited.retry);
    }
    if (lanes_join(&assignment->lanes, delivery))
        schedule(engine, delivery, now_ms);
}

void engine_advance(struct engine *engine, struct assignment *assignment, int64_t next_offset)
{
    if (next_offset <= assignment->window.next_offset)
        return;
    ack_window_advance(&assignment->window, next_offset);
    set_changed(engine, assignment, true);
}

void engine_inject(struct engine *engine, const struct message *message, int64_t offset,
                   struct replay *replay)
{
    struct delivery *delivery = admit(engine, &engine->replays, message, offset);

    delivery->replay = replay;
    delivery->retry.singled_out = true;
    /* Among the retries it takes turns with the backlog instead of waiting behind it. */
    move(engine, delivery, DELIVERY_DUE);
}

static void wake_due(struct engine *engine, uint64_t now_ms)
{
    struct delivery *first;

    while ((first = agenda_first_waiting(&engine->agenda)) != NULL && first->retry.due_ms <= now_ms)
        move(engine, first, DELIVERY_DUE);
}

static bool has_room(const struct engine *engine)
{
    return intake_has_room(&engine->intake, engine_size(engine), engine->assignment_count);
}

static bool blocks_untried(const struct engine *engine, const struct delivery *delivery)
{
    return engine->counts[DELIVERY_UNTRIED] == 0 &&
           (delivery->next_in_lane != NULL || engine->intake.crowded || !has_room(engine));
}

struct delivery *engine_take(struct engine *engine, size_t size_max, uint64_t now_ms)
{
    struct breaker *breaker = &engine->breaker;

    if (engine->running_alone || !breaker_allows_call(breaker, now_ms))
        return NULL;
    wake_due(engine, now_ms);
    struct delivery *delivery = breaker->open ? agenda_next_probe(&engine->agenda, breaker->probes,
                                                                  random_next(&engine->random))
                                              : agenda_next(&engine->agenda);
    if (delivery == NULL || message_size(&delivery->message) > size_max)
        return NULL;

    bool idle = engine->counts[DELIVERY_IN_FLIGHT] == 0;
    bool alone = !breaker->open && retry_must_run_alone(&engine->settings->retry, delivery);
    if (alone && (!idle || now_ms < engine->calm_from_ms))
        return NULL;

    engine->agenda.retry_has_turn = delivery->state == DELIVERY_UNTRIED;
    breaker_start_call(breaker, delivery, blocks_untried(engine, delivery), now_ms);
    delivery->started_alone = idle;
    move(engine, delivery, DELIVERY_IN_FLIGHT);
    engine->running_alone = alone;
    engine->most_in_flight = MAX(engine->most_in_flight, engine->counts[DELIVERY_IN_FLIGHT]);
    return delivery;
}

void engine_settle(struct engine *engine, struct delivery *delivery, const struct outcome *outcome,
                   struct moment now)
{
    struct breaker *breaker = &engine->breaker;
    bool others_succeeded = breaker->successes > delivery->successes_seen;

    INVARIANT(delivery->state == DELIVERY_IN_FLIGHT);
    breaker_end_call(breaker, delivery, outcome->kind, now.steady_ms);
    if (outcome->kind == OUTCOME_ACKED) {
        if (delivery->role == CALL_PROBE)
            engine->agenda.good_arrival = delivery->arrival;
        finish(engine, delivery, now.steady_ms);
        return;
    }
    struct circumstances around = {
        .now_ms = now.steady_ms,
        .random = random_next(&engine->random),
        .ran_alone = delivery->started_alone && delivery->call_number == breaker->calls,
        .others_succeeded = others_succeeded,
        .breaker_shields = breaker_shields(breaker),
    };
    struct retry_state retry =
        retry_after_failure(&engine->settings->retry, delivery, outcome, &around);

    history_add(&engine->histories, delivery, outcome, retry.given_up, now.wall_ms);
    set_failed(engine, delivery, retry);
    set_changed(engine, delivery->assignment, true);
    delivery->deferrals = outcome->kind == OUTCOME_DEFERRED ? delivery->deferrals + 1 : 0;
    if (outcome->kind == OUTCOME_RESET)
        engine->calm_from_ms = now.steady_ms + CALM_AFTER_RESET_MS;
    schedule(engine, delivery, now.steady_ms);
}

struct delivery *engine_take_given_up(struct engine *engine)
{
    if (list_is_empty(&engine->given_up))
        return NULL;
    struct delivery *delivery = LIST_FIRST(&engine->given_up, struct delivery, queue_link);

    move(engine, delivery, DELIVERY_PARKING);
    return delivery;
}

void engine_parked(struct engine *engine, struct delivery *delivery, uint64_t now_ms)
{
    INVARIANT(delivery->state == DELIVERY_PARKING);
    if (delivery->next_in_lane != NULL)
        breaker_pass_on(&engine->breaker, delivery, delivery->next_in_lane);
    finish(engine, delivery, now_ms);
}

int64_t engine_commit(struct engine *engine, struct assignment *assignment, struct moment now,
                      struct buffer *metadata)
{
    set_changed(engine, assignment, false);
    return ack_window_commit(&assignment->window, now, metadata);
}

bool engine_wants_records(const struct engine *engine)
{
    size_t untried_enough =
        MIN(MAX(2 * engine->most_in_flight, UNTRIED_ENOUGH_MIN), UNTRIED_ENOUGH_MAX);
    /* Probes look as far ahead as they can for a good message. */
    bool enough = engine->counts[DELIVERY_UNTRIED] >= untried_enough && !engine->breaker.open;

    /* Histories alone, such as those of replays, must not stop it. */
    return engine->size == 0 || (!enough && has_room(engine));
}

bool engine_holds_back(const struct engine *engine, const struct assignment *assignment,
                       bool waiting)
{
    return intake_holds_back(&engine->intake, engine_size(engine), engine->assignment_count,
                             (struct intake_claim){assignment->size, assignment->finished_ms},
                             waiting);
}

static uint64_t sooner(uint64_t next_ms, uint64_t candidate_ms, uint64_t now_ms)
{
    return candidate_ms > now_ms ? MIN(next_ms, candidate_ms) : next_ms;
}

uint64_t engine_tick(struct engine *engine, uint64_t now_ms)
{
    wake_due(engine, now_ms);
    intake_update(&engine->intake, engine_size(engine), engine->assignment_count, now_ms);

    const struct delivery *waiting = agenda_first_waiting(&engine->agenda);
    uint64_t next_ms = waiting != NULL ? waiting->retry.due_ms : NEVER_MS;

    if (engine->breaker.open)
        next_ms = sooner(next_ms, engine->breaker.next_probe_ms, now_ms);
    if (engine->intake.crowded)
        next_ms = sooner(next_ms, engine->intake.rationing_from_ms, now_ms);
    return sooner(next_ms, engine->calm_from_ms, now_ms);
}
