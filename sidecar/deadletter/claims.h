/* Who may change a letter on this pod. Those who would change one take turns, each from its look-up
 * until Kafka has its write, so none acts on what another has just made untrue. No I/O; one
 * thread. */
#pragma once

#include "base/list.h"
#include "sidecar/deadletter/letter.h"

/* Zeroed, it holds none. */
struct letter_claims {
    struct letter_claim *by_id;
};

/* Its owner keeps it until it has ended. */
struct letter_turn {
    struct list link;
    struct letter_claim *claim;
    done_fn *begin;
    void *context;
};

/* Calls `begin` once the letter's earlier turns have ended: from within this call if it has none.
 */
void letter_turn_take(struct letter_claims *claims, const struct letter_id *id,
                      struct letter_turn *turn, done_fn *begin, void *context);
/* The letter's next turn begins from within this call. */
void letter_turn_end(struct letter_claims *claims, struct letter_turn *turn);

/* A replay gives up its turn while the application has the message. This mark outlasts that. */
void letter_claims_mark_replaying(struct letter_claims *claims, const struct letter_id *id,
                                  bool replaying);
bool letter_claims_is_replaying(const struct letter_claims *claims, const struct letter_id *id);
