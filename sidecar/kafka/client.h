/* How to reach a Kafka cluster. Any thread. */
#pragma once

#include "base/settings.h"

struct kafka_settings {
    const char *app;              /* Names this client to the brokers. */
    struct properties properties; /* The user's librdkafka properties. */
    const char *mirror;           /* Names the mirror whose far cluster this is, or NULL. */
    bool in_memory;               /* Set by kafka_mock_start. */
};

/* A setting's `check` for one property. Refuses an unknown name, a bad value, and whatever would
 * break a promise. The error never holds a secret. */
int kafka_property_check(const char *name, const char *value, struct error *err);

/* Checks the properties together, files that they name included, without using the network.
 * It does not ask for brokers: see kafka_brokers. */
int kafka_settings_check(const struct kafka_settings *settings, struct error *err);

/* The user's value for a property, under any of its names, or NULL. */
const char *kafka_property(const struct kafka_settings *settings, const char *name);

/* The bootstrap servers, or NULL if none are set. */
const char *kafka_brokers(const struct kafka_settings *settings);

/* Whether a property's value must never be shown. */
bool kafka_property_is_secret(const char *name);

/* Of the linked librdkafka, such as "2.0.2". */
const char *kafka_library_version(void);
