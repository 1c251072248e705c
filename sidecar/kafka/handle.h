/* A librdkafka client, set up the same way for every role. Private to this folder. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <uv.h>

#include "sidecar/kafka/client.h"
#include "sidecar/kafka/explain.h"

enum kafka_role {
    KAFKA_ROLE_PRODUCER,
    KAFKA_ROLE_CONSUMER, /* A member of a group. */
    KAFKA_ROLE_READER,   /* A consumer without a group; takes only the connection's properties. */
    KAFKA_ROLE_ADMIN,    /* Likewise. */
};

/* Properties apply in this order: those common to all roles, `defaults`, the user's, `fixed`.
 * Both lists end with an empty row, and may be NULL. A default that the linked librdkafka does not
 * know is skipped. */
struct kafka_handle_options {
    enum kafka_role role;
    const struct property *defaults;
    const struct property *fixed;
    /* Optional. Sets callbacks, but not the opaque or those for logs and errors. */
    void (*configure)(rd_kafka_conf_t *conf);
    /* Optional. Hears the client's errors, in words, on the thread that polls it. A fatal error
     * comes as RD_KAFKA_RESP_ERR__FATAL. They have been logged. */
    void (*on_error)(void *context, rd_kafka_resp_err_t code, const char *words);
    void *context;
};

struct kafka_handle;

/* Does not wait for the network. Any thread. */
struct kafka_handle *kafka_handle_new(const struct kafka_settings *settings,
                                      const struct kafka_handle_options *options,
                                      struct error *err);

/* Can block, so it belongs on a worker. Release topics, queues and messages first. It calls no
 * `on_error`, and a consumer does not leave its group. */
void kafka_handle_free(struct kafka_handle *handle);

rd_kafka_t *kafka_handle_client(const struct kafka_handle *handle);
/* The value that a numeric property has in the end, whoever set it. */
size_t kafka_handle_number(const struct kafka_handle *handle, const char *property);

/* The `context` of the options, from the `opaque` that librdkafka gives to a callback. */
void *kafka_handle_context(void *opaque);

/* The code of an error event, which is RD_KAFKA_RESP_ERR__FATAL for any fatal one. */
rd_kafka_resp_err_t kafka_error_event_code(rd_kafka_event_t *event);

/* rd_kafka_poll does this by itself. Whoever takes events off the main queue passes errors here. */
void kafka_handle_report(struct kafka_handle *handle, rd_kafka_resp_err_t code, const char *reason);

/* As kafka_explain, but where `code` only says that no broker answered, it gives the reason that
 * the client last reported, such as a refused login. Any thread. */
struct kafka_words kafka_handle_explain(struct kafka_handle *handle, rd_kafka_resp_err_t code,
                                        struct kafka_subject subject);

/* Whether a broker has refused the login or the TLS handshake. Any thread. */
bool kafka_handle_is_shut_out(struct kafka_handle *handle);

/* Forgets the last reported reason, once a broker has answered. Any thread. */
void kafka_handle_note_answer(struct kafka_handle *handle);

/* Frees the handle on a thread of its own. Loop thread only. */
void kafka_handle_free_later(uv_loop_t *loop, struct kafka_handle *handle);
