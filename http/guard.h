/* Decides from its headers whether a request is let in. It does no I/O.
 *
 * A web page can make a browser call a port on localhost: directly, which shows in Origin, or
 * through a name of its own that it points at 127.0.0.1, which shows in Host. */
#pragma once

#include "base/settings.h"
#include "http/headers.h"
#include "http/problem.h"

enum reach {
    REACH_LOOPBACK,
    REACH_UNIX_SOCKET, /* Its clients make up a Host. */
    REACH_NETWORK,     /* Any IP address may be this machine's. */
};

struct guard {
    enum reach reach;
    struct texts allowed_hosts;
    struct bytes token; /* Or empty. */
};

/* Refuses with 401 or 403. */
int guard_check(const struct guard *guard, struct http_headers headers, struct refusal *refusal);

/* The `check` of an allowed host. */
int guard_check_host_setting(const char *name, const char *value, struct error *err);
