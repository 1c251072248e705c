/* Watches libcurl's sockets on the event loop. Nothing outside http/ includes this.
 *
 * libcurl asks to watch a connection when a call starts, and to stop when it ends. Obeying would
 * cost two system calls a call, so a connection stays watched until it has something to say while
 * no call is using it. */
#pragma once

#include <curl/curl.h>
#include <uv.h>

#include "base/common.h"

/* The caller fills in the first three members, and zeroes the rest. */
struct client_sockets {
    uv_loop_t *loop;
    void (*ready)(void *context, int socket, int curl_events);
    void *context;

    struct socket_watch **watches; /* By descriptor. */
    size_t capacity;
};

/* Opens and closes the socket of a connection. Opening returns -1 on failure. */
int client_sockets_open(struct client_sockets *sockets, const struct curl_sockaddr *address);
int client_sockets_close(struct client_sockets *sockets, int socket);

/* For libcurl's socket callback. `is_connected` says that a request has gone over the socket. */
void client_sockets_watch(struct client_sockets *sockets, int socket, int wanted,
                          bool is_connected);

void client_sockets_free(struct client_sockets *sockets);
