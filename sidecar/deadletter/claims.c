#include "sidecar/deadletter/claims.h"

#include "base/hash.h"

struct letter_claim {
    struct letter_id id;
    struct list turns; /* The first has begun. */
    bool replaying;
    UT_hash_handle hh;
};

static struct letter_claim *find(const struct letter_claims *claims, const struct letter_id *id)
{
    struct letter_claim *claim;

    HASH_FIND(hh, claims->by_id, id->text, LETTER_ID_SIZE, claim);
    return claim;
}

static struct letter_claim *find_or_add(struct letter_claims *claims, const struct letter_id *id)
{
    struct letter_claim *claim = find(claims, id);

    if (claim == NULL) {
        claim = NEW(struct letter_claim);
        claim->id = *id;
        list_init(&claim->turns);
        HASH_ADD(hh, claims->by_id, id.text, LETTER_ID_SIZE, claim);
    }
    return claim;
}

static void free_if_unused(struct letter_claims *claims, struct letter_claim *claim)
{
    if (claim->replaying || !list_is_empty(&claim->turns))
        return;
    HASH_DEL(claims->by_id, claim);
    free(claim);
}

void letter_turn_take(struct letter_claims *claims, const struct letter_id *id,
                      struct letter_turn *turn, done_fn *begin, void *context)
{
    struct letter_claim *claim = find_or_add(claims, id);
    bool is_first = list_is_empty(&claim->turns);

    *turn = (struct letter_turn){.claim = claim, .begin = begin, .context = context};
    list_append(&claim->turns, &turn->link);
    if (is_first)
        begin(context);
}

void letter_turn_end(struct letter_claims *claims, struct letter_turn *turn)
{
    struct letter_claim *claim = turn->claim;

    list_remove(&turn->link);
    if (list_is_empty(&claim->turns)) {
        free_if_unused(claims, claim);
        return;
    }
    const struct letter_turn *next = LIST_FIRST(&claim->turns, struct letter_turn, link);

    next->begin(next->context);
}

void letter_claims_mark_replaying(struct letter_claims *claims, const struct letter_id *id,
                                  bool replaying)
{
    struct letter_claim *claim = find_or_add(claims, id);

    claim->replaying = replaying;
    free_if_unused(claims, claim);
}

bool letter_claims_is_replaying(const struct letter_claims *claims, const struct letter_id *id)
{
    const struct letter_claim *claim = find(claims, id);

    return claim != NULL && claim->replaying;
}
