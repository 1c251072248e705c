#include "sidecar/api/ops_routes.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

enum {
    BODY_SIZE_MAX = 1024
};

struct ops {
    struct ops_parts parts;
    enum ops_state state;
    int64_t started_at_ms;
};

/* It outlives its request if the client leaves. */
struct quiesce_call {
    struct ops *ops;
    struct http_request *request;
};

static const char *const state_names[] = {
    [OPS_RUNNING] = "running",   [OPS_QUIESCING] = "quiescing", [OPS_QUIESCED] = "quiesced",
    [OPS_STOPPING] = "stopping", [OPS_DRAINING] = "stopping",   [OPS_CLOSING] = "stopping",
};

static const struct metric build_info = {"outrider_build_info", METRIC_GAUGE,
                                         "Always 1, labelled with the version.", "version"};
static const struct metric start_time = {"process_start_time_seconds", METRIC_GAUGE,
                                         "When the process started, in seconds since 1970."};
static const struct metric cpu_time = {"process_cpu_seconds_total", METRIC_COUNTER,
                                       "Processor time used, in user space and in the kernel."};
static const struct metric resident_memory = {"process_resident_memory_bytes", METRIC_GAUGE,
                                              "Memory in use."};

void ops_advance(struct ops *ops, enum ops_state state)
{
    ops->state = MAX(ops->state, state);
}

static void refuse_as_stopping(struct http_request *request)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the sidecar is stopping");
    http_reply_problem(request, &err, NULL);
}

static void on_health(void *context, struct http_request *request)
{
    (void)context;
    http_reply_bytes(request, 200, "text/plain", BYTES("ok\n"));
}

/* Neither Kafka nor a full journal counts: taking the pod out of service would mend neither. */
static void on_ready(void *context, struct http_request *request)
{
    const struct ops *ops = context;

    if (ops->state >= OPS_DRAINING)
        refuse_as_stopping(request);
    else
        on_health(context, request);
}

static double seconds_of(uv_timeval_t time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void add_process_metrics(const struct ops *ops, struct metrics *out)
{
    uv_rusage_t usage;
    size_t resident_size = 0;

    metrics_add(out, &build_info, OUTRIDER_VERSION, 1);
    metrics_add(out, &start_time, NULL, (double)ops->started_at_ms / 1000);
    if (uv_getrusage(&usage) == 0)
        metrics_add(out, &cpu_time, NULL, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    if (uv_resident_set_memory(&resident_size) == 0)
        metrics_add(out, &resident_memory, NULL, (double)resident_size);
}

static void on_metrics(void *context, struct http_request *request)
{
    const struct ops *ops = context;
    const struct ops_parts *parts = &ops->parts;
    struct metrics metrics = {0};
    struct buffer text = {0};

    if (ops->state == OPS_CLOSING) {
        refuse_as_stopping(request);
        return;
    }
    store_metrics(parts->store, &metrics);
    publisher_metrics(parts->publisher, &metrics);
    kafka_writer_metrics(parts->writer, &metrics);
    subscriptions_metrics(parts->subscriptions, &metrics);
    dead_letters_metrics(parts->dead_letters, &metrics);
    outbox_metrics(parts->outbox, &metrics);
    transactions_metrics(parts->transactions, &metrics);
    http_server_metrics(parts->api, &metrics);
    add_process_metrics(ops, &metrics);
    metrics_finish(&metrics, &text);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}

static void on_status(void *context, struct http_request *request)
{
    const struct ops *ops = context;
    const struct ops_parts *parts = &ops->parts;
    json_t *status =
        json_pack("{ss ss ss so}", "app", parts->app, "version", OUTRIDER_VERSION, "state",
                  state_names[ops->state], "started_at", json_time(ops->started_at_ms));

    json_object_set_new(status, "journal", store_status(parts->store));
    json_object_set_new(status, "publish", publisher_status(parts->publisher));
    json_object_set_new(status, "kafka", kafka_writer_status(parts->writer));
    json_object_set_new(status, "subscriptions", subscriptions_status(parts->subscriptions));
    json_object_set_new(status, "dead_letters", dead_letters_status(parts->dead_letters));
    json_object_set_new(status, "outbox", outbox_status(parts->outbox));
    json_object_set_new(status, "transactions", transactions_status(parts->transactions));
    json_object_set_new(status, "http", http_server_status(parts->api));
    http_reply_json(request, 200, status);
}

static void on_quiesced(void *context)
{
    struct quiesce_call *call = context;

    if (call->ops->state < OPS_QUIESCED)
        log_info("quiesced: nothing more is delivered, and publishing stays open");
    ops_advance(call->ops, OPS_QUIESCED);
    if (call->request != NULL)
        http_reply_json(call->request, 200, json_pack("{ss}", "state", state_names[OPS_QUIESCED]));
    free(call);
}

static void on_quiesce_interrupted(void *context, enum http_interruption why)
{
    struct quiesce_call *call = context;
    struct http_request *request = call->request;
    struct error err;

    (void)why;
    call->request = NULL;
    error_set(&err, ERROR_TIMEOUT, "the sidecar is still quiescing, and starts no more deliveries");
    http_reply_problem(request, &err, NULL);
}

static void on_quiesce(void *context, struct http_request *request)
{
    struct ops *ops = context;
    uint64_t timeout_ms = ops->parts.quiesce_timeout_ms;
    struct error err;

    if (http_query_duration(request, "timeout", 24 * HOUR_MS, &timeout_ms, &err) < 0) {
        http_reply_problem(request, &err, NULL);
        return;
    }
    struct quiesce_call *call = NEW(struct quiesce_call);

    *call = (struct quiesce_call){.ops = ops, .request = request};
    ops_advance(ops, OPS_QUIESCING);
    http_wait(request, timeout_ms + SECOND_MS, on_quiesce_interrupted, call);
    subscriptions_quiesce(ops->parts.subscriptions, timeout_ms, on_quiesced, call);
}

static const struct http_route probe_routes[] = {
    {"GET", "/healthz", on_health},
    {"GET", "/readyz", on_ready},
    {0},
};

static const struct http_route metrics_routes[] = {
    {"GET", "/metrics", on_metrics},
    {0},
};

static const struct http_route api_routes[] = {
    {"GET", "/v1/status", on_status},
    {"POST", "/v1/quiesce", on_quiesce, (const char *const[]){"timeout", NULL}},
    {0},
};

struct ops *ops_routes_add(const struct ops_parts *parts)
{
    struct ops *ops = NEW(struct ops);

    *ops = (struct ops){.parts = *parts, .started_at_ms = clock_wall_ms()};
    http_server_route(parts->probes, probe_routes, BODY_SIZE_MAX, ops);
    http_server_route(parts->probes, metrics_routes, BODY_SIZE_MAX, ops);
    http_server_route(parts->api, probe_routes, BODY_SIZE_MAX, ops);
    http_server_route(parts->api, api_routes, BODY_SIZE_MAX, ops);
    return ops;
}
