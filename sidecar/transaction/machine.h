/* The state machine of one transaction. It does no I/O, and takes the time as an argument.
 *
 * After any event, its driver calls transaction_advance, syncs the transaction if it has `changed`,
 * and only then makes the calls that are due or shows it to anyone. Any one thread. */
#pragma once

#include "base/backoff.h"
#include "sidecar/transaction/definition.h"

#define NEVER_MS INT64_MAX

enum {
    RESULT_SIZE_MAX = 16 * 1024,
    CALL_ERROR_SIZE_MAX = 256
};

/* The numbers of the next four enums are stored. This one is also the order of a list. */
enum transaction_state {
    TRANSACTION_STUCK,
    TRANSACTION_UNDOING,
    TRANSACTION_RUNNING,
    TRANSACTION_PREPARED,
    TRANSACTION_ROLLED_BACK,
    TRANSACTION_COMMITTED,
    TRANSACTION_STATES,
    TRANSACTION_OPEN_STATES = TRANSACTION_ROLLED_BACK,
};

extern const char *const transaction_state_names[TRANSACTION_STATES];

enum decision {
    UNDECIDED,
    DECISION_COMMIT,
    DECISION_ROLLBACK,
};

enum decider {
    BY_NOBODY,
    BY_APPLICATION,
    BY_CHECK,
    BY_SUCCESS,
    BY_FAILURE,
    BY_TIMEOUT,
    BY_PERSON,
};

enum leg_state {
    LEG_PENDING,
    LEG_DONE,
    LEG_FAILED,
    LEG_RESOLVED,
    LEG_SKIPPED,
};

/* Waits run on a clock that never jumps while the process lasts. People are shown the other. */
struct instant {
    int64_t ms;
    int64_t wall_ms;
};

/* The course of one call, over all its attempts. Leg 2n is step n's first call, and leg 2n + 1 the
 * one that follows the decision. */
struct leg {
    enum leg_state state;
    bool stuck;
    uint64_t attempts; /* That have ended. */
    int status;
    char *error;
    struct buffer result;
    bool result_is_cut;
    int64_t due_ms;
    int64_t started_wall_ms;
    int64_t ended_wall_ms;

    /* Not stored. */
    bool has_turn; /* Nothing but its due time holds it back. */
    bool calling;
};

struct fingerprint {
    uint64_t high;
    uint64_t low;
};

struct transaction {
    struct definition definition;
    struct fingerprint fingerprint; /* Of the definition that it began with. */
    uint64_t revision;              /* Rises with every change. */
    enum decision decision;
    enum decider decider;
    bool complete;     /* It commits once every first call has succeeded. */
    bool commit_asked; /* So the application can no longer roll back. */
    bool ended;
    int64_t changed_ms;
    int64_t deadline_ms; /* 0 for none. */
    int64_t created_wall_ms;
    int64_t decided_wall_ms;
    int64_t ended_wall_ms;
    char *note;
    struct leg *legs;

    /* Not stored. */
    bool changed; /* The driver clears it. */
    bool damaged; /* It stands in for an unreadable record, and can only be resolved. */
};

/* Takes `*definition`. */
struct transaction *transaction_begin(struct definition *definition, struct instant now);
void transaction_free(struct transaction *transaction); /* Takes NULL too. */

enum transaction_state transaction_state(const struct transaction *transaction);
bool transaction_began_with(const struct transaction *transaction,
                            const struct definition *definition);

static inline size_t transaction_legs(const struct transaction *transaction)
{
    return 2 * transaction->definition.count;
}

static inline bool leg_is_first(size_t leg)
{
    return leg % 2 == 0;
}

/* A second leg is taken for the confirm until there is a decision. */
enum role transaction_role(const struct transaction *transaction, size_t leg);
const struct step_call *transaction_call(const struct transaction *transaction, size_t leg);
const char *transaction_op(const struct transaction *transaction, size_t leg);

/* The moves of the application and of people. An illegal one is ERROR_CONFLICT and changes nothing;
 * a repeated one succeeds and changes nothing. */
int transaction_commit(struct transaction *transaction, struct instant now, struct error *err);
int transaction_rollback(struct transaction *transaction, struct instant now, struct error *err);
int transaction_add_step(struct transaction *transaction, const struct transaction_step *step,
                         struct instant now, struct error *err);
int transaction_retry(struct transaction *transaction, struct instant now, struct error *err);
/* `outcome` may be UNDECIDED if there is a decision, and `note` NULL. */
int transaction_resolve(struct transaction *transaction, enum decision outcome, const char *note,
                        struct instant now, struct error *err);

/* Adds the call's messages to the write that will store this change, and describes them in
 * `result`. */
typedef void publish_fn(void *context, const struct step_call *call, struct buffer *result);

/* Draws all conclusions that need no HTTP call. */
void transaction_advance(struct transaction *transaction, struct instant now, publish_fn *publish,
                         void *context);

/* When the leg's HTTP call is to be made: NEVER_MS unless it has its turn and is not being made. */
int64_t transaction_call_due_ms(const struct transaction *transaction, size_t leg);
/* When the transaction rolls back by itself, or NEVER_MS. */
int64_t transaction_expiry_ms(const struct transaction *transaction);
/* If not, a call under way is to be cancelled, and gets no report. */
bool transaction_awaits(const struct transaction *transaction, size_t leg);

void transaction_call_started(struct transaction *transaction, size_t leg, struct instant now);

enum verdict {
    VERDICT_DONE,
    VERDICT_FAILED, /* For certain, and for good. */
    VERDICT_RETRY,
    VERDICT_COUNT,
};

struct call_report {
    enum verdict verdict;
    int status;
    const char *error; /* NULL if done. */
    struct bytes body;
    bool body_is_cut;
    uint64_t retry_after_ms;
    bool is_running; /* The participant says so. */
};

struct call_retries {
    uint64_t attempts; /* Before it is stuck. */
    struct backoff backoff;
};

void transaction_call_ended(struct transaction *transaction, size_t leg,
                            const struct call_report *report, const struct call_retries *retries,
                            struct instant now, uint64_t random);
