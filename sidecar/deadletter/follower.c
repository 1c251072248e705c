#include "sidecar/deadletter/follower.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/timer.h"

enum {
    QUESTION_WAIT_MS = 5000,
    NUDGE_DELAY_MS = 200,
};

/* The work goes in rounds: catch up, then let the questions through that were asked before the
 * round began. */
struct letter_follower {
    struct letter_follower_parts parts;
    struct timer *round_timer;
    struct timer *deadline_timer;
    bool in_round;
    bool nudged;
    struct list answering; /* Questions of this round. */
    struct list waiting;   /* Questions of the next. */
};

static void end_round(void *context, const struct error *err)
{
    struct letter_follower *follower = context;

    LIST_EACH (link, &follower->answering) {
        struct letter_task *question = CONTAINER_OF(link, struct letter_task, link);

        list_remove(link);
        if (err != NULL)
            question->done(question, err);
        else
            letter_tasks_add(follower->parts.tasks, question);
    }
    follower->in_round = false;
    timer_start(follower->round_timer,
                follower->nudged ? NUDGE_DELAY_MS : follower->parts.refresh_ms);
    if (!list_is_empty(&follower->waiting))
        timer_soon(follower->round_timer);
    else
        timer_stop(follower->deadline_timer);
}

static void begin_round(void *context)
{
    struct letter_follower *follower = context;

    if (follower->in_round)
        return;
    follower->in_round = true;
    follower->nudged = false;
    timer_stop(follower->round_timer);
    list_append_all(&follower->answering, &follower->waiting);
    letter_indexer_catch_up(follower->parts.indexer, !list_is_empty(&follower->answering),
                            end_round, follower);
}

static void on_deadline(void *context)
{
    struct letter_follower *follower = context;
    struct list *lists[] = {&follower->answering, &follower->waiting};
    uint64_t now_ms = clock_steady_ms();
    struct error why;

    letter_indexer_explain_delay(follower->parts.indexer, &why);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        while (!list_is_empty(lists[i])) {
            struct letter_task *question = LIST_FIRST(lists[i], struct letter_task, link);

            if (question->deadline_ms > now_ms) {
                timer_start(follower->deadline_timer, question->deadline_ms - now_ms);
                return;
            }
            list_remove(&question->link);
            question->done(question, &why);
        }
    }
}

void letter_follower_ask(struct letter_follower *follower, struct letter_task *question)
{
    question->deadline_ms = clock_steady_ms() + QUESTION_WAIT_MS;
    list_append(&follower->waiting, &question->link);
    timer_start_by(follower->deadline_timer, QUESTION_WAIT_MS);
    timer_soon(follower->round_timer);
}

void letter_follower_nudge(struct letter_follower *follower)
{
    follower->nudged = true;
    timer_start_by(follower->round_timer, NUDGE_DELAY_MS);
}

struct letter_follower *letter_follower_new(const struct letter_follower_parts *parts)
{
    struct letter_follower *follower = NEW(struct letter_follower);

    *follower = (struct letter_follower){
        .parts = *parts,
        .round_timer = timer_new(parts->loop, begin_round, follower),
        .deadline_timer = timer_new(parts->loop, on_deadline, follower),
    };
    list_init(&follower->answering);
    list_init(&follower->waiting);
    begin_round(follower);
    return follower;
}
