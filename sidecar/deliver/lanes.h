/* One partition's lanes: chains of messages of which only the first may be delivered. A lane has
 * no memory of its own; a table finds its last message. No I/O. */
#pragma once

#include "sidecar/deliver/delivery.h"
#include "sidecar/deliver/settings.h"

struct lanes {
    enum delivery_order order;
    struct delivery *last_by_key; /* NULL at first. */
};

/* Puts `delivery` at the end of its lane. True if nothing is before it. */
bool lanes_join(struct lanes *lanes, struct delivery *delivery);

/* Takes the first of a lane out, and returns the one that is first now, or NULL. */
struct delivery *lanes_leave(struct lanes *lanes, struct delivery *delivery);
