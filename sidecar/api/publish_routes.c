#include "sidecar/api/publish_routes.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "sidecar/message/http_form.h"
#include "sidecar/publish/submission.h"

#define WAIT_PRESET_MS (10 * SECOND_MS)
#define WAIT_MAX_MS (5 * MINUTE_MS)

struct routes {
    struct publisher *publisher;
    const struct message_limits *limits;
};

struct call {
    struct http_request *request;
    bool is_batch;
    bool confirm;
    uint64_t wait_ms;
    struct submission *submission; /* While it waits for Kafka. */
};

/* Written by hand: it is the answer to nearly every request, and ids need no escaping. */
static void append_ids(struct buffer *out, const struct receipt *receipts, size_t count)
{
    buffer_append(out, BYTES("\"ids\":["));
    for (size_t i = 0; i < count; i++) {
        buffer_append(out, i == 0 ? BYTES("\"") : BYTES(",\""));
        buffer_append(out, id_bytes(&receipts[i].id));
        buffer_append_byte(out, '"');
    }
    buffer_append_byte(out, ']');
}

static void append_receipt(struct buffer *out, const struct receipt *receipt)
{
    buffer_append(out, BYTES("{\"id\":\""));
    buffer_append(out, id_bytes(&receipt->id));
    buffer_append_byte(out, '"');
    if (receipt->topic != NULL) {
        buffer_append(out, BYTES(",\"topic\":\""));
        buffer_append(out, bytes_of(receipt->topic));
        buffer_append_byte(out, '"');
    }
    if (receipt->state == STATE_PUBLISHED) {
        buffer_append(out, BYTES(",\"partition\":"));
        buffer_append_number(out, receipt->partition);
        buffer_append(out, BYTES(",\"offset\":"));
        buffer_append_number(out, receipt->offset);
    } else if (receipt->state == STATE_DEAD) {
        buffer_append(out, BYTES(",\"state\":\"dead\",\"error\":"));
        json_append(out, json_readable(bytes_of(receipt->error)));
    }
    buffer_append_byte(out, '}');
}

static void append_batch(struct buffer *out, const struct receipt *receipts, size_t count,
                         bool confirmed)
{
    buffer_append_byte(out, '{');
    append_ids(out, receipts, count);
    if (confirmed) {
        buffer_append(out, BYTES(",\"messages\":["));
        for (size_t i = 0; i < count; i++) {
            if (i > 0)
                buffer_append_byte(out, ',');
            append_receipt(out, &receipts[i]);
        }
        buffer_append_byte(out, ']');
    }
    buffer_append_byte(out, '}');
}

static void on_done(void *context, const struct receipt *receipts, size_t count,
                    const struct error *err)
{
    CLEANUP(release_memory) struct call *call = context;
    struct buffer body = {0};

    if (err != NULL) {
        http_reply_problem(call->request, err, NULL);
        return;
    }
    if (call->is_batch)
        append_batch(&body, receipts, count, call->confirm);
    else
        append_receipt(&body, &receipts[0]);
    http_reply(call->request, call->confirm ? 200 : 202, "application/json", &body);
}

static json_t *ids_of(const struct receipt *receipts, size_t count, bool is_batch)
{
    if (!is_batch)
        return json_pack("{ss}", "id", receipts[0].id.text);
    json_t *ids = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(ids, json_string(receipts[i].id.text));
    return json_pack("{so}", "ids", ids);
}

/* Never a 503, which would say that nothing was stored. */
static void on_interrupted(void *context, enum http_interruption why)
{
    CLEANUP(release_memory) struct call *call = context;
    size_t count = 0;
    const struct receipt *receipts = submission_receipts(call->submission, &count);
    const char *trouble = submission_trouble(call->submission);
    struct error err;

    error_set(&err, ERROR_TIMEOUT,
              "Kafka gave no confirmation %s%s%s%s. Sending goes on from the journal; an "
              "Idempotency-Key makes a retry safe",
              why == HTTP_SERVER_STOPPING ? "before this sidecar stopped" : "within ",
              why == HTTP_SERVER_STOPPING ? "" : duration_format(call->wait_ms).text,
              trouble != NULL ? ": " : "", trouble != NULL ? trouble : "");
    http_reply_problem(call->request, &err, ids_of(receipts, count, call->is_batch));
    submission_leave(call->submission);
}

static void on_copied(void *context)
{
    const struct call *call = context;

    http_free_body(call->request);
}

static void on_waiting(void *context, struct submission *submission)
{
    struct call *call = context;

    call->submission = submission;
    http_drop_body(call->request);
    http_wait(call->request, call->wait_ms, on_interrupted, call);
}

static int read_query(struct call *call, const struct routes *routes, struct error *err)
{
    struct bytes confirm = http_query_value(call->request, "confirm");

    call->confirm = bytes_equal_any_case(confirm, BYTES("kafka"));
    if (!call->confirm && !bytes_is_null(confirm) &&
        !bytes_equal_any_case(confirm, BYTES("journal")))
        return error_set(err, ERROR_INVALID, "confirm is \"kafka\" or \"journal\", not \"%.*s\"",
                         BYTES_PRINTF(bytes_first(confirm, 64)));
    call->confirm |= publisher_is_ephemeral(routes->publisher);
    return http_query_duration(call->request, "wait", WAIT_MAX_MS, &call->wait_ms, err);
}

static int read_messages(const struct call *call, const struct message_limits *limits,
                         struct publication *out, struct error *err)
{
    struct http_headers headers = http_request_headers(call->request);
    struct bytes body = http_body(call->request);

    if (call->is_batch)
        return http_form_read_batch(headers, body, limits, out, err);
    return http_form_read(http_path_value(call->request, "topic"), headers, body, limits, out, err);
}

static int submit(struct call *call, const struct routes *routes, struct error *err)
{
    CLEANUP(publication_free) struct publication publication = {0};

    if (read_query(call, routes, err) < 0 ||
        read_messages(call, routes->limits, &publication, err) < 0)
        return -1;
    return submission_start(routes->publisher, &publication,
                            &(struct submission_options){call->is_batch, call->confirm, on_copied,
                                                         on_waiting, on_done, call},
                            err);
}

static void publish(const struct routes *routes, struct http_request *request, bool is_batch)
{
    struct call *call = NEW(struct call);
    struct error err;

    *call = (struct call){.request = request, .is_batch = is_batch, .wait_ms = WAIT_PRESET_MS};
    if (submit(call, routes, &err) < 0)
        on_done(call, NULL, 0, &err);
}

static void publish_one(void *context, struct http_request *request)
{
    publish(context, request, false);
}

static void publish_batch(void *context, struct http_request *request)
{
    publish(context, request, true);
}

static void abandon(void *context, struct http_request *request)
{
    const struct routes *routes = context;
    struct bytes topic = http_path_value(request, "topic");
    struct error err;

    if (topic_check(topic, &err) < 0) {
        http_reply_problem(request, &err, NULL);
        return;
    }
    http_reply_json(request, 202,
                    json_pack("{so sI}", "topic", json_readable(topic), "messages",
                              (json_int_t)publisher_abandon(routes->publisher, topic)));
}

void publish_routes_add(struct http_server *server, struct publisher *publisher,
                        const struct message_limits *limits)
{
    static const char *const query[] = {"confirm", "wait", NULL};
    static const struct http_route single[] = {
        {"POST", "/v1/topics/{topic}/messages", publish_one, query},
        {"POST", "/v1/topics/{topic}/abandon", abandon},
        {0},
    };
    static const struct http_route batch[] = {
        {"POST", "/v1/messages", publish_batch, query},
        {0},
    };
    struct routes *routes = NEW(struct routes);

    *routes = (struct routes){publisher, limits};
    http_server_route(server, single, MIN(limits->message_size, limits->request_size), routes);
    http_server_route(server, batch, limits->request_size, routes);
}
