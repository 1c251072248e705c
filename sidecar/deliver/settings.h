/* The settings of one subscription. */
#pragma once

#include "base/backoff.h"
#include "base/settings.h"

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

struct subscription_settings {
    const char *name;
    struct texts topics;
    const char *push;         /* NULL for a subscription that is pulled. */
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
};

/* Describes one item of the list `subscriptions`. */
extern const struct setting_table subscription_setting_table;

/* Checks the list as a whole: no two subscriptions may share a name or a group. */
int subscription_settings_check_all(struct groups all, const char *app, struct error *err);

/* The subscription's consumer group, for the caller to free. */
char *subscription_group(const struct subscription_settings *settings, const char *app);
