#include "sidecar/api/transaction_routes.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/api/transaction_forms.h"

#define WAIT_MAX_MS (5 * MINUTE_MS)
#define TRY_WAIT_PRESET_MS (10 * SECOND_MS)

enum {
    PAGE_PRESET = 100,
    PAGE_MAX = 1000,
    NOTE_SIZE_MAX = 1024,
    SMALL_BODY_SIZE_MAX = 8 * 1024,
};

struct routes {
    struct transactions *transactions;
    struct definition_rules rules;
};

struct exchange {
    struct transaction_request move;
    struct http_request *request;
};

static void on_done(struct transaction_request *move, const struct transaction *transaction,
                    struct instant now, const struct error *err)
{
    CLEANUP(release_memory) struct exchange *exchange = CONTAINER_OF(move, struct exchange, move);
    struct http_request *request = exchange->request;
    struct buffer body = {0};

    if (err == NULL) {
        transaction_form_write(&body, http_path_value(request, "id"), transaction, now);
        http_reply(request, transaction->ended || move->move == MOVE_LOOK ? 200 : 202,
                   "application/json", &body);
    } else if (transaction != NULL) {
        const char *state = transaction_state_names[transaction_state(transaction)];

        http_reply_problem(request, err, json_pack("{ss}", "state", state));
    } else {
        http_reply_problem(request, err, NULL);
    }
    definition_free(&move->definition);
    free(move->note);
    free(move->calls);
}

/* The answer may still have to wait for a sync. */
static void on_interrupted(void *context, enum http_interruption why)
{
    (void)why;
    transactions_stop_waiting(context);
}

static int read_outcome(const char *word, enum decision *out, struct error *err)
{
    struct bytes text = bytes_of(word);

    if (bytes_equal_any_case(text, BYTES("commit")) ||
        bytes_equal_any_case(text, BYTES("committed")))
        *out = DECISION_COMMIT;
    else if (bytes_equal_any_case(text, BYTES("rollback")) ||
             bytes_equal_any_case(text, BYTES("rolled_back")))
        *out = DECISION_ROLLBACK;
    else if (word != NULL)
        return error_set(err, ERROR_INVALID, "the outcome is \"commit\" or \"rollback\"");
    return 0;
}

static int read_resolution(struct bytes body, struct transaction_request *move, struct error *err)
{
    if (bytes_trim(body).size == 0)
        return 0;
    CLEANUP(release_json)
    json_t *fields = json_loadb(body.data, body.size, JSON_REJECT_DUPLICATES, NULL);
    const char *name;
    json_t *value;
    bool valid = json_is_object(fields);

    json_object_foreach(fields, name, value)
    {
        valid = valid &&
                (strcmp(name, "outcome") == 0 || strcmp(name, "note") == 0 ||
                 strcmp(name, "calls") == 0) &&
                (json_is_string(value) || json_is_null(value));
    }
    if (!valid)
        return error_set(err, ERROR_INVALID,
                         "the body is a JSON object with the strings \"outcome\", \"calls\" and "
                         "\"note\", all optional");
    if (json_string_length(json_object_get(fields, "note")) > NOTE_SIZE_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a note has %d bytes at most", NOTE_SIZE_MAX);
    text_replace(&move->note, json_string_value(json_object_get(fields, "note")));
    text_replace(&move->calls, json_string_value(json_object_get(fields, "calls")));
    return read_outcome(json_string_value(json_object_get(fields, "outcome")), &move->outcome, err);
}

static int read_body(const struct routes *routes, struct bytes body,
                     struct transaction_request *move, struct error *err)
{
    if (move->move == MOVE_BEGIN)
        return definition_read(body, &routes->rules, &move->definition, err);
    if (move->move == MOVE_ADD_BRANCH)
        return definition_read_branch(body, &routes->rules, &move->definition, err);
    return move->move == MOVE_RESOLVE ? read_resolution(bytes_skip_bom(body), move, err) : 0;
}

static void submit(const struct routes *routes, struct http_request *request, enum move kind)
{
    struct exchange *exchange = NEW(struct exchange);
    struct transaction_request *move = &exchange->move;
    struct bytes id = http_path_value(request, "id");
    uint64_t wait_ms = kind == MOVE_ADD_BRANCH ? TRY_WAIT_PRESET_MS : 0;
    struct error err;

    *exchange = (struct exchange){{.move = kind, .done = on_done}, request};
    if (transaction_id_check(id, &err) < 0 ||
        http_query_duration(request, "wait", WAIT_MAX_MS, &wait_ms, &err) < 0 ||
        read_body(routes, http_body(request), move, &err) < 0) {
        on_done(move, NULL, (struct instant){0}, &err);
        return;
    }
    move->waits = wait_ms > 0;
    if (move->waits)
        http_wait(request, wait_ms, on_interrupted, move);
    transactions_submit(routes->transactions, id, move);
}

static void on_put(void *context, struct http_request *request)
{
    submit(context, request, MOVE_BEGIN);
}

static void on_get(void *context, struct http_request *request)
{
    submit(context, request, MOVE_LOOK);
}

static void on_branch(void *context, struct http_request *request)
{
    submit(context, request, MOVE_ADD_BRANCH);
}

static void on_commit(void *context, struct http_request *request)
{
    submit(context, request, MOVE_COMMIT);
}

static void on_rollback(void *context, struct http_request *request)
{
    submit(context, request, MOVE_ROLLBACK);
}

static void on_retry(void *context, struct http_request *request)
{
    submit(context, request, MOVE_RETRY);
}

static void on_resolve(void *context, struct http_request *request)
{
    submit(context, request, MOVE_RESOLVE);
}

struct page {
    struct http_request *request;
    const struct transactions *transactions;
    struct buffer body;
    struct buffer cursor; /* STATE.CREATED.ID of the last one listed. */
};

static void on_listed(void *context, const struct transaction_summary *summary)
{
    struct page *page = context;

    transaction_form_write_summary(&page->body, summary);
    page->cursor.size = 0;
    buffer_printf(&page->cursor, "%s.%jd.%.*s", transaction_state_names[summary->state],
                  (intmax_t)summary->created_wall_ms, BYTES_PRINTF(summary->id));
}

static void on_page(void *context, bool more, const struct error *err)
{
    CLEANUP(release_memory) struct page *page = context;

    if (err != NULL) {
        http_reply_problem(page->request, err, NULL);
    } else {
        buffer_append(&page->body, BYTES("],\"open\":"));
        json_append(&page->body, transactions_open_status(page->transactions));
        buffer_append(&page->body, BYTES(",\"next\":"));
        json_append(&page->body, json_readable(more ? buffer_bytes(&page->cursor) : BYTES_NULL));
        buffer_append_byte(&page->body, '}');
        http_reply(page->request, 200, "application/json", &page->body);
    }
    buffer_free(&page->body);
    buffer_free(&page->cursor);
}

static bool find_state(struct bytes name, enum transaction_state *out)
{
    for (*out = 0; *out < TRANSACTION_STATES; (*out)++)
        if (bytes_equal_any_case(name, bytes_of(transaction_state_names[*out])))
            return true;
    return false;
}

static int read_states(struct bytes name, struct shelf_query *query, struct error *err)
{
    if (bytes_equal_any_case(name, BYTES("open")))
        query->last = TRANSACTION_OPEN_STATES - 1;
    else if (name.size > 0 && find_state(name, &query->first))
        query->last = query->first;
    else if (name.size > 0)
        return error_set(err, ERROR_INVALID,
                         "state is open, prepared, running, undoing, stuck, committed or "
                         "rolled_back");
    return 0;
}

static int read_cursor(struct bytes cursor, struct transaction_summary *out, struct error *err)
{
    uint64_t created_ms = 0;

    if (!find_state(bytes_split(&cursor, '.'), &out->state) || bytes_is_null(cursor) ||
        !bytes_to_number(bytes_split(&cursor, '.'), INT64_MAX, &created_ms) || cursor.size == 0)
        return error_set(err, ERROR_INVALID, "cursor must be the \"next\" of an earlier page");
    out->created_wall_ms = (int64_t)created_ms;
    out->id = cursor;
    return 0;
}

static void on_list(void *context, struct http_request *request)
{
    const struct routes *routes = context;
    struct bytes cursor = http_query_value(request, "cursor");
    struct transaction_summary after = {0};
    struct shelf_query query = {0, TRANSACTION_STATES - 1, cursor.size > 0 ? &after : NULL};
    uint64_t limit = PAGE_PRESET;
    struct error err;

    if (read_states(http_query_value(request, "state"), &query, &err) < 0 ||
        http_query_number(request, "limit", 1, PAGE_MAX, &limit, &err) < 0 ||
        (cursor.size > 0 && read_cursor(cursor, &after, &err) < 0)) {
        http_reply_problem(request, &err, NULL);
        return;
    }
    struct page *page = NEW(struct page);

    *page = (struct page){request, routes->transactions};
    buffer_append(&page->body, BYTES("{\"transactions\":["));
    query.limit = limit;
    transactions_list(routes->transactions, &query,
                      (struct shelf_visitor){on_listed, on_page, page});
}

void transaction_routes_add(struct http_server *server, struct transactions *transactions,
                            const struct message_limits *limits)
{
    static const char *const wait[] = {"wait", NULL};
    static const char *const filters[] = {"state", "limit", "cursor", NULL};
    static const struct http_route definitions[] = {
        {"PUT", "/v1/transactions/{id}", on_put, wait},
        {"POST", "/v1/transactions/{id}/branches", on_branch, wait},
        {0},
    };
    static const struct http_route others[] = {
        {"GET", "/v1/transactions", on_list, filters},
        {"GET", "/v1/transactions/{id}", on_get, wait},
        {"POST", "/v1/transactions/{id}/commit", on_commit, wait},
        {"POST", "/v1/transactions/{id}/rollback", on_rollback, wait},
        {"POST", "/v1/transactions/{id}/retry", on_retry, wait},
        {"POST", "/v1/transactions/{id}/resolve", on_resolve, wait},
        {0},
    };
    struct routes *routes = NEW(struct routes);

    *routes = (struct routes){transactions, {limits, transactions_allow_list(transactions)}};
    http_server_route(server, definitions,
                      MIN(limits->request_size, transactions_settings(transactions)->max_size),
                      routes);
    http_server_route(server, others, SMALL_BODY_SIZE_MAX, routes);
}
