/* Shares a number of bytes among request bodies, first come, first served. It does no I/O.
 *
 * A claim larger than the whole budget is granted when it is alone. The oldest claim may always
 * grow, so bodies of unknown length cannot wait for each other for ever. The total therefore stays
 * under the budget plus one body. */
#pragma once

#include "base/list.h"

struct budget {
    size_t size;
    size_t used;
    struct list holders;
    struct list waiters;
};

struct claim {
    size_t held;
    size_t wanted;
    struct list holder;
    struct list waiter;
};

void budget_init(struct budget *budget, size_t size);
void claim_init(struct claim *claim);

/* Raises the claim to `size` in all. False if it has to wait for budget_grant_next. */
bool budget_ask(struct budget *budget, struct claim *claim, size_t size);

/* Gives back what the claim holds, and ends its wait. */
void budget_release(struct budget *budget, struct claim *claim);

/* Grants and returns a waiting claim, or NULL. After a release, call it until NULL. */
struct claim *budget_grant_next(struct budget *budget);

static inline bool claim_is_waiting(const struct claim *claim)
{
    return !list_is_empty(&claim->waiter);
}
