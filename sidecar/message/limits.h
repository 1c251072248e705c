/* How much a client may send at once: the settings under `limits`. */
#pragma once

#include "base/settings.h"

enum {
    JSON_DEPTH_MAX = 4096, /* The most that `json_depth` can be set to. */
    /* Room for the key and headers of the largest value. With it, a message of the default size
     * still fits a topic of Kafka's default size. */
    MESSAGE_SIZE_MARGIN = 32 * 1024
};

struct message_limits {
    uint64_t message_size; /* Of the value. */
    uint64_t request_size;
    uint64_t batch_messages;
    uint64_t json_depth; /* Of a payload, without the batch around it. */
};

extern const struct setting_table message_limits_setting_table;
