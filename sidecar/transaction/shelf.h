/* Where transactions are kept: a table of the open ones, and one of those that have ended lately.
 * It counts the open ones. Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/transaction/record.h"
#include "store/table.h"

struct shelf {
    struct store *store;
    struct table *open;
    struct table *ended;
    uint64_t counts[TRANSACTION_STATES]; /* Of the ended states, since the start. */
    struct buffer key;                   /* Scratch. */
    struct buffer value;                 /* Scratch. */
};

void shelf_open(struct shelf *shelf, struct store *store, uint64_t keep_ms);

/* What the shelf holds of one transaction, so that a save writes only what differs. Zeroed for a
 * new one. */
struct shelved {
    size_t definition_size;
    enum transaction_state state;
    uint64_t charge;
    uint64_t error_hash;
};

void shelf_save(struct shelf *shelf, struct store_batch *batch, struct bytes id,
                const struct transaction *transaction, struct shelved *shelved);

/* The line of the list by which the start counted a transaction as open. */
struct counted {
    bool is_known;
    enum transaction_state state;
    enum transaction_type type;
    int64_t created_wall_ms;
    uint64_t charge;
};

/* Hands over `transaction`, which is NULL if there is none. */
typedef void shelf_loaded_fn(void *context, struct transaction *transaction, struct shelved shelved,
                             const struct error *err);

/* No save of that id may be under way, or begin before `done`. `*counted` may change until then.
 *
 * Damage to the journal can part a line from its record. If the line is known, it wins: a lost or
 * unreadable record gets a `damaged` stand-in, and the transaction comes `changed`, so that saving
 * it mends the list. Without the line, an unreadable record is ERROR_IO. */
void shelf_load(struct shelf *shelf, struct bytes id, const struct counted *counted,
                shelf_loaded_fn *done, void *context);

struct shelf_query {
    enum transaction_state first; /* The states to list, both included. */
    enum transaction_state last;
    const struct transaction_summary *after; /* Or NULL. Only the key's fields count. */
    size_t limit;
};

struct shelf_visitor {
    void (*visit)(void *context, const struct transaction_summary *summary);
    void (*done)(void *context, bool more, const struct error *err);
    void *context;
};

void shelf_list(struct shelf *shelf, const struct shelf_query *query, struct shelf_visitor visitor);

/* After a start: counts an open transaction that an earlier process saved. */
void shelf_count(struct shelf *shelf, struct store_batch *batch,
                 const struct transaction_summary *summary);
