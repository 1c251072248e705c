/* One request to publish, from its checks until it is stored or, if it asks, until Kafka has it.
 * Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/message/publication.h"
#include "sidecar/publish/publisher.h"

/* What became of one message. All but the id are filled only when Kafka is waited for. */
struct receipt {
    struct id_text id;
    enum message_state state; /* STATE_UNKNOWN: it left the journal too long ago to say where. */
    char *topic;
    int32_t partition;
    int64_t offset;
    char *error;
};

struct submission;

struct submission_options {
    bool is_batch;
    bool confirm; /* Wait for Kafka. */
    /* Optional: the journal has its copy, so the publication's bytes are free. This one may run
     * from within submission_start. */
    done_fn *copied;
    /* Optional, with `confirm`: the messages are stored, and the publication's bytes are free. */
    void (*waiting)(void *context, struct submission *submission);
    /* Ends the submission. The receipts last only for the call, and mean nothing after an error.
     * With `confirm`, ERROR_REFUSED says that Kafka refused a lone message, which is not kept. */
    void (*done)(void *context, const struct receipt *receipts, size_t count,
                 const struct error *err);
    void *context;
};

/* Takes over `*publication`, whatever the outcome, and stores all of it or nothing. A message that
 * has one of Outrider's ids keeps it. After a failure here, no callback runs. */
int submission_start(struct publisher *publisher, struct publication *publication,
                     const struct submission_options *options, struct error *err);

/* For a submission that waits. */
const struct receipt *submission_receipts(const struct submission *submission, size_t *count);

/* What is known to hold up a submission that waits, or NULL. */
const char *submission_trouble(const struct submission *submission);

/* Ends a submission that waits, without calling `done`. Its messages go on their way. */
void submission_leave(struct submission *submission);
