/* Finds out, before a mirror copies anything, which clusters lie at its two ends, and that they are
 * two. It asks until both have answered. Loop thread only. */
#pragma once

#include "base/timer.h"
#include "sidecar/kafka/admin.h"
#include "sidecar/mirror/routing.h"

enum survey_state {
    SURVEY_BEGUN,
    SURVEY_DELAYED, /* The first round was not enough. */
    SURVEY_DONE,
    SURVEY_ONE_CLUSTER,
};

/* The owner fills the first five, and may read `state` and `trouble`. */
struct survey {
    struct leg *leg; /* Gets the clusters. */
    struct kafka_admin *near;
    struct kafka_admin *far;
    done_fn *changed;
    void *context;

    enum survey_state state;
    char *trouble; /* Why it is delayed. */
    struct timer *retry;
    char *group;
    struct kafka_cluster near_cluster;
    char *near_member;
};

/* `app` names the mirror's consumer group. */
void survey_begin(struct survey *survey, uv_loop_t *loop, const char *app);
