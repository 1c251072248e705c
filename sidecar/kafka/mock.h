/* librdkafka's in-memory broker, for `outrider dev`. It makes topics as they are used, keeps only
 * the newest 5 MiB of a partition, and lasts as long as the process. */
#pragma once

#include "sidecar/kafka/client.h"

struct kafka_mock;

/* Starts the broker on a loopback port, and replaces the properties in `settings` with those that
 * suit it. kafka_brokers then gives its address. Keep the result reachable. */
struct kafka_mock *kafka_mock_start(struct kafka_settings *settings, struct error *err);
