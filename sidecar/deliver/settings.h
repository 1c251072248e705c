/* The settings of one subscription. */
#pragma once

#include "base/backoff.h"
#include "sidecar/deliver/filter.h"
#include "sidecar/kafka/client.h"

enum subscription_start {
    START_EARLIEST,
    START_LATEST,
};

enum delivery_order {
    ORDER_KEY,
    ORDER_PARTITION,
    ORDER_NONE,
};

struct retry_settings {
    uint64_t attempts;
    struct backoff backoff;
    uint64_t max_age_ms;
};

struct mirror_settings {
    struct kafka_settings kafka; /* Of the far cluster. */
    const char *site;            /* The far site's name, or NULL. */
};

struct subscription_settings {
    const char *name;
    struct texts topics;
    const char *push;         /* NULL for a subscription that is pulled or mirrored. */
    const char *group;        /* NULL for the default: see subscription_group. */
    const char *content_type; /* NULL to tell JSON from other bytes. */
    enum subscription_start start;
    enum delivery_order order;
    uint64_t concurrency;
    uint64_t timeout_ms;
    uint64_t handover_timeout_ms;
    uint64_t window_size;
    bool breaker;
    bool paused;
    struct retry_settings retry;
    struct subscription_filter filter;
    struct mirror_settings mirror;
    const char *site; /* The sidecar's own, or NULL: see subscription_settings_place. */
};

static inline bool subscription_is_mirror(const struct subscription_settings *settings)
{
    return settings->mirror.kafka.properties.count > 0;
}

/* Describes one item of the list `subscriptions`. */
extern const struct setting_table subscription_setting_table;

/* Checks the list as a whole: no two subscriptions may share a name or a group. */
int subscription_settings_check_all(struct groups all, const char *app, struct error *err);

/* Tells each subscription the sidecar's site, which may be NULL unless one is a mirror. */
int subscription_settings_place(struct groups all, const char *app, const char *site,
                                struct error *err);

/* Checks each mirror's far cluster as kafka_settings_check does, and against the near one. */
int subscription_settings_check_mirrors(struct groups all, const struct kafka_settings *near,
                                        struct error *err);

/* The subscription's consumer group, for the caller to free. */
char *subscription_group(const struct subscription_settings *settings, const char *app);
