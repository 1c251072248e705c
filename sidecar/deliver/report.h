/* What a subscription shows of itself. It holds no keys or payloads. Loop thread only. */
#pragma once

#include "sidecar/deliver/subscription.h"

json_t *subscription_status(const struct subscription *subscription);
void subscription_metrics(const struct subscription *subscription, struct metrics *out);
