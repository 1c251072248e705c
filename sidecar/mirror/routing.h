/* Whether a record goes to the far site, and what its copy says of its way. No I/O.
 *
 * A copy lists the sites that it has passed, so it never returns. It also lists those that a
 * sidecar on its way serves with another mirror, so a full mesh carries it to each site once. */
#pragma once

#include "sidecar/deliver/settings.h"
#include "sidecar/message/route.h"

/* One mirror of this sidecar. */
struct leg {
    const struct subscription_settings *settings;
    struct site near;
    struct site far;        /* All unknown while nothing may be expected to get there. */
    const struct leg *next; /* The sidecar's legs form a ring. */
};

enum verdict {
    VERDICT_COPY,
    VERDICT_SKIP,     /* The far site has it, or gets it another way. */
    VERDICT_NAMESAKE, /* A site with this site's name sent it here. */
};

enum verdict routing_judge(const struct leg *leg, struct route route);

/* The name that `route` gives the far cluster, if that is not the one in the settings, or null. */
struct bytes routing_other_name(const struct leg *leg, struct route route);

/* Appends the headers of the copy of `message`, which came by `route`. */
void routing_write(const struct leg *leg, const struct message *message, struct route route,
                   struct buffer *headers);
