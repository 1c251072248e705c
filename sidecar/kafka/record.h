/* A fetched record as a message. Private to this folder. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "sidecar/message/message.h"

#define KAFKA_ID_HEADER "outrider-id"

/* The view points into `record`, `topic` and `headers`, which is overwritten. */
struct message kafka_record_view(const rd_kafka_message_t *record, struct bytes topic,
                                 struct buffer *headers);
