/* The topics and groups that a sidecar needs in Kafka, for `outrider check`. */
#pragma once

#include "sidecar/cli/config.h"

enum requirement_kind {
    REQUIRE_PUBLISHED_TOPIC,
    REQUIRE_CONSUMED_TOPIC,
    REQUIRE_DEAD_LETTER_TOPIC,
    REQUIRE_GROUP,
    REQUIRE_FAR_TOPIC,
};

struct requirement {
    enum requirement_kind kind;
    char *name;
    const char *topic;                          /* Of a group: one that it reads. */
    const struct subscription_settings *mirror; /* Of a far topic. */
};

/* Each once, in the order of their kinds. */
struct requirements {
    struct requirement *items;
    size_t count;
    size_t capacity;
};

/* The settings do not say where the application publishes, so `published` does. */
struct requirements requirements_gather(const struct config *config, struct texts published);

/* Such as "topic orders", for the caller to free. */
char *requirement_describe(const struct requirement *item);

/* What to ask of an administrator, with one ACL a line. */
void requirements_print(const struct requirements *requirements);
