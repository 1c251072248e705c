/* Replays or discards the letters of one selection, oldest first and a few at a time. Loop thread
 * only. */
#pragma once

#include "sidecar/deadletter/desk.h"
#include "sidecar/deadletter/selection.h"

enum letter_action {
    LETTER_REPLAY,
    LETTER_DISCARD,
};

const char *letter_action_name(enum letter_action action);

struct letter_job_parts {
    uv_loop_t *loop;
    struct letter_follower *follower;
    struct letter_desk *desk;
};

struct letter_job;

/* Takes over `*selection`. `rate` is in letters a second, or 0 for as fast as it goes. */
struct letter_job *letter_job_begin(const struct letter_job_parts *parts, enum letter_action action,
                                    double rate, struct letter_selection *selection);

/* What has begun runs on. */
void letter_job_cancel(struct letter_job *job);

const char *letter_job_id(const struct letter_job *job);
bool letter_job_is_running(const struct letter_job *job);
json_t *letter_job_json(const struct letter_job *job);

/* Whether it has ended and waits for nothing. Only then may it be freed. */
bool letter_job_is_over(const struct letter_job *job);
void letter_job_free(struct letter_job *job);
