/* How to reach a Kafka cluster. */
#pragma once

#include "base/settings.h"

struct kafka_settings {
    const char *app;              /* Names this client to the brokers. */
    struct properties properties; /* The user's librdkafka properties. */
};
