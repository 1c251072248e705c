/* The routes under /v1/subscriptions: status, pull, ack, nack, extend, pause and resume. */
#pragma once

#include "http/server.h"
#include "sidecar/deliver/subscriptions.h"

struct message_limits;

void subscription_routes_add(struct http_server *server, struct subscriptions *subscriptions,
                             const struct message_limits *limits);
