/* The stored form of a transaction, which docs/transactions.md describes. Unpacking takes any
 * bytes. Any thread. */
#pragma once

#include "sidecar/transaction/machine.h"

/* All but the definition, which is stored apart since it is large and seldom changes. */
void transaction_pack_progress(struct buffer *out, const struct transaction *transaction);
/* Copies both. NULL if they are damaged, or of a later format. */
struct transaction *transaction_unpack(struct bytes definition, struct bytes progress);

/* A `damaged` stand-in with what can be read of the two: the outline of the steps, and the
 * decision. Every call is stuck. */
struct transaction *transaction_salvage(struct bytes definition, struct bytes progress,
                                        enum transaction_type type);

/* An ended transaction is one record: the outline of its definition, and its progress. */
void transaction_pack_ended(struct buffer *out, const struct transaction *transaction);
struct transaction *transaction_unpack_ended(struct bytes record);

/* A line of the list. A view. */
struct transaction_summary {
    enum transaction_state state;
    int64_t created_wall_ms;
    struct bytes id;

    enum transaction_type type;
    uint64_t charge; /* What an open transaction takes of the journal's quota. */
    struct bytes error;
};

/* The first three fields, so that keys sort by state and then newest first. */
void summary_pack_key(struct buffer *out, const struct transaction_summary *summary);
void summary_pack_value(struct buffer *out, const struct transaction_summary *summary);
bool summary_unpack(struct bytes key, struct bytes value, struct transaction_summary *out);
