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
    bool is_connection; /* Others, such as the resolver's, are closed without a word to us. */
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

int client_sockets_open(struct client_sockets *sockets, const struct curl_sockaddr *address)
{
    int opened = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);

    if (opened < 0)
        return -1;
    struct socket_watch *watch = add_watch(sockets, opened);

    if (watch == NULL) {
        close(opened);
        return -1;
    }
    watch->is_connection = true;
    return opened;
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

int client_sockets_watch(CURL *easy, curl_socket_t socket, int wanted, void *context, void *unused)
{
    struct socket_watch *watch = find_watch(context, socket);

    (void)easy;
    (void)unused;
    if (wanted == CURL_POLL_REMOVE) {
        if (watch != NULL && watch->is_connection)
            watch->is_wanted = false;
        else
            remove_watch(watch);
        return 0;
    }
    if (watch == NULL)
        watch = add_watch(context, socket);
    if (watch == NULL)
        return 0; /* The call times out. An error here would end all calls. */
    int events =
        (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);

    watch->is_wanted = true;
    if (events != watch->events)
        uv_poll_start(&watch->poll, events, on_ready);
    watch->events = events;
    return 0;
}

void client_sockets_free(struct client_sockets *sockets)
{
    for (size_t i = 0; i < sockets->capacity; i++)
        remove_watch(sockets->watches[i]);
    free(sockets->watches);
}
