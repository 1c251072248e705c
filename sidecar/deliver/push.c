#include "sidecar/deliver/push.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "http/client.h"
#include "sidecar/deliver/history.h"
#include "sidecar/message/http_form.h"
#include "sidecar/message/route.h"

struct push_call {
    struct list link; /* Among the idle ones. */
    struct push *push;
    struct delivery *delivery;
    struct http_call *call;
};

struct push {
    struct sink sink;
    const struct subscription_settings *settings;
    struct http_client *client;
    struct buffer headers;
    struct list idle;
    struct push_call calls[]; /* `concurrency` of them. */
};

static enum outcome_kind kind_of(const struct http_answer *answer)
{
    if (answer->outcome == HTTP_UNREACHABLE)
        return OUTCOME_DEFERRED;
    if (answer->outcome != HTTP_ANSWERED)
        return answer->outcome == HTTP_RESET ? OUTCOME_RESET : OUTCOME_FAILED;
    if (answer->status >= 200 && answer->status < 300)
        return OUTCOME_ACKED;
    if (bytes_equal_any_case(http_headers_find(answer->headers, "Outrider-Reject"), BYTES("true")))
        return OUTCOME_REJECTED;
    return answer->status == 429 || answer->status == 503 ? OUTCOME_DEFERRED : OUTCOME_FAILED;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct push_call *call = context;
    struct push *push = call->push;
    struct outcome outcome = {
        .kind = kind_of(answer),
        .status = answer->status,
        .error = bytes_of(answer->error),
    };
    char error[32];

    if (answer->outcome == HTTP_ANSWERED && outcome.kind != OUTCOME_ACKED) {
        snprintf(error, sizeof error, "HTTP %d%s", answer->status,
                 outcome.kind == OUTCOME_REJECTED ? ", rejected" : "");
        outcome.error = bytes_of(error);
        outcome.body = answer->body;
        /* A delay of zero would be a hot loop, since "not now" spends nothing. */
        outcome.has_delay = outcome.kind == OUTCOME_DEFERRED &&
                            http_answer_retry_after(answer, &outcome.delay_ms) &&
                            outcome.delay_ms > 0;
    }
    if (outcome.kind != OUTCOME_ACKED)
        log_warning("subscription %s: message %.*s, attempt %" PRIu32 ": %.*s",
                    push->settings->name, BYTES_PRINTF(call->delivery->message.id),
                    delivery_attempt(call->delivery), BYTES_PRINTF(outcome.error));
    list_append(&push->idle, &call->link);
    push->sink.owner.settle(push->sink.owner.context, call->delivery, &outcome);
}

static bool has_room(const struct sink *sink, size_t *size_max)
{
    *size_max = SIZE_MAX;
    return !list_is_empty(&CONTAINER_OF(sink, const struct push, sink)->idle);
}

static void offer(struct sink *sink, struct delivery *delivery)
{
    struct push *push = CONTAINER_OF(sink, struct push, sink);
    struct push_call *call = LIST_FIRST(&push->idle, struct push_call, link);
    struct message message = delivery->message;
    struct push_details details = {
        .site = route_strip(&message, push->settings->site),
        .offset = delivery->offset,
        .attempt = delivery_attempt(delivery),
        .replay = delivery->replay != NULL,
        .content_type = push->settings->content_type,
    };

    push->headers.size = 0;
    http_form_write(&push->headers, &message, &details);
    struct http_call_options options = {
        .url = push->settings->push,
        .headers = buffer_bytes(&push->headers),
        .body = delivery->message.value,
        .timeout_ms = push->settings->timeout_ms,
        .answer_size_max = HISTORY_TEXT_SIZE_MAX,
    };

    list_remove(&call->link);
    delivery->handle = call;
    call->delivery = delivery;
    call->call = http_client_call(push->client, &options, on_answer, call);
}

static void withdraw(struct sink *sink, struct delivery *delivery)
{
    struct push_call *call = delivery->handle;

    http_call_cancel(call->call);
    list_append(&CONTAINER_OF(sink, struct push, sink)->idle, &call->link);
}

struct sink *push_new(uv_loop_t *loop, const struct subscription_settings *settings,
                      struct sink_owner owner)
{
    static const struct sink_operations OPERATIONS = {
        .has_room = has_room, .offer = offer, .withdraw = withdraw};
    struct push *push =
        memory_zeroed(1, sizeof *push + settings->concurrency * sizeof(struct push_call));

    push->sink = (struct sink){&OPERATIONS, owner};
    push->settings = settings;
    push->client = http_client_new(loop);
    list_init(&push->idle);
    for (size_t i = 0; i < settings->concurrency; i++) {
        push->calls[i].push = push;
        list_append(&push->idle, &push->calls[i].link);
    }
    return &push->sink;
}
