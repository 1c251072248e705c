/* GET /v1/messages/{id}: follows a message from the journal to a consumer's ack. */
#pragma once

#include "http/server.h"
#include "sidecar/deadletter/dead_letters.h"
#include "sidecar/deliver/subscriptions.h"
#include "sidecar/kafka/admin.h"
#include "sidecar/publish/publisher.h"

struct message_route_parts {
    struct publisher *publisher;
    struct kafka_admin *admin;
    struct subscriptions *subscriptions;
    struct dead_letters *letters;
};

void message_routes_add(struct http_server *server, const struct message_route_parts *parts);
