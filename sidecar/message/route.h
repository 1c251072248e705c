/* What a mirrored copy says of its way, in two Kafka headers. No I/O; any thread.
 *
 *   outrider-origin  east
 *   outrider-route   1 CHECK TIMESTAMP east@CLUSTER,west@CLUSTER north@CLUSTER
 *
 * The route has its format's version, a check, the original's timestamp, the sites passed, and the
 * sites that get a copy another way. The check ties it to the topic, key and value, since stream
 * processors copy headers onto new records, which have been nowhere yet. */
#pragma once

#include "sidecar/message/message.h"

/* One of the two may be unknown. */
struct site {
    struct bytes name; /* Empty if unknown. */
    uint64_t cluster;  /* A hash of its Kafka's id, or 0. */
};

/* Both lists are as sites_append makes them. They are empty for an original. */
struct route {
    int64_t timestamp_ms;
    struct bytes passed;
    struct bytes served;
};

/* A setting's `check`. */
int site_name_check(const char *setting, const char *name, struct error *err);

void sites_append(struct buffer *sites, struct site site);
/* Takes the first site off `*rest`. False at the end. */
bool sites_next(struct bytes *rest, struct site *out);

/* Points into the message. */
struct route route_read(const struct message *message);

/* Appends the message's own headers, and then the two that hold `route`. */
void route_write(struct buffer *headers, const struct message *message, struct route route);

/* Makes a copy look as its original does, and returns the site that it was written on. That is
 * `here`, which may be NULL, for an original. */
struct bytes route_strip(struct message *message, const char *here);
