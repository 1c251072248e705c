/* The routes that publish, and the one that abandons a topic. */
#pragma once

#include "http/server.h"
#include "sidecar/message/limits.h"
#include "sidecar/publish/publisher.h"

/* `limits` must last as long as the server. */
void publish_routes_add(struct http_server *server, struct publisher *publisher,
                        const struct message_limits *limits);
