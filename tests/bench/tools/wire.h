/* Just enough HTTP/1.1 for a load generator and a service that leave the processor to the
 * contestant: one read and one write a message, on loopback, without pipelining. */
#pragma once

#include <netinet/in.h>

#include "base/buffer.h"

struct wire {
    int socket;
    struct buffer received;
    struct bytes head; /* These two are set from WIRE_WHOLE until the next wire_receive. */
    struct bytes body; /* A chunked one keeps its framing. */
};

enum wire_progress {
    WIRE_PARTIAL,
    WIRE_WHOLE,
    WIRE_CLOSED,
};

struct sockaddr_in wire_loopback(uint16_t port);

/* Adds `descriptor` to an epoll set, for reading. */
void wire_watch(int epoll, int descriptor, void *context);

/* Takes over a connected socket. A read or write that blocks for a minute fails. */
void wire_open(struct wire *wire, int socket);
void wire_connect(struct wire *wire, uint16_t port);
void wire_close(struct wire *wire);

/* Reads once, and blocks unless the socket is readable. */
enum wire_progress wire_receive(struct wire *wire);

/* Blocks until the kernel has all of it. False if the other end has left. */
bool wire_send(const struct wire *wire, struct bytes message);

/* The value of a header of the whole message, or null. `name` includes the colon. */
struct bytes wire_header(const struct wire *wire, struct bytes name);
