/* Wakes the loop for a queue of librdkafka's. Private to this folder. Loop thread only. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <uv.h>

#include "base/common.h"

struct kafka_watch;

/* Calls `ready` when `queue` stops being empty, and once at first. It is not called again until the
 * queue has been polled empty, so whoever stops early must come back unasked. */
struct kafka_watch *kafka_watch_new(uv_loop_t *loop, rd_kafka_queue_t *queue, done_fn *ready,
                                    void *context);

/* Free the watch before its queue; that may be done from `ready`. Takes NULL too. */
void kafka_watch_free(struct kafka_watch *watch);
