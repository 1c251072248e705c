/* Closing a socket with unread input resets it, and a client that is still sending then never sees
 * the answer. So after an early refusal, the rest of the request is read and dropped here, until
 * the client closes or a few seconds pass. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/common.h"

/* Works on a duplicate of `socket`, which the caller still closes. `*count` is of the sockets that
 * linger, and bounds them. */
void linger_start(uv_loop_t *loop, int socket, size_t *count);
