/* Drives the state machine through random histories. Each is run without a crash, then with one at
 * each of its writes in turn, and then with one at all of them. A crash comes either just before
 * the write is synced, or just after it and before anybody learns of it. */
#include "tests/unit/unit.h"

#include "base/memory.h"
#include "base/random.h"
#include "sidecar/transaction/record.h"

enum {
    HISTORIES = 3000,
    STEPS_SIMULATED = 4,
    TROUBLED_EVENTS = 40, /* After these, every call gets through. */
    EVENTS_MAX = 2000,
    TIMEOUT_MAX_MS = 2000,
    NO_CRASH = 0,
    CRASH_ALWAYS = -1,
};

static const struct call_retries retries = {3, {100, 2, 1000}};

/* A participant behind a barrier, or for a publish the journal's count. */
struct party {
    bool refuses;
    int effects[ROLE_COUNT];
    bool calls[ROLE_COUNT];
    bool in_transit; /* A first call that timed out, and may yet arrive. */
};

struct world {
    uint64_t random;
    struct instant now;
    int events;
    struct party parties[STEPS_SIMULATED];
    struct transaction *transaction;
    int staged[STEPS_SIMULATED][ROLE_COUNT]; /* Publishes in the next write. */
    struct buffer definition;                /* These two are the disk. */
    struct buffer progress;
    enum decision synced_decision;
    enum decision promised; /* To the application. */
    int writes;
    int crash_at;
    bool loses_write;
};

static bool one_in(struct world *world, uint64_t count)
{
    return random_next(&world->random) % count == 0;
}

static struct step_call some_call(struct world *world, bool may_be_none)
{
    if (may_be_none && one_in(world, 5))
        return (struct step_call){CALL_NONE};
    return (struct step_call){one_in(world, 5) ? CALL_PUBLISH : CALL_HTTP, BYTES("target")};
}

static struct transaction_step some_step(struct world *world, enum transaction_type type,
                                         size_t number)
{
    struct transaction_step step = {bytes_at(&"abcd"[number], 1), {some_call(world, false)}};

    world->parties[number].refuses = one_in(world, 6);
    if (type == TYPE_MESSAGE)
        return (struct transaction_step){
            step.name, {{CALL_HTTP, BYTES("check")}, {CALL_PUBLISH, BYTES("topic")}}};
    if (type == TYPE_TCC)
        step.calls[ROLE_CONFIRM] = some_call(world, false);
    step.calls[ROLE_UNDO] = some_call(world, type == TYPE_SAGA);
    return step;
}

static void stage(void *context, const struct step_call *call, struct buffer *result)
{
    struct world *world = context;
    const struct definition *definition = &world->transaction->definition;

    for (size_t i = 0; i < definition->count * ROLE_COUNT; i++)
        world->staged[i / ROLE_COUNT][i % ROLE_COUNT] +=
            call == &definition->steps[i / ROLE_COUNT].calls[i % ROLE_COUNT];
}

static void write_to_disk(struct world *world)
{
    struct transaction *transaction = world->transaction;

    assert_true(world->synced_decision == UNDECIDED ||
                world->synced_decision == transaction->decision);
    world->synced_decision = transaction->decision;
    world->definition.size = world->progress.size = 0;
    buffer_append(&world->definition, buffer_bytes(&transaction->definition.packed));
    transaction_pack_progress(&world->progress, transaction);
    transaction->changed = false;
    for (size_t i = 0; i < (size_t)STEPS_SIMULATED * ROLE_COUNT; i++)
        world->parties[i / ROLE_COUNT].effects[i % ROLE_COUNT] +=
            world->staged[i / ROLE_COUNT][i % ROLE_COUNT];
}

static void crash(struct world *world)
{
    for (size_t leg = 0; leg < transaction_legs(world->transaction); leg += 2)
        world->parties[leg / 2].in_transit |= world->transaction->legs[leg].calling;
    transaction_free(world->transaction);
    world->transaction =
        transaction_unpack(buffer_bytes(&world->definition), buffer_bytes(&world->progress));
    assert_non_null(world->transaction);
    if (one_in(world, 8)) /* The clock was set back meanwhile. */
        world->now.ms -= 86400000;
}

/* False if it crashed on the way. */
static bool settle(struct world *world)
{
    for (bool survived = true;; survived = false) {
        memset(world->staged, 0, sizeof(world->staged));
        transaction_advance(world->transaction, world->now, stage, world);
        if (!world->transaction->changed)
            return survived;
        bool crashes = ++world->writes == world->crash_at || world->crash_at == CRASH_ALWAYS;

        if (!crashes || !world->loses_write || world->writes == 1)
            write_to_disk(world);
        if (!crashes)
            return survived;
        crash(world);
    }
}

static enum verdict arrive(struct party *party, enum role role)
{
    if (role == ROLE_FIRST && (party->refuses || party->calls[ROLE_UNDO]))
        return VERDICT_FAILED;
    party->calls[role] = true;
    if (role != ROLE_UNDO || party->effects[ROLE_FIRST] > 0)
        party->effects[role] = 1;
    return VERDICT_DONE;
}

static void check_call(const struct world *world, size_t leg)
{
    const struct transaction *transaction = world->transaction;
    enum role role = transaction_role(transaction, leg);
    static const enum decision needed[] = {UNDECIDED, DECISION_COMMIT, DECISION_ROLLBACK};

    assert_int_equal(world->synced_decision, needed[role]);
    assert_int_equal(transaction_call(transaction, leg)->kind, CALL_HTTP);
    for (size_t step = 0; step < transaction->definition.count; step++) {
        const struct leg *undo = &transaction->legs[2 * step + 1];

        if (role == ROLE_FIRST && transaction->definition.type == TYPE_SAGA && step < leg / 2)
            assert_int_equal(world->parties[step].effects[ROLE_FIRST], 1);
        if (role == ROLE_UNDO && step > leg / 2)
            assert_true(undo->state != LEG_PENDING || undo->stuck);
    }
}

static void start_calls(struct world *world)
{
    for (size_t leg = 0; leg < transaction_legs(world->transaction); leg++)
        if (transaction_call_due_ms(world->transaction, leg) <= world->now.ms) {
            check_call(world, leg);
            transaction_call_started(world->transaction, leg, world->now);
        }
}

static void end_a_call(struct world *world, size_t leg)
{
    struct party *party = &world->parties[leg / 2];
    struct call_report report = {VERDICT_RETRY, .error = "timed out"};

    if (world->events > TROUBLED_EVENTS || one_in(world, 2))
        report.verdict = arrive(party, transaction_role(world->transaction, leg));
    else
        party->in_transit |= leg_is_first(leg);
    if (world->events <= TROUBLED_EVENTS && one_in(world, 4))
        report.verdict = VERDICT_RETRY; /* The answer is lost. */
    transaction_call_ended(world->transaction, leg, &report, &retries, world->now, world->random);
    settle(world);
}

/* A message's application commits only if its SQL transaction did, which its check then says. */
static void make_a_move(struct world *world)
{
    struct transaction *transaction = world->transaction;
    size_t count = transaction->definition.count;
    bool is_message = transaction->definition.type == TYPE_MESSAGE;
    bool commits = is_message ? !world->parties[0].refuses : !one_in(world, 3);
    struct error err;

    if (transaction->definition.type == TYPE_TCC && count < STEPS_SIMULATED && one_in(world, 2)) {
        struct transaction_step step = some_step(world, TYPE_TCC, count);

        transaction_add_step(transaction, &step, world->now, &err);
        settle(world);
        return;
    }
    int status = commits ? transaction_commit(transaction, world->now, &err)
                         : transaction_rollback(transaction, world->now, &err);

    assert_true(status == 0 || !transaction->changed);
    if (settle(world) && status == 0 && (is_message || !commits))
        world->promised = commits ? DECISION_COMMIT : DECISION_ROLLBACK;
}

static void let_something_happen(struct world *world)
{
    size_t legs = transaction_legs(world->transaction);
    size_t leg = legs > 0 ? random_next(&world->random) % legs : 0;
    struct party *party = &world->parties[leg / 2];

    if (party->in_transit && one_in(world, 4)) {
        party->in_transit = false;
        arrive(party, ROLE_FIRST);
    } else if (legs > 0 && world->transaction->legs[leg].calling) {
        end_a_call(world, leg);
    } else if (one_in(world, 12)) {
        make_a_move(world);
    } else {
        world->now.ms += (int64_t)(random_next(&world->random) % 200);
        settle(world);
    }
}

static void check_all_or_nothing(struct world *world)
{
    const struct transaction *transaction = world->transaction;
    bool committed = transaction_state(transaction) == TRANSACTION_COMMITTED;

    assert_true(world->promised == UNDECIDED || world->promised == transaction->decision);
    for (size_t step = 0; step < transaction->definition.count; step++) {
        const struct step_call *calls = transaction->definition.steps[step].calls;
        struct party *party = &world->parties[step];

        if (party->in_transit)
            arrive(party, ROLE_FIRST);
        assert_int_equal(party->effects[ROLE_CONFIRM],
                         committed && calls[ROLE_CONFIRM].kind != CALL_NONE);
        assert_in_range(party->effects[ROLE_FIRST], 0, 1);
        assert_in_range(party->effects[ROLE_UNDO], 0, !committed);
        if (transaction->definition.type == TYPE_MESSAGE)
            assert_int_equal(committed, !party->refuses);
        else if (committed)
            assert_int_equal(party->effects[ROLE_FIRST], 1);
        else if (party->effects[ROLE_FIRST] > 0 && calls[ROLE_UNDO].kind != CALL_NONE)
            assert_int_equal(party->effects[ROLE_UNDO], 1);
    }
}

static void begin(struct world *world, enum transaction_type type)
{
    size_t count = type == TYPE_MESSAGE ? 1 : 1 + random_next(&world->random) % STEPS_SIMULATED;
    struct definition definition;
    struct buffer packed = {0};
    uint64_t timeout_ms = 1 + random_next(&world->random) % TIMEOUT_MAX_MS;

    definition_pack_head(&packed, type, type == TYPE_SAGA && one_in(world, 2) ? 0 : timeout_ms);
    if (type == TYPE_TCC && one_in(world, 2))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        struct transaction_step step = some_step(world, type, i);

        step_pack(&packed, &step);
    }
    assert_true(definition_unpack(&packed, &definition));
    world->transaction = transaction_begin(&definition, world->now);
}

/* Returns how many writes it took, and counts what decided it. */
static int simulate(uint64_t seed, int crash_at, bool loses_write, int *deciders)
{
    struct world world = {seed, {1LL << 41, 1}, .crash_at = crash_at, .loses_write = loses_write};

    begin(&world, (enum transaction_type)(seed % TYPE_COUNT));
    for (settle(&world); !world.transaction->ended; world.events++) {
        if (world.events == EVENTS_MAX)
            fail_msg("history %ju with a crash at write %d never ends", (uintmax_t)seed, crash_at);
        start_calls(&world);
        let_something_happen(&world);
    }
    check_all_or_nothing(&world);
    deciders[world.transaction->decider]++;
    transaction_free(world.transaction);
    buffer_free(&world.definition);
    buffer_free(&world.progress);
    return world.writes;
}

static void every_history_ends_all_or_nothing_wherever_it_crashes(void **state)
{
    int deciders[BY_PERSON + 1] = {0};

    for (uint64_t seed = 1; seed <= HISTORIES; seed++) {
        int writes = simulate(seed, NO_CRASH, false, deciders);

        for (int at = 1; at <= writes; at++) {
            simulate(seed, at, false, deciders);
            simulate(seed, at, true, deciders);
        }
        simulate(seed, CRASH_ALWAYS, false, deciders);
    }
    for (enum decider by = BY_APPLICATION; by <= BY_TIMEOUT; by++)
        assert_true(deciders[by] > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_history_ends_all_or_nothing_wherever_it_crashes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
