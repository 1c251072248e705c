/* The body of an ack, a nack or an extend. Any thread. */
#pragma once

#include "sidecar/message/json_scan.h"

enum receipts_action {
    RECEIPTS_ACK,
    RECEIPTS_NACK,
    RECEIPTS_EXTEND,
};

/* Zeroed at first. It points into the body. */
struct receipts {
    struct json_scanner list;
    size_t taken;

    struct bytes error; /* Null if there is none. */
    bool reject;
    bool has_duration; /* A nack's `retry_after`, or an extend's `timeout`. */
    uint64_t duration_ms;

    struct buffer error_text;
    struct buffer scratch;
};

/* Checks the whole body, so that a bad one settles nothing. */
int receipts_parse(struct receipts *out, struct bytes body, enum receipts_action action,
                   struct error *err);

/* Gives the next receipt, and its text in the body. They last until the next call. */
bool receipts_next(struct receipts *receipts, struct bytes *receipt, struct bytes *quoted);

void receipts_free(struct receipts *receipts);
