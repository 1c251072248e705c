/* What Outrider knows about librdkafka's properties. Private to this folder. Any thread. */
#pragma once

#include "sidecar/kafka/handle.h"

/* The one name under which this folder knows a property that has several. */
const char *kafka_property_canonical(const char *name);

/* Whether the user's value for the property is given to a client in that role. */
bool kafka_property_applies(const char *name, enum kafka_role role);

/* Says that librdkafka refuses the property, without its value, which may be secret. Returns -1. */
int kafka_property_refuse(const char *name, struct error *err);
