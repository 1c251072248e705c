#include "http/linger.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/timer.h"

enum {
    LINGER_MS = 10000,
    LINGERING_MAX = 128
};

struct lingerer {
    uv_poll_t input;
    struct timer *deadline;
    int socket;
    size_t *count;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void finish(void *context)
{
    struct lingerer *linger = context;

    --*linger->count;
    timer_free(linger->deadline);
    uv_close((uv_handle_t *)&linger->input, on_closed);
    close(linger->socket);
}

static void on_input(uv_poll_t *handle, int status, int events)
{
    struct lingerer *linger = handle->data;
    char dropped[64 * KIB];
    ssize_t size = recv(linger->socket, dropped, sizeof(dropped), MSG_DONTWAIT);

    (void)events;
    if (status < 0 || size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        finish(linger);
}

void linger_start(uv_loop_t *loop, int socket, size_t *count)
{
    int duplicate = *count < LINGERING_MAX ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;

    if (duplicate < 0)
        return;
    struct lingerer *linger = NEW(struct lingerer);

    if (uv_poll_init(loop, &linger->input, duplicate) < 0) {
        close(duplicate);
        free(linger);
        return;
    }
    ++*count;
    linger->input.data = linger;
    linger->socket = duplicate;
    linger->count = count;
    linger->deadline = timer_new(loop, finish, linger);
    timer_start(linger->deadline, LINGER_MS);
    uv_poll_start(&linger->input, UV_READABLE, on_input);
}
