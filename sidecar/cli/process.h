/* What concerns the process as a whole. Main thread only. */
#pragma once

#include <uv.h>

#include "base/common.h"

struct stop_signals {
    uv_signal_t terminate;
    uv_signal_t interrupt;
    done_fn *caught;
    void *context;
};

/* First of all, before any thread starts. */
void process_prepare(void);

/* Gives the heap's unused pages back to the system, every few seconds. Keeps `timer`. */
void process_return_memory(uv_loop_t *loop, uv_timer_t *timer);

/* Calls `caught` on the loop for each SIGTERM and SIGINT. `signals` must last. */
void process_catch_stop_signals(uv_loop_t *loop, struct stop_signals *signals, done_fn *caught,
                                void *context);

/* Ends the process at once. The libraries' threads are still running, so their exit handlers must
 * not. A sanitized build looks for leaks first: what is meant to last must still be reachable. */
_Noreturn void process_exit(int status);
