/* librdkafka's errors as words that name the cause and the remedy. Private to this folder.
 * Any thread. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "sidecar/kafka/client.h"

/* What was being done, so that a denial can name the ACL that is missing. All may be NULL. */
struct kafka_subject {
    const char *operation; /* As an ACL calls it: "Write", "Read", "Describe", "Create". */
    const char *topic;
    const char *group;
};

struct kafka_words {
    char text[440];
};

/* `reason` is librdkafka's own text, or NULL. The result holds no secret. */
struct kafka_words kafka_explain(const struct kafka_settings *settings, rd_kafka_resp_err_t code,
                                 const char *reason, struct kafka_subject subject);

/* `text` with every secret of the settings blanked. */
struct kafka_words kafka_redact(const struct kafka_settings *settings, const char *text);

/* Whether `code` only says that no broker answered. */
bool kafka_error_is_silence(rd_kafka_resp_err_t code);
