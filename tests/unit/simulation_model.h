/* What docs/consuming.md promises of a subscription, kept in plain arrays. The simulation tells it
 * each event, and it fails the test if the engine did what it may not, or left undone what it must.
 * Times are the simulation's own, on which all pods agree. */
#pragma once

#include "sidecar/deliver/engine.h"

/* What a partition's owner should know of a message. A commit saves it for the next owner. */
struct knowledge {
    bool done;
    bool given_up;
    bool has_seen_reset;
    uint32_t attempts;
    uint64_t first_failure_ms; /* 0 if it has not failed. */
    uint64_t earliest_ms;      /* Its next call is due between these two. */
    uint64_t latest_ms;
};

struct model_record {
    bool is_gap; /* No record has this offset. */
    int key;     /* -1 for none. */
    int64_t previous_in_lane;
    bool busy; /* In a call, or being parked. */
    struct knowledge known;
    struct knowledge saved;
    uint64_t cap_ms; /* On an inherited due time. Each owner sets it anew. */
    uint64_t failed_in_streak;
};

struct model_partition {
    const struct subscription_settings *settings;
    struct model_record *records;
    int64_t size;
    int64_t committed;
    int64_t fetched_end;  /* By the present owner. */
    int64_t furthest_end; /* By any. */
};

/* One pod's view of the application. A streak is the time since the last success. */
struct model_pod {
    uint64_t streak; /* A number that no other has. */
    size_t failed_messages;
    size_t sure_failures; /* Those that the breaker has no excuse to leave out. */
    uint64_t success_ms;
    bool open;
    uint64_t next_probe_ms;
    uint64_t counted_probe_ms;
    size_t in_flight;
    uint64_t calls;
};

struct model_call {
    struct model_partition *partition;
    struct model_pod *pod;
    int64_t offset;
    uint64_t number;
    uint64_t started_ms;
    bool started_alone;
    bool is_probe;
    bool is_suspect; /* It failed while others succeeded, so it says nothing of the application. */
};

void model_fetch(struct model_partition *partition, int64_t offset, uint64_t now_ms);

void model_start_call(struct model_call *call, const struct delivery *delivery, uint64_t now_ms);
/* After the engine has settled the call. `after` is NULL for an ack. */
void model_end_call(const struct model_call *call, const struct outcome *outcome,
                    const struct retry_state *after, bool breaker_is_open, uint64_t now_ms);

void model_start_parking(struct model_partition *partition, const struct delivery *delivery);
void model_end_parking(struct model_partition *partition, int64_t offset);

/* Returns whether the metadata was too small for all that is known. */
bool model_commit(struct model_partition *partition, int64_t offset, struct bytes metadata);
/* The owner forgets all that it has not committed. */
void model_change_owner(struct model_partition *partition, bool clocks_agree, uint64_t now_ms);

/* The offset of a message that should be in a call by now, or -1. */
int64_t model_find_ready(const struct model_partition *partition, uint64_t now_ms);
/* Whether a message may have all other calls wait, so that its last attempt runs alone. */
bool model_has_loner(const struct model_partition *partition);

/* Fails the test, naming the promise that is broken. */
#define PROMISE(condition, promise) ((condition) ? (void)0 : model_fail(promise, #condition))
void model_fail(const char *promise, const char *condition);
