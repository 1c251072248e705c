#include "sidecar/api/dead_letter_routes.h"

#include "base/memory.h"
#include "sidecar/api/dead_letter_forms.h"
#include "sidecar/message/limits.h"

enum {
    ANSWER_TIMEOUT_MS = 20000,
    PAGE_SIZE = 100,
    PAGE_SIZE_MAX = 1000,
};

/* A request that waits for work. It lasts until that ends, which may be after its answer. */
struct call {
    struct dead_letter_services *services;
    struct http_request *request; /* NULL once it was interrupted. */
    bool changes_letters;

    struct letter_id id;
    enum payload_encoding encoding;

    struct letter_task search;
    struct letter_filter filter;
    struct letter_cursor cursor;
    uint64_t limit;
    struct letter_page page;
    json_t *groups;
};

static void on_interrupted(void *context, enum http_interruption why)
{
    struct call *call = context;
    const char *cause =
        why == HTTP_SERVER_STOPPING ? "the sidecar is stopping" : "Kafka has not answered yet";
    struct error err;

    if (call->changes_letters)
        error_set(&err, ERROR_TIMEOUT, "%s; this may still take effect, so look again later",
                  cause);
    else
        error_set(&err, ERROR_UNAVAILABLE, "%s; try again", cause);
    http_reply_problem(call->request, &err, NULL);
    call->request = NULL;
}

static struct call *call_begin(void *services, struct http_request *request)
{
    struct call *call = NEW(struct call);

    *call = (struct call){.services = services, .request = request};
    http_wait(request, ANSWER_TIMEOUT_MS, on_interrupted, call);
    return call;
}

static void call_end(struct call **ending)
{
    struct call *call = *ending;

    letter_filter_free(&call->filter);
    buffer_free(&call->page.summaries);
    json_decref(call->groups);
    free(call);
}

/* Answers an error. Returns whether a good answer is still owed. */
static bool call_succeeded(struct call *call, const struct error *err)
{
    if (call->request == NULL || err == NULL)
        return call->request != NULL;
    json_t *extra =
        err->kind == ERROR_UNAVAILABLE
            ? json_pack("{s:o}", "index", letter_indexer_status(call->services->indexer))
            : NULL;

    http_reply_problem(call->request, err, extra);
    return false;
}

static void call_refuse(struct call *call, const struct error *err)
{
    http_reply_problem(call->request, err, NULL);
    call_end(&call);
}

static int run_list(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct call *call = CONTAINER_OF(task, struct call, search);

    return letter_search_page(catalog, &call->filter, call->cursor, call->limit, &call->page, err);
}

static void on_listed(struct letter_task *task, const struct error *err)
{
    CLEANUP(call_end) struct call *call = CONTAINER_OF(task, struct call, search);
    struct buffer body = {0};

    if (!call_succeeded(call, err))
        return;
    letter_page_write(&body, &call->page, call->services->desk);
    http_reply(call->request, 200, "application/json", &body);
}

static int run_summary(struct letter_task *task, struct letter_catalog *catalog, struct error *err)
{
    struct call *call = CONTAINER_OF(task, struct call, search);

    call->groups = letter_search_groups(catalog, &call->filter, call->limit, err);
    return call->groups != NULL ? 0 : -1;
}

static void on_summarized(struct letter_task *task, const struct error *err)
{
    CLEANUP(call_end) struct call *call = CONTAINER_OF(task, struct call, search);

    if (call_succeeded(call, err))
        http_reply_json(call->request, 200, json_incref(call->groups));
}

static void search(void *services, struct http_request *request, struct letter_task task)
{
    struct call *call = call_begin(services, request);
    struct error err;

    call->search = task;
    call->limit = PAGE_SIZE;
    if (letter_filter_from_query(request, &call->filter, &err) < 0 ||
        http_query_number(request, "limit", 1, PAGE_SIZE_MAX, &call->limit, &err) < 0 ||
        letter_cursor_parse(http_query_value(request, "cursor"), &call->cursor, &err) < 0)
        call_refuse(call, &err);
    else
        letter_follower_ask(call->services->follower, &call->search);
}

static void handle_list(void *services, struct http_request *request)
{
    search(services, request, (struct letter_task){run_list, on_listed});
}

static void handle_summary(void *services, struct http_request *request)
{
    search(services, request, (struct letter_task){run_summary, on_summarized});
}

/* NULL if the request was refused. */
static struct call *call_begin_for_letter(void *services, struct http_request *request)
{
    struct call *call = call_begin(services, request);
    struct error err;

    if (!letter_id_parse(http_path_value(request, "id"), &call->id))
        error_set(&err, ERROR_NOT_FOUND,
                  "there is no such dead letter: an id has %d lower-case hexadecimal digits, as in "
                  "the \"id\" "
                  "of GET /v1/dead-letters",
                  LETTER_ID_SIZE);
    else if (payload_encoding_parse(http_query_value(request, "encoding"), &call->encoding, &err) ==
             0)
        return call;
    call_refuse(call, &err);
    return NULL;
}

static void on_letter(void *context, struct letter *letter, const struct error *err)
{
    CLEANUP(call_end) struct call *call = context;
    struct buffer body = {0};

    if (call_succeeded(call, err)) {
        letter_write(&body, letter, call->encoding, call->services->desk);
        http_reply(call->request, 200, "application/json", &body);
    }
    letter_free(letter);
}

static void handle_show(void *services, struct http_request *request)
{
    struct call *call = call_begin_for_letter(services, request);

    if (call != NULL)
        letter_desk_read(call->services->desk, &call->id, on_letter, call);
}

/* Whatever the message says of its type, a browser must save it and never run it. */
static void on_value(void *context, struct letter *letter, const struct error *err)
{
    CLEANUP(call_end) struct call *call = context;

    if (call_succeeded(call, err)) {
        struct http_request *request = call->request;
        struct buffer body = {0};

        http_add_header(request, "Content-Disposition", BYTES("attachment"));
        http_add_header(request, "Content-Security-Policy", BYTES("sandbox; default-src 'none'"));
        http_add_header(request, "X-Content-Type-Options", BYTES("nosniff"));
        if (bytes_is_null(letter->message.value))
            http_add_header(request, "Outrider-Tombstone", BYTES("true"));
        buffer_append(&body, letter->message.value);
        http_reply(request, 200, "application/octet-stream", &body);
    }
    letter_free(letter);
}

static void handle_value(void *services, struct http_request *request)
{
    struct call *call = call_begin_for_letter(services, request);

    if (call != NULL)
        letter_desk_read(call->services->desk, &call->id, on_value, call);
}

static void on_replay_started(void *context, const struct error *err)
{
    CLEANUP(call_end) struct call *call = context;

    if (call_succeeded(call, err))
        http_reply_json(call->request, 202,
                        json_pack("{s:s, s:b}", "id", call->id.text, "replaying", true));
}

static void handle_replay(void *services, struct http_request *request)
{
    struct letter_replay_handlers handlers = {.started = on_replay_started};
    struct call *call = call_begin_for_letter(services, request);
    struct error err;

    if (call == NULL)
        return;
    call->changes_letters = true;
    if (letter_desk_replay(call->services->desk, &call->id, handlers, call, &err) < 0)
        call_refuse(call, &err);
}

static void on_discarded(void *context, const struct error *err)
{
    CLEANUP(call_end) struct call *call = context;

    if (call_succeeded(call, err))
        http_reply_empty(call->request, 204);
}

static void handle_discard(void *services, struct http_request *request)
{
    struct call *call = call_begin_for_letter(services, request);

    if (call == NULL)
        return;
    call->changes_letters = true;
    letter_desk_discard(call->services->desk, &call->id, on_discarded, call);
}

static void on_job_started(void *context, json_t *job, const struct error *err)
{
    CLEANUP(call_end) struct call *call = context;
    const char *id = json_string_value(json_object_get(job, "id")); /* A dry run has none. */

    if (!call_succeeded(call, err)) {
        json_decref(job);
        return;
    }
    if (id != NULL) {
        CLEANUP(release_memory) char *location = text_format("/v1/dead-letters/jobs/%s", id);

        http_add_header(call->request, "Location", bytes_of(location));
    }
    http_reply_json(call->request, id != NULL ? 202 : 200, job);
}

static void start_job(void *services, struct http_request *request, enum letter_action action)
{
    struct call *call = call_begin(services, request);
    struct letter_order order = {.action = action};
    struct error err;

    if (letter_order_from_request(request, &order, &err) < 0) {
        letter_filter_free(&order.filter);
        call_refuse(call, &err);
        return;
    }
    call->changes_letters = !order.dry_run;
    letter_jobs_start(call->services->jobs, &order, on_job_started, call);
}

static void handle_bulk_replay(void *services, struct http_request *request)
{
    start_job(services, request, LETTER_REPLAY);
}

static void handle_bulk_discard(void *services, struct http_request *request)
{
    start_job(services, request, LETTER_DISCARD);
}

static void handle_jobs(void *context, struct http_request *request)
{
    const struct dead_letter_services *services = context;

    http_reply_json(request, 200, json_pack("{s:o}", "jobs", letter_jobs_list(services->jobs)));
}

static void reply_job(struct http_request *request, json_t *job, const struct error *err)
{
    if (job != NULL)
        http_reply_json(request, 200, job);
    else
        http_reply_problem(request, err, NULL);
}

static void handle_job(void *context, struct http_request *request)
{
    const struct dead_letter_services *services = context;
    struct error err;

    reply_job(request, letter_jobs_show(services->jobs, http_path_value(request, "id"), &err),
              &err);
}

static void handle_cancel(void *context, struct http_request *request)
{
    const struct dead_letter_services *services = context;
    struct error err;

    reply_job(request, letter_jobs_cancel(services->jobs, http_path_value(request, "id"), &err),
              &err);
}

static const char *const LIST_QUERY[] = {LETTER_FILTER_NAMES, "limit", "cursor", NULL};
static const char *const SUMMARY_QUERY[] = {LETTER_FILTER_NAMES, "limit", NULL};
static const char *const SHOW_QUERY[] = {"encoding", NULL};
static const char *const BULK_QUERY[] = {LETTER_FILTER_NAMES, "dry_run", "all", "rate", NULL};

static const struct http_route ROUTES[] = {
    {"GET", "/v1/dead-letters", handle_list, LIST_QUERY},
    {"GET", "/v1/dead-letters/summary", handle_summary, SUMMARY_QUERY},
    {"POST", "/v1/dead-letters/replay", handle_bulk_replay, BULK_QUERY},
    {"POST", "/v1/dead-letters/discard", handle_bulk_discard, BULK_QUERY},
    {"GET", "/v1/dead-letters/jobs", handle_jobs},
    {"GET", "/v1/dead-letters/jobs/{id}", handle_job},
    {"DELETE", "/v1/dead-letters/jobs/{id}", handle_cancel},
    {"GET", "/v1/dead-letters/{id}", handle_show, SHOW_QUERY},
    {"DELETE", "/v1/dead-letters/{id}", handle_discard},
    {"GET", "/v1/dead-letters/{id}/value", handle_value},
    {"POST", "/v1/dead-letters/{id}/replay", handle_replay},
    {0},
};

void dead_letter_routes_add(struct http_server *server, struct dead_letters *letters,
                            const struct message_limits *limits)
{
    /* A filter may name a key, which can be as large as a message. */
    http_server_route(server, ROUTES, limits->message_size + 4 * KIB,
                      dead_letters_services(letters));
}
