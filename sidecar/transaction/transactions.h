/* Runs transactional messages, sagas and TCC from the journal. Loop thread only. */
#pragma once

#include "sidecar/publish/publisher.h"
#include "sidecar/transaction/json_definition.h"
#include "sidecar/transaction/shelf.h"

struct transaction_settings {
    struct texts allow;
    uint64_t concurrency;
    uint64_t call_timeout_ms;
    struct call_retries retry;
    uint64_t keep_ms;
    uint64_t max_size;
};

extern const struct setting_table transaction_setting_table;

struct transactions_parts {
    uv_loop_t *loop;
    const struct store_settings *journal;
    struct store *store;
    struct publisher *publisher;
};

struct transactions;

/* Carries on with those that the journal holds, once the loop runs. */
struct transactions *transactions_new(const struct transaction_settings *settings,
                                      const struct transactions_parts *parts);

const struct transaction_settings *transactions_settings(const struct transactions *transactions);
const struct allow_list *transactions_allow_list(const struct transactions *transactions);

enum move {
    MOVE_LOOK,
    MOVE_BEGIN,
    MOVE_ADD_BRANCH,
    MOVE_COMMIT,
    MOVE_ROLLBACK,
    MOVE_RETRY,
    MOVE_RESOLVE,
};

/* Its owner fills the first part and zeroes the rest, and keeps all of it until `done`. */
struct transaction_request {
    enum move move;
    struct definition definition; /* To begin, or with the one branch to add. It may be taken. */
    enum decision outcome;        /* These three resolve. */
    char *note;
    char *calls; /* Optional: the only ones that may be stuck, as in "cancel 01, cancel 02". */
    bool waits;  /* For the end, or for the try of the branch that it adds. */
    /* `transaction` is as synced, and lasts for the call. After an error it may be NULL. */
    void (*done)(struct transaction_request *request, const struct transaction *transaction,
                 struct instant now, const struct error *err);

    struct resident *resident;
    struct list link;
};

/* Requests for one id are served in order. These two may call `done` before they return. */
void transactions_submit(struct transactions *transactions, struct bytes id,
                         struct transaction_request *request);
void transactions_stop_waiting(struct transaction_request *request);

void transactions_list(struct transactions *transactions, const struct shelf_query *query,
                       struct shelf_visitor visitor);

/* False until the journal has been read after the start, so that `*count` is still too low. */
bool transactions_count_open(const struct transactions *transactions, uint64_t *count);
/* Until then, a transaction may have left that count before its messages join the backlog. */
bool transactions_are_written(const struct transactions *transactions);

/* The messages that they have added to the journal since the start. */
uint64_t transactions_count_published(const struct transactions *transactions);

/* Lets the calls that can go on at once run for up to `timeout_ms`, and then makes no more. The
 * next start repeats those that were cut short. */
void transactions_stop(struct transactions *transactions, uint64_t timeout_ms, done_fn *done,
                       void *context);

/* The count of each open state. */
json_t *transactions_open_status(const struct transactions *transactions);
json_t *transactions_status(const struct transactions *transactions);
void transactions_metrics(const struct transactions *transactions, struct metrics *out);
