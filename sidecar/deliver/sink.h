/* The seam between a subscription and what receives its messages: it offers, the sink settles.
 * Loop thread only. */
#pragma once

#include "base/json.h"
#include "base/metrics.h"
#include "sidecar/deliver/delivery.h"
#include "sidecar/deliver/settings.h"

/* The subscription, as its sink sees it. */
struct sink_owner {
    /* Ends an offer, once. The delivery may be gone afterwards. Not from within `offer`. */
    void (*settle)(void *context, struct delivery *delivery, const struct outcome *outcome);
    /* Offers what there is, from within this call. For room that did not come from a settle. */
    void (*fill)(void *context);
    void *context;
};

/* The first member of each sink's own struct. */
struct sink {
    const struct sink_operations *operations;
    struct sink_owner owner;
};

struct sink_operations {
    /* Whether it takes another message now, and how large that may be. */
    bool (*has_room)(const struct sink *sink, size_t *size_max);
    /* Lends the delivery until it is settled or withdrawn. The oldest come first. */
    void (*offer)(struct sink *sink, struct delivery *delivery);
    /* Optional. Ends a round of offers. True if that made room for another round. */
    bool (*flush)(struct sink *sink);
    /* Takes an offer back: it will not be settled. */
    void (*withdraw)(struct sink *sink, struct delivery *delivery);
    /* Optional, together. `lag_seconds` is the age of the oldest unfinished message. */
    json_t *(*status)(const struct sink *sink, double lag_seconds);
    void (*metrics)(const struct sink *sink, double lag_seconds, struct metrics *out);
};

/* Makes the sinks of a layer above this one. */
struct sink_maker {
    struct sink *(*make)(void *context, const struct subscription_settings *settings,
                         struct sink_owner owner, struct error *err);
    void *context;
};
