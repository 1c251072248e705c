#include "sidecar/deliver/lanes.h"

/* Null for a message that waits for no other. */
static struct bytes lane_key(const struct lanes *lanes, const struct delivery *delivery)
{
    if (lanes->order == ORDER_KEY)
        return delivery->message.key;
    return lanes->order == ORDER_PARTITION ? BYTES("") : BYTES_NULL;
}

bool lanes_join(struct lanes *lanes, struct delivery *delivery)
{
    struct bytes key = lane_key(lanes, delivery);
    struct delivery *last = NULL;
    unsigned hash = 0;

    if (bytes_is_null(key))
        return true;
    HASH_VALUE(key.data, key.size, hash);
    HASH_FIND_BYHASHVALUE(lane_entry, lanes->last_by_key, key.data, key.size, hash, last);
    /* Adding comes first, since uthash frees a table that becomes empty. */
    HASH_ADD_KEYPTR_BYHASHVALUE(lane_entry, lanes->last_by_key, key.data, key.size, hash, delivery);
    if (last == NULL)
        return true;
    HASH_DELETE(lane_entry, lanes->last_by_key, last);
    last->next_in_lane = delivery;
    return false;
}

struct delivery *lanes_leave(struct lanes *lanes, struct delivery *delivery)
{
    if (delivery->next_in_lane == NULL && !bytes_is_null(lane_key(lanes, delivery)))
        HASH_DELETE(lane_entry, lanes->last_by_key, delivery);
    return delivery->next_in_lane;
}
