#include "sidecar/publish/watch.h"

static struct watch *find(const struct watches *watches, struct bytes id)
{
    struct watch *watch = NULL;

    HASH_FIND(hh, watches->by_id, id.data, id.size, watch);
    return watch;
}

void watches_add(struct watches *watches, struct watch *watch)
{
    watch->active = true;
    HASH_ADD(hh, watches->by_id, id.text, ID_SIZE, watch);
}

void watches_remove(struct watches *watches, struct watch *watch)
{
    if (watch->active)
        HASH_DEL(watches->by_id, watch);
    watch->active = false;
}

struct watch *watches_find_dropper(const struct watches *watches, struct bytes id)
{
    struct watch *watch = find(watches, id);

    return watch != NULL && watch->dropping != NULL ? watch : NULL;
}

void watches_settle(struct watches *watches, struct bytes id, const struct standing *standing,
                    const struct error *err)
{
    /* Repeats of one idempotent request watch the same id. */
    for (struct watch *watch; (watch = find(watches, id)) != NULL;) {
        watches_remove(watches, watch);
        watch->settled(watch, standing, err);
    }
}
