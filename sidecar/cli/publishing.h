/* The parts that carry messages from the journal into Kafka, which `run` and `drain` both need.
 * They last as long as the process. */
#pragma once

#include "sidecar/cli/config.h"

struct publishing {
    struct store *store;
    struct kafka_writer *writer;
    struct dead_letters *dead_letters;
    struct publisher *publisher;
    struct transactions *transactions;
    char *index_path;
};

/* Opens the journal, and does not wait for Kafka. Keeps `config`. */
int publishing_open(uv_loop_t *loop, const struct config *config, struct publishing *out,
                    struct error *err);
