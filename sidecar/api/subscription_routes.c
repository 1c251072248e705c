#include "sidecar/api/subscription_routes.h"

#include "base/clock.h"
#include "sidecar/api/subscription_receipts.h"
#include "sidecar/deliver/report.h"
#include "sidecar/message/json_form.h"
#include "sidecar/message/limits.h"
#include "sidecar/message/route.h"

enum {
    PULL_COUNT_PRESET = 100,
    PULL_COUNT_MAX = 10000,
    PULL_SIZE_PRESET = 4 * MIB,
    PULL_SIZE_MAX = 16 * MIB,
};

static const uint64_t PULL_WAIT_PRESET_MS = 20 * SECOND_MS;
static const uint64_t PULL_WAIT_MAX_MS = 5 * MINUTE_MS;

struct pull_reply {
    struct puller puller;
    struct http_request *request;
    enum payload_encoding encoding;
    const char *site;
    struct buffer body;
};

/* These two answer the request if they return NULL. */
static struct subscription *named_subscription(void *context, struct http_request *request)
{
    struct error err;
    struct subscription *found =
        subscriptions_find(context, http_path_value(request, "name"), &err);

    if (found == NULL)
        http_reply_problem(request, &err, NULL);
    return found;
}

static struct pull *named_pull(void *context, struct http_request *request)
{
    struct subscription *found = named_subscription(context, request);
    struct error err;

    if (found != NULL && found->pull == NULL) {
        error_set(&err, ERROR_CONFLICT,
                  "subscription %s is pushed or mirrored: remove `push` or `mirror` from its "
                  "settings to pull from it",
                  found->settings->name);
        http_reply_problem(request, &err, NULL);
    }
    return found != NULL ? found->pull : NULL;
}

static void handle_list(void *context, struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{so}", "subscriptions", subscriptions_status(context)));
}

static void reply_after(void (*action)(struct subscription *), void *context,
                        struct http_request *request)
{
    struct subscription *subscription = named_subscription(context, request);

    if (subscription == NULL)
        return;
    if (action != NULL)
        action(subscription);
    http_reply_json(request, 200, subscription_status(subscription));
}

static void handle_show(void *context, struct http_request *request)
{
    reply_after(NULL, context, request);
}

static void handle_pause(void *context, struct http_request *request)
{
    reply_after(subscription_pause, context, request);
}

static void handle_resume(void *context, struct http_request *request)
{
    reply_after(subscription_resume, context, request);
}

static void append_number_member(struct buffer *out, struct bytes opening, int64_t number)
{
    buffer_append(out, opening);
    buffer_append_number(out, number);
}

static void add_message(struct puller *puller, const struct delivery *delivery,
                        struct bytes receipt)
{
    struct pull_reply *reply = CONTAINER_OF(puller, struct pull_reply, puller);
    struct message original = delivery->message;
    struct bytes site = route_strip(&original, reply->site);
    const struct message *message = &original;
    struct buffer *out = &reply->body;

    buffer_append(out, puller->count > 1 ? BYTES(",{\"id\":") : BYTES("{\"id\":"));
    json_quote(out, message->id);
    buffer_append_byte(out, ',');
    json_form_write(out, message, reply->encoding);
    append_number_member(out, BYTES(",\"partition\":"), message->partition);
    append_number_member(out, BYTES(",\"offset\":"), delivery->offset);
    append_number_member(out, BYTES(",\"timestamp\":"), message->timestamp_ms);
    if (!bytes_is_null(site)) {
        buffer_append(out, BYTES(",\"site\":"));
        json_append(out, json_readable(site));
    }
    append_number_member(out, BYTES(",\"attempt\":"), delivery_attempt(delivery));
    if (delivery->replay != NULL)
        buffer_append(out, BYTES(",\"replay\":true"));
    buffer_append(out, BYTES(",\"receipt\":\""));
    buffer_append(out, receipt);
    buffer_append(out, BYTES("\"}"));
}

static void send_messages(struct puller *puller)
{
    struct pull_reply *reply = CONTAINER_OF(puller, struct pull_reply, puller);

    buffer_append(&reply->body, BYTES("]}\n"));
    http_reply(reply->request, 200, "application/json", &reply->body);
    free(reply);
}

static void on_pull_interrupted(void *context, enum http_interruption why)
{
    (void)why;
    pull_cancel(context);
    send_messages(context);
}

static void handle_pull(void *context, struct http_request *request)
{
    struct pull *pull = named_pull(context, request);
    uint64_t count_max = PULL_COUNT_PRESET;
    uint64_t size_max = PULL_SIZE_PRESET;
    uint64_t wait_ms = PULL_WAIT_PRESET_MS;
    enum payload_encoding encoding = ENCODING_FIRST_FIT;
    struct error err;

    if (pull == NULL)
        return;
    if (http_query_number(request, "max", 1, PULL_COUNT_MAX, &count_max, &err) < 0 ||
        http_query_number(request, "max_bytes", 1, PULL_SIZE_MAX, &size_max, &err) < 0 ||
        http_query_duration(request, "wait", PULL_WAIT_MAX_MS, &wait_ms, &err) < 0 ||
        payload_encoding_parse(http_query_value(request, "encoding"), &encoding, &err) < 0) {
        http_reply_problem(request, &err, NULL);
        return;
    }
    struct pull_reply *reply = NEW(struct pull_reply);

    *reply = (struct pull_reply){
        .puller = {count_max, size_max, add_message, send_messages},
        .request = request,
        .encoding = encoding,
    };
    buffer_append(&reply->body, BYTES("{\"messages\":["));
    reply->site = pull_site(pull);
    if (pull_request(pull, &reply->puller)) {
        send_messages(&reply->puller);
        return;
    }
    http_drop_body(request);
    http_wait(request, wait_ms, on_pull_interrupted, &reply->puller);
}

static struct outcome nack_outcome(const struct receipts *receipts)
{
    struct bytes preset = receipts->reject ? BYTES("rejected") : BYTES("nacked");

    return (struct outcome){
        .kind = receipts->reject ? OUTCOME_REJECTED : OUTCOME_FAILED,
        .error = receipts->error.size > 0 ? receipts->error : preset,
        .has_delay = receipts->has_duration,
        .delay_ms = receipts->duration_ms,
    };
}

static void handle_receipts(void *context, struct http_request *request,
                            enum receipts_action action)
{
    struct pull *pull = named_pull(context, request);
    CLEANUP(receipts_free) struct receipts receipts = {0};
    struct error err;

    if (pull == NULL)
        return;
    if (receipts_parse(&receipts, http_body(request), action, &err) < 0) {
        http_reply_problem(request, &err, NULL);
        return;
    }
    struct outcome outcome =
        action == RECEIPTS_NACK ? nack_outcome(&receipts) : (struct outcome){OUTCOME_ACKED};
    struct buffer body = {0};
    struct bytes receipt;
    struct bytes quoted;
    size_t stale_count = 0;

    buffer_append(&body, BYTES("{\"stale\":["));
    while (receipts_next(&receipts, &receipt, &quoted)) {
        if (action == RECEIPTS_EXTEND ? pull_extend(pull, receipt, receipts.duration_ms)
                                      : pull_settle(pull, receipt, &outcome))
            continue;
        if (stale_count++ > 0)
            buffer_append_byte(&body, ',');
        buffer_append(&body, quoted);
    }
    buffer_append(&body, BYTES("]}\n"));
    http_reply(request, 200, "application/json", &body);
}

static void handle_ack(void *context, struct http_request *request)
{
    handle_receipts(context, request, RECEIPTS_ACK);
}

static void handle_nack(void *context, struct http_request *request)
{
    handle_receipts(context, request, RECEIPTS_NACK);
}

static void handle_extend(void *context, struct http_request *request)
{
    handle_receipts(context, request, RECEIPTS_EXTEND);
}

void subscription_routes_add(struct http_server *server, struct subscriptions *subscriptions,
                             const struct message_limits *limits)
{
    static const char *const PULL_QUERY[] = {"max", "max_bytes", "wait", "encoding", NULL};
    static const struct http_route ROUTES[] = {
        {"GET", "/v1/subscriptions", handle_list},
        {"GET", "/v1/subscriptions/{name}", handle_show},
        {"POST", "/v1/subscriptions/{name}/pause", handle_pause},
        {"POST", "/v1/subscriptions/{name}/resume", handle_resume},
        {"POST", "/v1/subscriptions/{name}/pull", handle_pull, PULL_QUERY},
        {"POST", "/v1/subscriptions/{name}/ack", handle_ack},
        {"POST", "/v1/subscriptions/{name}/nack", handle_nack},
        {"POST", "/v1/subscriptions/{name}/extend", handle_extend},
        {0},
    };

    /* A small limit on publishing must not stop the ack of a whole pull. */
    http_server_route(server, ROUTES, MAX(limits->request_size, MIB), subscriptions);
}
