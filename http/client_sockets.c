#include "http/client_sockets.h"

#include <string.h>
#include <unistd.h>

#include "base/memory.h"

struct socket_watch {
    uv_poll_t poll;
    struct client_sockets *sockets;
    int socket;
    int events;
    bool is_wanted;
    /* Others, such as the resolver's or one that is still connecting, may be closed without a word
     * to us, so they are watched no longer than libcurl asks. */
    bool is_connected;
};

static struct socket_watch *find_watch(const struct client_sockets *sockets, int socket)
{
    return (size_t)socket < sockets->capacity ? sockets->watches[socket] : NULL;
}

static struct socket_watch *add_watch(struct client_sockets *sockets, int socket)
{
    struct socket_watch *watch = NEW(struct socket_watch);
    size_t known = sockets->capacity;

    if (uv_poll_init(sockets->loop, &watch->poll, socket) < 0) {
        free(watch);
        return NULL;
    }
    watch->poll.data = watch;
    watch->sockets = sockets;
    watch->socket = socket;
    sockets->watches = memory_grow(sockets->watches, &sockets->capacity, (size_t)socket + 1,
                                   sizeof(*sockets->watches));
    memset(sockets->watches + known, 0, (sockets->capacity - known) * sizeof(*sockets->watches));
    sockets->watches[socket] = watch;
    return watch;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void remove_watch(struct socket_watch *watch)
{
    if (watch == NULL)
        return;
    watch->sockets->watches[watch->socket] = NULL;
    uv_close((uv_handle_t *)&watch->poll, on_closed);
}

int client_sockets_close(struct client_sockets *sockets, int socket)
{
    remove_watch(find_watch(sockets, socket));
    return close(socket);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct socket_watch *watch = handle->data;
    struct client_sockets *sockets = watch->sockets;

    if (status < 0 || !watch->is_wanted) {
        uv_poll_stop(handle);
        watch->events = 0;
    }
    if (!watch->is_wanted)
        return;
    /* After an error, libcurl finds the cause, and any answer before it, by using the socket. */
    if (status < 0)
        events = UV_READABLE | UV_WRITABLE;
    sockets->ready(sockets->context, watch->socket,
                   (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                       (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
    /* libuv stops watching at an error, but libcurl may have more to read. A closed handle is
     * freed only later in this turn of the loop. */
    if (status < 0 && watch->is_wanted && watch->events == 0 &&
        !uv_is_closing((uv_handle_t *)handle)) {
        watch->events = UV_READABLE;
        uv_poll_start(handle, watch->events, on_ready);
    }
}

int client_sockets_open(struct client_sockets *sockets, const struct curl_sockaddr *address)
{
    int opened = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    struct socket_watch *watch = opened >= 0 ? find_watch(sockets, opened) : NULL;

    /* The next address to try can get the number of the one that just failed. libcurl then sees no
     * change, but the kernel has forgotten the watch. */
    if (watch != NULL) {
        uv_poll_stop(&watch->poll);
        watch->events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(&watch->poll, watch->events, on_ready);
    }
    return opened;
}

void client_sockets_watch(struct client_sockets *sockets, int socket, int wanted, bool is_connected)
{
    struct socket_watch *watch = find_watch(sockets, socket);

    if (wanted == CURL_POLL_REMOVE) {
        if (watch != NULL && watch->is_connected)
            watch->is_wanted = false;
        else
            remove_watch(watch);
        return;
    }
    if (watch == NULL)
        watch = add_watch(sockets, socket);
    if (watch == NULL)
        return; /* The call times out. */
    int events =
        (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);

    watch->is_wanted = true;
    watch->is_connected = watch->is_connected || is_connected;
    if (events != watch->events)
        uv_poll_start(&watch->poll, events, on_ready);
    watch->events = events;
}

void client_sockets_free(struct client_sockets *sockets)
{
    for (size_t i = 0; i < sockets->capacity; i++)
        remove_watch(sockets->watches[i]);
    free(sockets->watches);
}
