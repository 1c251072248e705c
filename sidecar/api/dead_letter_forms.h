/* How dead letters, filters, cursors and bulk orders are written in HTTP. Loop thread only. */
#pragma once

#include "http/server.h"
#include "sidecar/deadletter/jobs.h"
#include "sidecar/message/json_form.h"

/* The names of the filters, for a route's list of query parameters. */
#define LETTER_FILTER_NAMES                                                                        \
    "subscription", "topic", "key", "key_base64", "error", "group", "source", "since", "until"

/* The caller frees the filter, whatever the outcome. */
int letter_filter_from_query(const struct http_request *request, struct letter_filter *out,
                             struct error *err);
/* From the query and a JSON body together. The caller sets the action, and frees the filter. */
int letter_order_from_request(const struct http_request *request, struct letter_order *out,
                              struct error *err);

/* Null or empty bytes give the start. */
int letter_cursor_parse(struct bytes text, struct letter_cursor *out, struct error *err);

void letter_page_write(struct buffer *out, const struct letter_page *page,
                       const struct letter_desk *desk);
void letter_write(struct buffer *out, const struct letter *letter, enum payload_encoding encoding,
                  const struct letter_desk *desk);
