/* The decisions of one subscription. Records, outcomes and the time go in; calls, dead letters and
 * commits come out when the caller asks for them. It does no I/O and reads no clock, so it can be
 * simulated. Callers may read the structs, and change them only through these functions.
 *
 *   record > ack window > repeats > lane > agenda > in flight > acked
 *                                            ^-------' '> given up > parking > finished */
#pragma once

#include "sidecar/deliver/ack_window.h"
#include "sidecar/deliver/agenda.h"
#include "sidecar/deliver/breaker.h"
#include "sidecar/deliver/history.h"
#include "sidecar/deliver/intake.h"
#include "sidecar/deliver/lanes.h"
#include "sidecar/deliver/repeats.h"

#define NEVER_MS UINT64_MAX

/* One partition, for as long as this pod has it. */
struct assignment {
    struct ack_window window;
    struct lanes lanes;
    struct repeat_scope scope;
    size_t count; /* Of unfinished messages. */
    size_t size;
    uint64_t finished_ms;
    size_t busy_count; /* In flight, given up or parking: what a handover waits for. */
    bool leaving;
    bool changed; /* Since its last commit. */
};

struct engine {
    const struct subscription_settings *settings;
    struct agenda agenda;
    struct breaker breaker;
    struct intake intake;
    struct histories histories;
    struct repeats *repeats;
    struct list given_up;
    struct assignment replays; /* Never committed, and outside the window. */

    size_t assignment_count;
    size_t changed_count;
    size_t size; /* Of the assignments. */
    size_t counts[DELIVERY_STATE_COUNT];
    size_t failed_count; /* Unfinished messages that have failed. */
    size_t most_in_flight;
    uint64_t arrivals;
    uint64_t repeats_dropped;
    uint64_t random;

    bool running_alone;
    uint64_t calm_from_ms; /* When an application that reset a call has surely died. */
};

/* Keeps `settings`. The same seed and events give the same decisions. */
void engine_init(struct engine *engine, const struct subscription_settings *settings,
                 uint64_t seed);
/* Every assignment must be dropped first. */
void engine_free(struct engine *engine);

/* The caller provides the assignment's memory, until it is dropped. */
void engine_assign(struct engine *engine, struct assignment *assignment, int64_t committed,
                   struct bytes metadata, struct moment now);
/* Starts no more of its calls. Those in flight can still be settled. */
void engine_hold(struct engine *engine, struct assignment *assignment);
/* Frees its deliveries, so take those in flight or parking back first. */
void engine_drop(struct engine *engine, struct assignment *assignment);

/* Copies the message, unless it is done already or a repeat. Offsets must rise. A message whose id
 * was made of its position cannot be a repeat. */
void engine_receive(struct engine *engine, struct assignment *assignment,
                    const struct message *message, int64_t offset, bool has_own_id,
                    uint64_t now_ms);
void engine_advance(struct engine *engine, struct assignment *assignment, int64_t next_offset);
void engine_inject(struct engine *engine, const struct message *message, int64_t offset,
                   struct replay *replay);

/* The next message to call with, now in flight. NULL if there is none, or it is over `size_max`. */
struct delivery *engine_take(struct engine *engine, size_t size_max, uint64_t now_ms);

/* Ends a call. An acked delivery is freed. A replay that is given up goes straight to parking. */
void engine_settle(struct engine *engine, struct delivery *delivery, const struct outcome *outcome,
                   struct moment now);

/* The next message to make a dead letter of, now parking, or NULL. */
struct delivery *engine_take_given_up(struct engine *engine);
/* Frees a parking delivery, which lets its offset and its lane go on. */
void engine_parked(struct engine *engine, struct delivery *delivery, uint64_t now_ms);

/* Returns the offset to commit, appends its metadata, and clears `changed`. */
int64_t engine_commit(struct engine *engine, struct assignment *assignment, struct moment now,
                      struct buffer *metadata);

/* Whether to fetch. With `engine_holds_back` it keeps memory within `window` and one message. */
bool engine_wants_records(const struct engine *engine);
bool engine_holds_back(const struct engine *engine, const struct assignment *assignment,
                       bool waiting);

/* Lets time pass, and returns when to call it again if nothing else happens, or NEVER_MS. */
uint64_t engine_tick(struct engine *engine, uint64_t now_ms);

/* What counts against `window`. */
size_t engine_size(const struct engine *engine);
