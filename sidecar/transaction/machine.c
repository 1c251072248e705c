#include "sidecar/transaction/machine.h"

#include <xxhash.h>

#include "base/memory.h"

enum {
    /* A participant that is still at work has not failed, but must not go unnoticed for ever. */
    RUNNING_PATIENCE = 10
};

const char *const transaction_state_names[TRANSACTION_STATES] = {
    "stuck", "undoing", "running", "prepared", "rolled_back", "committed"};

static const struct course *course_of(const struct transaction *transaction)
{
    return &courses[transaction->definition.type];
}

static void note_change(struct transaction *transaction, struct instant now)
{
    transaction->changed = true;
    transaction->changed_ms = now.ms;
    transaction->revision++;
}

static struct fingerprint fingerprint_of(const struct definition *definition)
{
    XXH128_hash_t hash = XXH3_128bits(definition->packed.data, definition->packed.size);

    return (struct fingerprint){hash.high64, hash.low64};
}

struct transaction *transaction_begin(struct definition *definition, struct instant now)
{
    struct transaction *transaction = NEW(struct transaction);
    bool asks = courses[definition->type].asks;

    *transaction = (struct transaction){
        .definition = *definition,
        .fingerprint = fingerprint_of(definition),
        .complete = !asks && definition->count > 0,
        .deadline_ms = definition->timeout_ms > 0 ? now.ms + (int64_t)definition->timeout_ms : 0,
        .created_wall_ms = now.wall_ms,
        .legs = memory_zeroed(2 * definition->count + 1, sizeof(struct leg)),
    };
    *definition = (struct definition){0};
    if (asks)
        transaction->legs[0].due_ms = transaction->deadline_ms;
    note_change(transaction, now);
    return transaction;
}

void transaction_free(struct transaction *transaction)
{
    if (transaction == NULL)
        return;
    for (size_t i = 0; transaction->legs != NULL && i < transaction_legs(transaction); i++) {
        free(transaction->legs[i].error);
        buffer_free(&transaction->legs[i].result);
    }
    definition_free(&transaction->definition);
    free(transaction->legs);
    free(transaction->note);
    free(transaction);
}

enum transaction_state transaction_state(const struct transaction *transaction)
{
    bool undoing = transaction->decision == DECISION_ROLLBACK;

    if (transaction->ended)
        return undoing ? TRANSACTION_ROLLED_BACK : TRANSACTION_COMMITTED;
    if (transaction->damaged)
        return TRANSACTION_STUCK;
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        if (transaction->legs[i].stuck)
            return TRANSACTION_STUCK;
    if (undoing)
        return TRANSACTION_UNDOING;
    return transaction->complete ? TRANSACTION_RUNNING : TRANSACTION_PREPARED;
}

bool transaction_began_with(const struct transaction *transaction,
                            const struct definition *definition)
{
    struct fingerprint other = fingerprint_of(definition);

    return transaction->fingerprint.high == other.high && transaction->fingerprint.low == other.low;
}

enum role transaction_role(const struct transaction *transaction, size_t leg)
{
    if (leg_is_first(leg))
        return ROLE_FIRST;
    return transaction->decision == DECISION_ROLLBACK ? ROLE_UNDO : ROLE_CONFIRM;
}

const struct step_call *transaction_call(const struct transaction *transaction, size_t leg)
{
    return &transaction->definition.steps[leg / 2].calls[transaction_role(transaction, leg)];
}

const char *transaction_op(const struct transaction *transaction, size_t leg)
{
    return course_of(transaction)->ops[transaction_role(transaction, leg)];
}

static void end_leg(struct leg *leg, enum leg_state state, struct instant now)
{
    leg->state = state;
    leg->stuck = leg->calling = leg->has_turn = false;
    leg->ended_wall_ms = now.wall_ms;
}

static bool has_succeeded(const struct leg *leg)
{
    return leg->state == LEG_DONE || leg->state == LEG_RESOLVED;
}

/* A first call that has had its turn may have run, whatever is known of it, so its step is undone.
 * Only a publish is known not to have run. */
static void decide(struct transaction *transaction, enum decision decision, enum decider decider,
                   struct instant now)
{
    bool reached = true;

    INVARIANT(transaction->decision == UNDECIDED);
    transaction->decision = decision;
    transaction->decider = decider;
    transaction->decided_wall_ms = now.wall_ms;
    transaction->complete = true;
    for (size_t i = 0; i < transaction_legs(transaction); i += 2) {
        struct leg *first = &transaction->legs[i];
        bool unpublished =
            first->state == LEG_PENDING && transaction_call(transaction, i)->kind == CALL_PUBLISH;

        first->stuck = false;
        if (!reached || unpublished)
            first[0].state = first[1].state = LEG_SKIPPED;
        if (course_of(transaction)->asks && first->state == LEG_PENDING) {
            first->state = first->started_wall_ms == 0 ? LEG_SKIPPED : LEG_PENDING;
            first->calling = false;
        }
        reached = reached && (has_succeeded(first) || !course_of(transaction)->in_order);
    }
    note_change(transaction, now);
}

static int refuse_as_decided(const struct transaction *transaction, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "the decision to %s has been made, and is final",
                     transaction->decision == DECISION_COMMIT ? "commit" : "roll back");
}

int transaction_commit(struct transaction *transaction, struct instant now, struct error *err)
{
    if (transaction->decision != UNDECIDED)
        return transaction->decision == DECISION_COMMIT ? 0 : refuse_as_decided(transaction, err);
    if (transaction->definition.type == TYPE_SAGA)
        return error_set(err, ERROR_CONFLICT,
                         "a saga commits by itself, once every step has succeeded");
    if (course_of(transaction)->asks) {
        decide(transaction, DECISION_COMMIT, BY_APPLICATION, now);
    } else if (!transaction->commit_asked) {
        transaction->complete = transaction->commit_asked = true;
        note_change(transaction, now);
    }
    return 0;
}

int transaction_rollback(struct transaction *transaction, struct instant now, struct error *err)
{
    if (transaction->decision != UNDECIDED)
        return transaction->decision == DECISION_ROLLBACK ? 0 : refuse_as_decided(transaction, err);
    if (transaction->commit_asked)
        return error_set(err, ERROR_CONFLICT,
                         "a commit came first: it confirms if every try succeeds in time");
    decide(transaction, DECISION_ROLLBACK, BY_APPLICATION, now);
    return 0;
}

int transaction_add_step(struct transaction *transaction, const struct transaction_step *step,
                         struct instant now, struct error *err)
{
    const struct transaction_step *known = definition_find(&transaction->definition, step->name);
    size_t legs = transaction_legs(transaction);

    if (transaction->definition.type != TYPE_TCC)
        return error_set(err, ERROR_CONFLICT, "only a TCC takes branches");
    if (transaction->decision != UNDECIDED)
        return refuse_as_decided(transaction, err);
    if (known != NULL && step_equals(known, step))
        return 0;
    if (known != NULL)
        return error_set(err, ERROR_CONFLICT,
                         "it has another branch named \"%.*s\": give each its own name",
                         BYTES_PRINTF(step->name));
    if (transaction->complete)
        return error_set(err, ERROR_CONFLICT,
                         "it takes no more branches, since it began with some or has had a commit");
    if (transaction->definition.count == STEPS_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a transaction has %d branches at most", STEPS_MAX);
    definition_append(&transaction->definition, step);
    transaction->legs = memory_resize(transaction->legs, legs + 2, sizeof(struct leg));
    transaction->legs[legs] = transaction->legs[legs + 1] = (struct leg){0};
    note_change(transaction, now);
    return 0;
}

int transaction_retry(struct transaction *transaction, struct instant now, struct error *err)
{
    if (transaction->ended)
        return error_set(err, ERROR_CONFLICT, "it has ended, so there is nothing to retry");
    for (size_t i = 0; i < transaction_legs(transaction); i++) {
        struct leg *leg = &transaction->legs[i];

        if (leg->has_turn && leg->attempts > 0 && leg->due_ms > now.ms) {
            leg->due_ms = now.ms;
            note_change(transaction, now);
        }
    }
    return 0;
}

/* What has run is not known, so no call may follow. */
static void end_by_hand(struct transaction *transaction, enum decision outcome, struct instant now)
{
    if (transaction->decision == UNDECIDED)
        decide(transaction, outcome, BY_PERSON, now);
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        end_leg(&transaction->legs[i], LEG_RESOLVED, now);
    transaction->damaged = false;
}

int transaction_resolve(struct transaction *transaction, enum decision outcome, const char *note,
                        struct instant now, struct error *err)
{
    bool undecided = transaction->decision == UNDECIDED;

    if (transaction_state(transaction) != TRANSACTION_STUCK)
        return error_set(err, ERROR_CONFLICT, "only a stuck transaction can be resolved");
    if (undecided && outcome == UNDECIDED)
        return error_set(err, ERROR_CONFLICT,
                         "it is undecided: give the outcome, \"commit\" or \"rollback\"");
    if (!undecided && outcome != UNDECIDED && outcome != transaction->decision)
        return refuse_as_decided(transaction, err);
    if (transaction->damaged)
        end_by_hand(transaction, outcome, now);
    else if (undecided && outcome == DECISION_ROLLBACK)
        decide(transaction, outcome, BY_PERSON, now);
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        if (transaction->legs[i].stuck)
            end_leg(&transaction->legs[i], LEG_RESOLVED, now);
    if (note != NULL)
        text_replace(&transaction->note, note);
    note_change(transaction, now);
    return 0;
}

/* What was stored before a restart can lie in the future, if the clock has been set back since. */
static void follow_clock(struct transaction *transaction, struct instant now)
{
    int64_t shift_ms = transaction->changed_ms - now.ms;

    if (shift_ms <= 0)
        return;
    if (transaction->deadline_ms != 0)
        transaction->deadline_ms = MAX(transaction->deadline_ms - shift_ms, 1);
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        transaction->legs[i].due_ms = MAX(transaction->legs[i].due_ms - shift_ms, 0);
    note_change(transaction, now);
}

static void decide_if_possible(struct transaction *transaction, struct instant now)
{
    bool asks = course_of(transaction)->asks;
    bool succeeded = true;
    bool resolved = false;

    for (size_t i = 0; i < transaction_legs(transaction); i += 2) {
        if (transaction->legs[i].state == LEG_FAILED) {
            decide(transaction, DECISION_ROLLBACK, asks ? BY_CHECK : BY_FAILURE, now);
            return;
        }
        succeeded = succeeded && has_succeeded(&transaction->legs[i]);
        resolved = resolved || transaction->legs[i].state == LEG_RESOLVED;
    }
    if (succeeded && asks)
        decide(transaction, DECISION_COMMIT, resolved ? BY_PERSON : BY_CHECK, now);
    else if (succeeded && transaction->complete)
        decide(transaction, DECISION_COMMIT, resolved ? BY_PERSON : BY_SUCCESS, now);
    else if (transaction_expiry_ms(transaction) <= now.ms)
        decide(transaction, DECISION_ROLLBACK, BY_TIMEOUT, now);
}

static void give_first_turns(struct transaction *transaction)
{
    bool blocked = transaction->decision != UNDECIDED;

    for (size_t i = 0; i < transaction_legs(transaction); i += 2) {
        struct leg *leg = &transaction->legs[i];

        leg->has_turn = !blocked && leg->state == LEG_PENDING;
        blocked = blocked || (leg->has_turn && course_of(transaction)->in_order);
    }
}

/* Undos go in reverse and pass one that is stuck. Each lets its step's first call end, since that
 * answer may be its body. */
static void give_second_turns(struct transaction *transaction)
{
    bool blocked = transaction->decision == UNDECIDED;

    for (size_t i = transaction_legs(transaction); i > 0; i -= 2) {
        struct leg *leg = &transaction->legs[i - 1];
        bool pending = leg->state == LEG_PENDING;

        leg->has_turn = pending && !blocked && !transaction->legs[i - 2].calling;
        blocked = blocked || (pending && !leg->stuck && transaction->decision == DECISION_ROLLBACK);
    }
}

/* False if no call that needs no HTTP has its turn. */
static bool make_local_calls(struct transaction *transaction, struct instant now,
                             publish_fn *publish, void *context)
{
    bool made = false;

    for (size_t i = 0; i < transaction_legs(transaction); i++) {
        struct leg *leg = &transaction->legs[i];
        const struct step_call *call = transaction_call(transaction, i);

        if (!leg->has_turn || call->kind == CALL_HTTP)
            continue;
        if (call->kind == CALL_PUBLISH) {
            publish(context, call, &leg->result);
            leg->attempts = 1;
            leg->started_wall_ms = now.wall_ms;
        }
        end_leg(leg, LEG_DONE, now);
        note_change(transaction, now);
        made = true;
    }
    return made;
}

static bool is_finished(const struct transaction *transaction)
{
    for (size_t i = 1; i < transaction_legs(transaction); i += 2)
        if (transaction->legs[i].state == LEG_PENDING)
            return false;
    return transaction->decision != UNDECIDED;
}

void transaction_advance(struct transaction *transaction, struct instant now, publish_fn *publish,
                         void *context)
{
    if (transaction->ended || transaction->damaged)
        return;
    follow_clock(transaction, now);
    do {
        if (transaction->decision == UNDECIDED)
            decide_if_possible(transaction, now);
        give_first_turns(transaction);
        give_second_turns(transaction);
    } while (make_local_calls(transaction, now, publish, context));
    if (is_finished(transaction)) {
        transaction->ended = true;
        transaction->ended_wall_ms = now.wall_ms;
        note_change(transaction, now);
    }
}

int64_t transaction_call_due_ms(const struct transaction *transaction, size_t leg)
{
    const struct leg *entry = &transaction->legs[leg];

    return entry->has_turn && !entry->calling ? entry->due_ms : NEVER_MS;
}

int64_t transaction_expiry_ms(const struct transaction *transaction)
{
    bool expires = transaction->decision == UNDECIDED && !course_of(transaction)->asks &&
                   transaction->deadline_ms != 0;

    return expires ? transaction->deadline_ms : NEVER_MS;
}

bool transaction_awaits(const struct transaction *transaction, size_t leg)
{
    return transaction->legs[leg].has_turn || transaction->legs[leg].calling;
}

void transaction_call_started(struct transaction *transaction, size_t leg, struct instant now)
{
    struct leg *entry = &transaction->legs[leg];

    INVARIANT(entry->has_turn && !entry->calling);
    entry->calling = true;
    if (entry->started_wall_ms == 0)
        entry->started_wall_ms = now.wall_ms;
}

void transaction_call_ended(struct transaction *transaction, size_t leg,
                            const struct call_report *report, const struct call_retries *retries,
                            struct instant now, uint64_t random)
{
    struct leg *entry = &transaction->legs[leg];
    bool failed = report->verdict == VERDICT_FAILED;

    INVARIANT(entry->calling);
    entry->calling = false;
    entry->attempts++;
    entry->status = report->status;
    free(entry->error);
    entry->error = report->error == NULL
                       ? NULL
                       : bytes_to_text(bytes_first(bytes_of(report->error), CALL_ERROR_SIZE_MAX));
    note_change(transaction, now);
    if (report->verdict == VERDICT_DONE || (failed && leg_is_first(leg))) {
        end_leg(entry, failed ? LEG_FAILED : LEG_DONE, now);
        if (leg_is_first(leg)) {
            buffer_append(&entry->result, bytes_first(report->body, RESULT_SIZE_MAX));
            entry->result_is_cut = report->body_is_cut;
        }
    } else if (entry->has_turn) {
        uint64_t delay_ms = MAX(backoff_delay_ms(&retries->backoff, entry->attempts, random),
                                MIN(report->retry_after_ms, retries->backoff.max_delay_ms));
        uint64_t attempts_max = retries->attempts * (report->is_running ? RUNNING_PATIENCE : 1);

        entry->due_ms = now.ms + (int64_t)delay_ms;
        entry->stuck = entry->stuck || failed || entry->attempts >= attempts_max;
    }
}
