/* This pod's bulk replays and discards: counts an order's letters, begins its job, and keeps the
 * jobs for people to look at. They live in memory, so what a job has not reached when the pod stops
 * simply stays a dead letter. Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/deadletter/job.h"

struct letter_order {
    enum letter_action action;
    struct letter_filter filter;
    double rate; /* Letters a second; 0 for as fast as it goes. */
    bool dry_run;
};

struct letter_jobs;

struct letter_jobs *letter_jobs_new(const struct letter_job_parts *parts);

/* Takes `job`, which is NULL after an error. */
typedef void letter_job_fn(void *context, json_t *job, const struct error *err);

/* Takes the order's filter. Calls `done` once the letters are counted and the job has begun. */
void letter_jobs_start(struct letter_jobs *jobs, struct letter_order *order, letter_job_fn *done,
                       void *context);

/* Both return the job, or NULL with ERROR_NOT_FOUND. */
json_t *letter_jobs_show(const struct letter_jobs *jobs, struct bytes id, struct error *err);
json_t *letter_jobs_cancel(struct letter_jobs *jobs, struct bytes id, struct error *err);

void letter_jobs_cancel_all(struct letter_jobs *jobs);

/* Those that run and the last few that ended, newest first. */
json_t *letter_jobs_list(const struct letter_jobs *jobs);
