/* The routes under /v1/transactions. Loop thread only. */
#pragma once

#include "http/server.h"
#include "sidecar/transaction/transactions.h"

void transaction_routes_add(struct http_server *server, struct transactions *transactions,
                            const struct message_limits *limits);
