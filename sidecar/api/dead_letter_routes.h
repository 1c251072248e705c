/* The routes under /v1/dead-letters. */
#pragma once

#include "http/server.h"
#include "sidecar/deadletter/dead_letters.h"

struct message_limits;

/* After dead_letters_start. */
void dead_letter_routes_add(struct http_server *server, struct dead_letters *letters,
                            const struct message_limits *limits);
