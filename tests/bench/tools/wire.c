#include "tests/bench/tools/wire.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/bench/tools/tool.h"

struct sockaddr_in wire_loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

void wire_watch(int epoll, int descriptor, void *context)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = context};

    tool_check(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event), "watch a descriptor");
}

void wire_open(struct wire *wire, int socket)
{
    struct timeval patience = {.tv_sec = 60};
    int on = 1;

    *wire = (struct wire){.socket = socket};
    tool_check(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "set TCP_NODELAY");
    tool_check(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience),
               "set a timeout");
    tool_check(setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience),
               "set a timeout");
}

void wire_connect(struct wire *wire, uint16_t port)
{
    struct sockaddr_in address = wire_loopback(port);

    wire_open(wire, tool_check(socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
    tool_check(connect(wire->socket, (struct sockaddr *)&address, sizeof address), "connect");
}

void wire_close(struct wire *wire)
{
    close(wire->socket);
    buffer_free(&wire->received);
    wire->socket = -1;
}

struct bytes wire_header(const struct wire *wire, struct bytes name)
{
    for (struct bytes rest = wire->head; !bytes_is_null(rest);) {
        struct bytes line = bytes_split(&rest, '\n');

        if (bytes_start_with_any_case(line, name))
            return bytes_trim(bytes_after(line, name.size));
    }
    return BYTES_NULL;
}

static bool body_is_whole(const struct wire *wire)
{
    const struct bytes last_chunk = BYTES("\r\n0\r\n\r\n");
    struct bytes all = buffer_bytes(&wire->received);
    uint64_t size = 0;

    if (bytes_to_number(wire_header(wire, BYTES("content-length:")), UINT64_MAX, &size))
        return wire->body.size >= size;
    return bytes_is_null(wire_header(wire, BYTES("transfer-encoding:"))) ||
           bytes_equal(bytes_after(all, all.size - last_chunk.size), last_chunk);
}

enum wire_progress wire_receive(struct wire *wire)
{
    struct buffer *received = &wire->received;
    char *room = buffer_reserve(received, 4 * KIB);
    ssize_t size = recv(wire->socket, room, received->capacity - received->size, 0);

    if (size <= 0)
        return WIRE_CLOSED;
    received->size += (size_t)size;

    const char *gap = memmem(received->data, received->size, "\r\n\r\n", 4);
    if (gap == NULL)
        return WIRE_PARTIAL;
    wire->head = bytes_at(received->data, (size_t)(gap - received->data));
    wire->body = bytes_after(buffer_bytes(received), wire->head.size + 4);
    if (!body_is_whole(wire))
        return WIRE_PARTIAL;
    received->size = 0;
    return WIRE_WHOLE;
}

bool wire_send(const struct wire *wire, struct bytes message)
{
    return send(wire->socket, message.data, message.size, MSG_NOSIGNAL) == (ssize_t)message.size;
}
