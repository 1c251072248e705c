/* A cooperative member keeps its partitions while it joins. A commit sent behind the join carries
 * the old generation, and before librdkafka 2.10 that costs the assignment. The library announces
 * no join, so this watches its requests, and holds commits whenever one is under way or may be
 * next. */
#include "sidecar/kafka/member.h"

#include "base/clock.h"

enum {
    JOIN_GROUP_API_KEY = 11,
    HEARTBEAT_API_KEY = 12,
    JOIN_MENDED_VERSION = 0x020a0000,
    JOIN_LAG_MS = 60,   /* From the cause of a join until it is seen, on a busy machine. */
    HOLD_MAX_MS = 1000, /* So that frequent or slow heartbeats cannot stop commits. */
};

static rd_kafka_resp_err_t on_request(rd_kafka_t *client, int socket, const char *broker,
                                      int32_t broker_id, int16_t api_key, int16_t api_version,
                                      int32_t correlation_id, size_t size, void *context)
{
    struct kafka_consumer *consumer = kafka_handle_context(rd_kafka_opaque(client));

    (void)socket, (void)broker, (void)broker_id, (void)api_version;
    (void)correlation_id, (void)size, (void)context;
    if (api_key == JOIN_GROUP_API_KEY)
        consumer->join.in_flight = true;
    else if (api_key == HEARTBEAT_API_KEY)
        consumer->join.likely_until_ms = clock_steady_ms() + HOLD_MAX_MS;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* A heartbeat's answer is what tells a member to join. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *client, int socket, const char *broker,
                                       int32_t broker_id, int16_t api_key, int16_t api_version,
                                       int32_t correlation_id, size_t size, int64_t round_trip,
                                       rd_kafka_resp_err_t code, void *context)
{
    (void)socket, (void)broker, (void)broker_id, (void)api_version;
    (void)correlation_id, (void)size, (void)round_trip, (void)code, (void)context;
    if (api_key == HEARTBEAT_API_KEY)
        join_expect(kafka_handle_context(rd_kafka_opaque(client)));
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new_client(rd_kafka_t *client, const rd_kafka_conf_t *conf,
                                         void *context, char *reason, size_t reason_size)
{
    (void)conf, (void)context, (void)reason, (void)reason_size;
    rd_kafka_interceptor_add_on_response_received(client, "joins", on_response, NULL);
    return rd_kafka_interceptor_add_on_request_sent(client, "joins", on_request, NULL);
}

void join_watch(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_interceptor_add_on_new(conf, "joins", on_new_client, NULL);
}

void join_expect(struct kafka_consumer *consumer)
{
    consumer->join.likely_until_ms = clock_steady_ms() + JOIN_LAG_MS;
}

bool join_may_be_next(struct kafka_consumer *consumer)
{
    uint64_t now_ms = clock_steady_ms();
    /* None starts while a rebalance waits for its answer. */
    bool likely = consumer->group.cooperative && rd_kafka_version() < JOIN_MENDED_VERSION &&
                  consumer->group.revoking == NULL && now_ms < consumer->join.likely_until_ms;

    if (likely && consumer->join.held_since_ms == 0)
        consumer->join.held_since_ms = now_ms;
    if (likely && now_ms - consumer->join.held_since_ms < HOLD_MAX_MS)
        return true;
    consumer->join.held_since_ms = 0;
    return false;
}
