#include "http/budget.h"

void budget_init(struct budget *budget, size_t size)
{
    *budget = (struct budget){.size = size};
    list_init(&budget->holders);
    list_init(&budget->waiters);
}

void claim_init(struct claim *claim)
{
    *claim = (struct claim){0};
    list_init(&claim->holder);
    list_init(&claim->waiter);
}

static bool may_have(const struct budget *budget, const struct claim *claim)
{
    if (budget->holders.next == &claim->holder)
        return true;
    return budget->waiters.next == &claim->waiter &&
           (budget->used == 0 || budget->used - claim->held + claim->wanted <= budget->size);
}

static bool try_grant(struct budget *budget, struct claim *claim)
{
    if (!claim_is_waiting(claim) || !may_have(budget, claim))
        return false;
    budget->used += claim->wanted - claim->held;
    claim->held = claim->wanted;
    list_remove(&claim->waiter);
    if (list_is_empty(&claim->holder))
        list_append(&budget->holders, &claim->holder);
    return true;
}

bool budget_ask(struct budget *budget, struct claim *claim, size_t size)
{
    INVARIANT(size > claim->held && !claim_is_waiting(claim));
    claim->wanted = size;
    list_append(&budget->waiters, &claim->waiter);
    return try_grant(budget, claim);
}

void budget_release(struct budget *budget, struct claim *claim)
{
    budget->used -= claim->held;
    claim->held = 0;
    list_remove(&claim->holder);
    list_remove(&claim->waiter);
}

struct claim *budget_grant_next(struct budget *budget)
{
    if (list_is_empty(&budget->waiters))
        return NULL;
    if (!list_is_empty(&budget->holders)) {
        struct claim *oldest = LIST_FIRST(&budget->holders, struct claim, holder);

        if (try_grant(budget, oldest))
            return oldest;
    }
    struct claim *first = LIST_FIRST(&budget->waiters, struct claim, waiter);

    return try_grant(budget, first) ? first : NULL;
}
