/* The sink that copies a subscription's topics to another site's Kafka. Loop thread only.
 *
 *   survey.c   which clusters lie at the two ends
 *   routing.c  whether a record goes there, and what its copy says of its way
 *   copier.c   a topic's copies, from the offer to the far cluster's answer */
#pragma once

#include "sidecar/deliver/subscriptions.h"

/* Makes the sinks of all the mirrors of one sidecar, whose own cluster is `near`. */
struct sink_maker mirror_maker(uv_loop_t *loop, const struct kafka_settings *near);
