/* Input: a line with a definition, a line of moves (a letter each), then pairs of bytes that say
 * where and how to damage the stored form. After each move the transaction must come back from the
 * journal as it was, and a damaged one must be refused or safe to go on with. */
#include "base/memory.h"
#include "sidecar/transaction/json_definition.h"
#include "sidecar/transaction/record.h"
#include "sidecar/transaction/trouble.h"
#include "tests/fuzz/round_trip.h"

enum {
    MOVES_MAX = 40
};

static void release_transaction(struct transaction **transaction)
{
    transaction_free(*transaction);
}

static void publish(void *context, const struct step_call *call, struct buffer *result)
{
    const bool *is_damaged = context;
    struct bytes rest = call->body;
    uint64_t count = 0;

    for (struct publication_entry entry; call_next_message(&rest, &entry); count++)
        expect_journal_round_trip(&entry.message);
    INVARIANT(*is_damaged || count == call->messages);
    buffer_append(result, BYTES("{}"));
}

static void answer_a_call(struct transaction *transaction, enum verdict verdict, struct instant now)
{
    const struct call_retries retries = {2, {1000, 2, 4000}};
    struct call_report report = {verdict, 200, verdict != VERDICT_DONE ? "no" : NULL, BYTES("1")};

    for (size_t leg = 0; leg < transaction_legs(transaction); leg++) {
        if (transaction_call_due_ms(transaction, leg) <= now.ms) {
            transaction_call_started(transaction, leg, now);
            transaction_call_ended(transaction, leg, &report, &retries, now, 0);
            return;
        }
    }
}

static void make_move(struct transaction *transaction, char move, struct instant now)
{
    struct error err;

    if (move == 'c')
        transaction_commit(transaction, now, &err);
    else if (move == 'r')
        transaction_rollback(transaction, now, &err);
    else if (move == 'a')
        transaction_retry(transaction, now, &err);
    else if (move == 'C' || move == 'R')
        transaction_resolve(transaction, move == 'C' ? DECISION_COMMIT : DECISION_ROLLBACK, "note",
                            now, &err);
    else
        answer_a_call(transaction, (enum verdict)((uint8_t)move % VERDICT_COUNT), now);
}

static struct bytes stored_progress(const struct transaction *transaction)
{
    CLEANUP(buffer_free) struct buffer packed = {0};

    transaction_pack_progress(&packed, transaction);
    return keep(buffer_bytes(&packed));
}

static void expect_round_trip(const struct transaction *transaction)
{
    CLEANUP(buffer_free) struct buffer ended = {0};
    struct bytes progress = stored_progress(transaction);

    if (transaction->ended)
        transaction_pack_ended(&ended, transaction);
    CLEANUP(release_transaction)
    struct transaction *read =
        transaction->ended
            ? transaction_unpack_ended(buffer_bytes(&ended))
            : transaction_unpack(buffer_bytes(&transaction->definition.packed), progress);

    INVARIANT(read != NULL && bytes_equal(stored_progress(read), progress));
    INVARIANT(transaction_state(read) == transaction_state(transaction));
}

static void play(struct transaction *transaction, struct bytes moves, bool is_damaged,
                 struct instant *now)
{
    CLEANUP(buffer_free) struct buffer trouble = {0};

    transaction_advance(transaction, *now, publish, &is_damaged);
    for (size_t i = 0; i < MIN(moves.size, MOVES_MAX); i++) {
        enum decision decision = transaction->decision;

        now->ms += 2000;
        now->wall_ms += 2000;
        make_move(transaction, moves.data[i], *now);
        transaction_advance(transaction, *now, publish, &is_damaged);
        transaction_describe_trouble(transaction, &trouble);
        INVARIANT(decision == UNDECIDED || transaction->decision == decision);
        if (!is_damaged)
            expect_round_trip(transaction);
    }
}

static struct transaction *damaged(const struct transaction *transaction, struct bytes damage)
{
    CLEANUP(buffer_free) struct buffer stored = {0};
    size_t size = transaction->definition.packed.size;

    buffer_append(&stored, buffer_bytes(&transaction->definition.packed));
    transaction_pack_progress(&stored, transaction);
    for (size_t i = 0, at = 0; i + 1 < damage.size; i += 2) {
        at = (at + (uint8_t)damage.data[i]) % stored.size;
        stored.data[at] = damage.data[i + 1];
    }
    return transaction_unpack(keep(bytes_first(buffer_bytes(&stored), size)),
                              keep(bytes_after(buffer_bytes(&stored), size)));
}

static int read_definition(struct bytes body, struct definition *out)
{
    const char *allowed[] = {"loopback", "https://*.shop.test:*/steps"};
    struct allow_list *allow = allow_list_new((struct texts){allowed, COUNT_OF(allowed)});
    struct definition_rules rules = {&TIGHT_LIMITS, allow};
    struct error err;
    int status = definition_read(body, &rules, out, &err);

    if (status < 0) {
        definition_free(out);
        status = definition_read_branch(body, &rules, out, &err);
    }
    if (status < 0 && err.kind != ERROR_REFUSED)
        expect_refusal(&err);
    allow_list_free(allow);
    return status;
}

void fuzz(struct bytes input)
{
    CLEANUP(definition_free) struct definition definition = {0};
    struct instant now = {1800000000000, 1800000000000};

    if (read_definition(keep(bytes_split(&input, '\n')), &definition) < 0)
        return;
    struct bytes moves = bytes_split(&input, '\n');
    CLEANUP(release_transaction) struct transaction *sound = transaction_begin(&definition, now);

    play(sound, moves, false, &now);
    CLEANUP(release_transaction) struct transaction *unsound = damaged(sound, input);

    if (unsound != NULL)
        play(unsound, BYTES("012c0R00"), true, &now);
}
