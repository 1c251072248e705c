/* Which records of its topics a subscription takes. No I/O. */
#pragma once

#include "base/settings.h"
#include "sidecar/message/message.h"

struct subscription_filter {
    struct properties headers; /* Each value may list several, with commas between them. */
    bool tombstones;
};

bool filter_takes(const struct subscription_filter *filter, const struct message *message);
