/* The sink that POSTs each message to the application. Loop thread only. */
#pragma once

#include <uv.h>

#include "sidecar/deliver/settings.h"
#include "sidecar/deliver/sink.h"

struct sink *push_new(uv_loop_t *loop, const struct subscription_settings *settings,
                      struct sink_owner owner);
