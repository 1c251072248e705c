/* Calls that the event loop makes later. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/common.h"

/* Fires once for each start. It may be freed at any time, also from its own callback. */
struct timer;

struct timer *timer_new(uv_loop_t *loop, done_fn *fire, void *context);
void timer_free(struct timer *timer); /* Takes NULL too. */

/* Replaces any earlier start. */
void timer_start(struct timer *timer, uint64_t delay_ms);
/* Starts the timer unless it will fire by then anyway. */
void timer_start_by(struct timer *timer, uint64_t delay_ms);
/* Fires before the loop next waits for I/O, once however often it is asked. This gathers the work
 * of one turn, and gets a callback out of its caller's stack. A running delay stays as it is. */
void timer_soon(struct timer *timer);
void timer_stop(struct timer *timer);
