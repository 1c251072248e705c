/* Baseline: libmicrohttpd and librdkafka with nothing between them. It puts the body of each POST
 * to `port` in `topic`, under its Outrider-Key, and answers 202 while that is still only in memory.
 */
#include <microhttpd.h>

#include "base/memory.h"
#include "tests/bench/tools/kafka_client.h"
#include "tests/bench/tools/tool.h"
#include "tests/bench/tools/wire.h"

struct gateway {
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
    struct MHD_Response *accepted;
};

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *part, size_t *part_size, void **request)
{
    const struct gateway *gateway = context;
    struct buffer *body = *request;

    (void)path;
    (void)version;
    if (body == NULL) {
        *request = NEW(struct buffer);
        return MHD_YES;
    }
    if (*part_size > 0) {
        buffer_append(body, bytes_at(part, *part_size));
        *part_size = 0;
        return MHD_YES;
    }
    if (strcmp(method, MHD_HTTP_METHOD_POST) == 0) {
        const char *key = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Outrider-Key");

        kafka_client_produce(gateway->producer, gateway->topic, bytes_of(key), buffer_bytes(body));
    }
    return MHD_queue_response(connection, MHD_HTTP_ACCEPTED, gateway->accepted);
}

static void on_finished(void *context, struct MHD_Connection *connection, void **request,
                        enum MHD_RequestTerminationCode why)
{
    (void)context;
    (void)connection;
    (void)why;
    if (*request != NULL)
        buffer_free(*request);
    free(*request);
    *request = NULL;
}

int main(int count, char **arguments)
{
    uint16_t port = (uint16_t)tool_number(arguments, "port");
    struct sockaddr_in address = wire_loopback(port);
    struct gateway gateway = {
        .producer = kafka_client_producer(arguments),
        .accepted = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT),
    };

    (void)count;
    gateway.topic = kafka_client_topic(gateway.producer, bytes_of(tool_text(arguments, "topic")));
    if (MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ERROR_LOG, port, NULL, NULL,
                         on_request, &gateway, MHD_OPTION_SOCK_ADDR, &address,
                         MHD_OPTION_NOTIFY_COMPLETED, on_finished, NULL, MHD_OPTION_END) == NULL)
        tool_fail("could not listen on port %d", port);
    for (;;)
        rd_kafka_poll(gateway.producer, -1);
}
