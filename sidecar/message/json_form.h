/* The JSON form of a message, which serves batches, pulls and dead letters. Any thread.
 *
 *   {"topic": "orders", "key": "o-17", "value": {"total": 19.99},
 *    "headers": [{"name": "tenant", "value": "acme"}]} */
#pragma once

#include "sidecar/message/json_scan.h"
#include "sidecar/message/publication.h"

enum payload_encoding {
    ENCODING_FIRST_FIT, /* `value`, `text` or `base64`: the first that keeps every byte. */
    ENCODING_BASE64,
};

/* Reads the `encoding` parameter of a query. Null bytes give ENCODING_FIRST_FIT. */
int payload_encoding_parse(struct bytes text, enum payload_encoding *out, struct error *err);

/* Appends the members for topic, key, payload and headers, with no braces or outer commas, so that
 * the caller can put its own, such as `id` and `partition`, around them. */
void json_form_write(struct buffer *out, const struct message *message,
                     enum payload_encoding encoding);

/* Appends one member: `"key":"…"`, `"key":null` or `"key_base64":"…"`. */
void json_form_write_key(struct buffer *out, struct bytes key);

/* Takes one message off `scanner` and adds it to `out`. */
int json_form_read(struct json_scanner *scanner, const struct message_limits *limits,
                   struct publication *out, struct error *err);

/* Reads `text` as the value of the field `headers`, and appends them, packed, to `out`. */
int json_form_read_headers(struct bytes text, struct buffer *out, struct error *err);

/* Adds the messages of `{"messages":[…]}` or of NDJSON, whichever `body` is. An error names the
 * message and the field at fault. A batch may be empty only as `{"messages":[]}`. */
int json_form_read_batch(struct bytes body, const struct message_limits *limits,
                         struct publication *out, struct error *err);
