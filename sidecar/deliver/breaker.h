/* Tells an application that fails as a whole from messages that are bad. No I/O.
 *
 * It opens when 20 different messages fail and none succeeds. Calls then slow to probes, which
 * spend no attempts, until one succeeds.
 *
 * A message that failed while others went on succeeding is singled out: its later failures say
 * nothing about the application, so bad messages reach the dead letters on a quiet topic too. It
 * passes that on to its key's next messages, one for each success that they have outlasted. */
#pragma once

#include "sidecar/deliver/delivery.h"

enum {
    BREAKER_THRESHOLD = 20
};

struct breaker {
    bool enabled; /* If not, "not now" answers still slow the calls, and nothing else does. */
    bool open;
    uint64_t calls;
    uint64_t successes;
    uint64_t openings;

    /* The messages that have failed since the last success, and how many of them count. */
    struct list tally;
    size_t tally_count;

    /* Calls end in any order, as when one pull is acked and then nacked. So what they say of the
     * application goes by when they started. */
    uint64_t tally_started_ms;
    uint64_t success_started_ms;

    uint64_t probes; /* Since it opened. */
    uint64_t next_probe_ms;
    uint64_t next_counted_probe_ms;
};

void breaker_init(struct breaker *breaker, bool enabled);

/* Whether failures are presently blamed on the application. */
static inline bool breaker_shields(const struct breaker *breaker)
{
    return breaker->enabled && breaker->open;
}

static inline bool breaker_allows_call(const struct breaker *breaker, uint64_t now_ms)
{
    return !breaker->open || now_ms >= breaker->next_probe_ms;
}

/* Numbers the call and gives it its role. `blocks_untried` says that no untried message can be
 * probed until messages like this one end. One such probe in five minutes spends an attempt, or a
 * bad message at the head of the only lane would keep the breaker open for ever. */
void breaker_start_call(struct breaker *breaker, struct delivery *delivery, bool blocks_untried,
                        uint64_t now_ms);
void breaker_end_call(struct breaker *breaker, struct delivery *delivery, enum outcome_kind kind,
                      uint64_t now_ms);

/* `next` follows `dead`, which has become a dead letter, in its lane. */
void breaker_pass_on(const struct breaker *breaker, const struct delivery *dead,
                     struct delivery *next);

/* Before a delivery is freed. */
void breaker_forget(struct delivery *delivery);

void breaker_close(struct breaker *breaker);
