/* One unfinished message: a single allocation that holds its bytes and its links into each of the
 * engine's parts. The engine owns it. */
#pragma once

#include "base/hash.h"
#include "base/heap.h"
#include "base/list.h"
#include "sidecar/deliver/commit_metadata.h"
#include "sidecar/message/message.h"

enum delivery_state {
    DELIVERY_HELD,      /* Behind another of its lane, or its partition is being handed over. */
    DELIVERY_UNTRIED,   /* Ready for its first call. */
    DELIVERY_WAITING,   /* For its retry's time. */
    DELIVERY_DUE,       /* Ready for a retry. */
    DELIVERY_IN_FLIGHT, /* With the sink. */
    DELIVERY_GIVEN_UP,  /* Ready to become a dead letter. */
    DELIVERY_PARKING,   /* Until Kafka confirms the dead letter. */
    DELIVERY_STATE_COUNT,
};

enum call_role {
    CALL_ORDINARY,
    CALL_PROBE,
    CALL_COUNTED_PROBE, /* A probe that spends an attempt: see breaker.h. */
};

struct delivery {
    struct message message;
    int64_t offset;
    struct assignment *assignment;
    struct replay *replay; /* NULL unless it is one. The engine does not look inside. */
    uint64_t arrival;      /* Rises with each message of the subscription. */
    size_t size;           /* Of all its memory, without the history. */
    enum delivery_state state;
    unsigned holders;

    bool has_failed;
    struct retry_state retry;
    uint32_t deferrals;
    struct note *history;

    /* The present or last call. */
    uint64_t call_number;
    uint64_t started_ms;
    enum call_role role;
    bool started_alone;

    /* The breaker's. */
    bool counted;
    uint64_t successes_seen;
    uint64_t successes_outlasted;
    struct list tally_link;

    struct list window_link;
    struct list queue_link; /* These two are the sink's while it is in flight. */
    struct heap_node timer;
    struct delivery *next_in_lane;
    UT_hash_handle lane_entry;

    /* For whoever has it while it is in flight or parking. */
    uint64_t started_us;
    union {
        void *handle;
        size_t slot;
    };

    char bytes[];
};

/* How a call ended. */
enum outcome_kind {
    OUTCOME_ACKED,
    OUTCOME_REJECTED,
    OUTCOME_DEFERRED, /* "Not now": it spends no attempt. */
    OUTCOME_FAILED,
    OUTCOME_RESET, /* A failure that another message may have caused, by crashing the receiver. */
    OUTCOME_KIND_COUNT,
};

struct outcome {
    enum outcome_kind kind;
    int status; /* Of the application's answer, or 0. */
    struct bytes error;
    struct bytes body;
    bool has_delay; /* The application said when to try again. */
    uint64_t delay_ms;
};

/* Copies `message`, and has one holder. */
struct delivery *delivery_new(const struct message *message, int64_t offset);
/* Makes its message last until the matching release, even if the engine is done with it. */
void delivery_hold(struct delivery *delivery);
void delivery_release(struct delivery *delivery);

/* The number of its present or next attempt, from 1. */
static inline uint32_t delivery_attempt(const struct delivery *delivery)
{
    return delivery->retry.attempts + 1;
}
