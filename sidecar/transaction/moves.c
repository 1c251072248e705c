/* What each request does to a transaction, and what is checked before it adds to the journal. */
#include "sidecar/transaction/engine.h"

#include "base/log.h"
#include "base/units.h"

#define RESIDENT_SIZE_MAX (48 * MIB)

enum {
    QUOTA_DIVISOR = 16 /* Transactions leave this fraction of the quota to plain publishing. */
};

static int admit_messages(const struct transactions *engine, const struct definition *definition,
                          struct error *err)
{
    struct publication_entry entry;

    for (size_t i = 0; i < definition->count * ROLE_COUNT; i++) {
        const struct step_call *call = &definition->steps[i / ROLE_COUNT].calls[i % ROLE_COUNT];
        struct bytes rest = call->body;

        while (call->kind == CALL_PUBLISH && call_next_message(&rest, &entry))
            if (publisher_admit(engine->parts.publisher, entry.message.topic, call->body.size,
                                err) < 0)
                return -1;
    }
    return 0;
}

static int admit(const struct transactions *engine, const struct definition *definition,
                 struct error *err)
{
    const struct transactions_parts *parts = &engine->parts;
    size_t size = definition->packed.size;

    if (parts->journal->ephemeral)
        return error_set(err, ERROR_REFUSED,
                         "a transaction would be lost with this pod, since journal.ephemeral is "
                         "true: give the journal a lasting volume");
    if (engine->resident_size > RESIDENT_SIZE_MAX)
        return error_set(err, ERROR_UNAVAILABLE,
                         "too many large transactions are being waited for: try again shortly");
    if (store_admit(parts->store, size + parts->journal->max_size / QUOTA_DIVISOR, err) < 0)
        return error_wrap(err, "open transactions, and ended ones for transactions.keep, need room "
                               "in the journal, and leave a sixteenth of it to publishing");
    return admit_messages(engine, definition, err);
}

static int begin(struct resident *resident, struct definition *definition, struct instant now,
                 struct error *err)
{
    if (resident->transaction != NULL) {
        if (transaction_began_with(resident->transaction, definition))
            return 0;
        return error_set(err, ERROR_CONFLICT,
                         "a transaction with other content has this id: choose another id");
    }
    if (admit(resident->engine, definition, err) < 0)
        return -1;
    resident->transaction = transaction_begin(definition, now);
    return 0;
}

static int add_branch(struct resident *resident, const struct definition *branch,
                      struct instant now, struct error *err)
{
    struct transaction *transaction = resident->transaction;
    uint64_t max_size = resident->engine->settings->max_size;

    if (definition_find(&transaction->definition, branch->steps[0].name) == NULL) {
        if (transaction->definition.packed.size + branch->packed.size > max_size)
            return error_set(err, ERROR_TOO_LARGE,
                             "with this branch it would pass transactions.max_size, %s",
                             size_format(max_size).text);
        if (admit(resident->engine, branch, err) < 0)
            return -1;
    }
    return transaction_add_step(transaction, &branch->steps[0], now, err);
}

static bool is_among(const char *name, const char *names)
{
    for (struct bytes rest = bytes_of(names); !bytes_is_null(rest);)
        if (bytes_equal_any_case(bytes_trim(bytes_split(&rest, ',')), bytes_of(name)))
            return true;
    return false;
}

/* A call that got stuck after the person looked must not count as done by them. */
static int check_stuck_calls(const struct transaction *transaction, const char *calls,
                             struct error *err)
{
    const struct definition *definition = &transaction->definition;

    for (size_t leg = 0; calls != NULL && leg < transaction_legs(transaction); leg++) {
        if (!transaction->legs[leg].stuck || transaction->damaged)
            continue;
        CLEANUP(release_memory)
        char *name = text_format("%s %s", transaction_op(transaction, leg),
                                 branch_id_shown(definition, leg / 2).text);

        if (!is_among(name, calls))
            return error_set(err, ERROR_CONFLICT,
                             "\"%s\" is stuck and not among the calls named: look again", name);
    }
    return 0;
}

int move_make(struct resident *resident, struct transaction_request *request, struct instant now,
              struct error *err)
{
    struct transaction *transaction = resident->transaction;

    if (transaction == NULL && request->move != MOVE_BEGIN)
        return error_set(err, ERROR_NOT_FOUND,
                         "this pod has no such transaction: it was begun on another, or it ended "
                         "more than %s ago",
                         duration_format(resident->engine->settings->keep_ms).text);
    if (transaction != NULL && transaction->damaged && request->move != MOVE_LOOK &&
        request->move != MOVE_RESOLVE)
        return error_set(err, ERROR_CONFLICT,
                         "its record in the journal is damaged, so it can only be resolved");
    switch (request->move) {
    case MOVE_LOOK:
        break;
    case MOVE_BEGIN:
        return begin(resident, &request->definition, now, err);
    case MOVE_ADD_BRANCH:
        return add_branch(resident, &request->definition, now, err);
    case MOVE_COMMIT:
        return transaction_commit(transaction, now, err);
    case MOVE_ROLLBACK:
        return transaction_rollback(transaction, now, err);
    case MOVE_RETRY:
        return transaction_retry(transaction, now, err);
    case MOVE_RESOLVE:
        if (check_stuck_calls(transaction, request->calls, err) < 0 ||
            transaction_resolve(transaction, request->outcome, request->note, now, err) < 0)
            return -1;
        log_info("transaction %s is resolved by hand", resident->id_text);
        break;
    }
    return 0;
}

bool move_has_its_answer(const struct transaction *transaction,
                         const struct transaction_request *request)
{
    const struct definition *definition = &transaction->definition;

    if (!request->waits || transaction->ended)
        return true;
    if (request->move != MOVE_ADD_BRANCH)
        return false;
    const struct transaction_step *step =
        definition_find(definition, request->definition.steps[0].name);

    return !transaction_awaits(transaction, 2 * (size_t)(step - definition->steps));
}
