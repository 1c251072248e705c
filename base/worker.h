/* Work that can block, taken off the event loop. Call from the loop thread. In both forms `work`
 * runs on another thread, and then `done`, unless it is NULL, on the loop. */
#pragma once

#include <uv.h>

#include "base/common.h"

/* On a small shared pool: for the disk, which answers soon. */
void worker_run(uv_loop_t *loop, done_fn *work, done_fn *done, void *context);

/* On a thread of its own: for the network, so that an outage cannot use up the pool. */
void worker_run_alone(uv_loop_t *loop, done_fn *work, done_fn *done, void *context);
