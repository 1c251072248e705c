/* Where a server listens: "127.0.0.1:7600", "localhost:7600", "[::1]:7600", ":7600" for every IPv4
 * interface, or "unix:/run/outrider/api.sock". Port 0 asks for any free port. Any thread. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

struct http_address {
    struct sockaddr_storage socket;
    socklen_t size;
};

struct http_address_text {
    char text[128];
};

int http_address_parse(const char *text, struct http_address *out, struct error *err);
struct http_address_text http_address_format(const struct http_address *address);

/* Suits the `check` of a setting. */
int http_address_check(const char *name, const char *value, struct error *err);

/* Whether only this machine or pod can reach it: loopback, or a Unix socket. */
bool http_address_is_local(const struct http_address *address);

/* The file of a Unix socket, or NULL. */
const char *http_address_path(const struct http_address *address);

/* Returns a listening socket that does not block, and puts the real port in `*address`. It replaces
 * a socket file that nothing listens on, and no other file. */
int http_address_listen(struct http_address *address, struct error *err);
