#include "sidecar/kafka/watch.h"

#include "base/memory.h"

struct kafka_watch {
    uv_async_t wake;
    rd_kafka_queue_t *queue;
    done_fn *ready;
    void *context;
};

/* On a thread of librdkafka's, which holds the queue's lock. */
static void on_filled(rd_kafka_t *client, void *context)
{
    struct kafka_watch *watch = context;

    (void)client;
    uv_async_send(&watch->wake);
}

static void on_wake(uv_async_t *wake)
{
    struct kafka_watch *watch = wake->data;

    watch->ready(watch->context);
}

struct kafka_watch *kafka_watch_new(uv_loop_t *loop, rd_kafka_queue_t *queue, done_fn *ready,
                                    void *context)
{
    struct kafka_watch *watch = NEW(struct kafka_watch);

    *watch = (struct kafka_watch){.queue = queue, .ready = ready, .context = context};
    uv_async_init(loop, &watch->wake, on_wake);
    watch->wake.data = watch;
    rd_kafka_queue_cb_event_enable(queue, on_filled, watch);
    uv_async_send(&watch->wake);
    return watch;
}

static void on_closed(uv_handle_t *wake)
{
    free(wake->data);
}

void kafka_watch_free(struct kafka_watch *watch)
{
    if (watch == NULL)
        return;
    rd_kafka_queue_cb_event_enable(watch->queue, NULL, NULL);
    uv_close((uv_handle_t *)&watch->wake, on_closed);
}
