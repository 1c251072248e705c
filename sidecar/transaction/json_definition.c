#include "sidecar/transaction/json_definition.h"

#include "base/clock.h"
#include "base/units.h"
#include "http/headers.h"
#include "sidecar/message/json_form.h"
#include "sidecar/transaction/json_fields.h"

#define TIMEOUT_MAX_MS (HOUR_MS * 24 * 30)

enum {
    NAME_SIZE_MAX = 128, /* Also of an id: what a barrier table's column holds. */
    URL_SIZE_MAX = 4096,
    HEADERS_SIZE_MAX = 16 * 1024,
};

struct reader {
    const struct definition_rules *rules;
    struct json_texts texts; /* They also keep the messages. */
    struct buffer packed;
};

static void reader_free(struct reader *reader)
{
    publication_free(&reader->texts.kept);
    buffer_free(&reader->texts.scratch);
    buffer_free(&reader->packed);
}

static int read_messages(struct reader *reader, json_value value, bool is_list,
                         struct step_call *out, struct error *err)
{
    const struct message_limits *limits = reader->rules->limits;
    size_t first = reader->texts.kept.count;
    size_t count = 0;
    int more = is_list ? 0 : json_form_read(&value, limits, &reader->texts.kept, err);

    while (is_list && (more = json_scan_element(&value, &count, err)) > 0)
        if (json_form_read(&value, limits, &reader->texts.kept, err) < 0)
            return error_wrap(err, "messages[%zu]", count - 1);
    if (more < 0)
        return error_wrap(err, "field \"%s\"", is_list ? "messages" : "publish");
    if (reader->texts.kept.count == first)
        return error_set(err, ERROR_INVALID, "the field \"messages\" is empty: give at least one");
    reader->texts.scratch.size = 0;
    for (size_t i = first; i < reader->texts.kept.count; i++)
        call_pack_message(&reader->texts.scratch, &reader->texts.kept.entries[i]);
    *out = (struct step_call){
        CALL_PUBLISH, reader->texts.kept.entries[first].message.topic,
        .body = publication_keep(&reader->texts.kept, buffer_bytes(&reader->texts.scratch)),
        .messages = reader->texts.kept.count - first};
    return 0;
}

static int check_query(struct bytes query, struct error *err)
{
    static const char *const reserved[] = {"gid", "trans_type", "branch_id", "op"};

    while (!bytes_is_null(query)) {
        struct bytes parameter = bytes_split(&query, '&');
        struct bytes name = bytes_split(&parameter, '=');

        for (size_t i = 0; i < COUNT_OF(reserved); i++)
            if (bytes_equal(name, bytes_of(reserved[i])))
                return error_set(err, ERROR_INVALID,
                                 "Outrider sets the query parameter \"%s\": leave it out",
                                 reserved[i]);
    }
    return 0;
}

static int read_url(struct reader *reader, json_value value, struct bytes *out, struct error *err)
{
    CLEANUP(http_url_free) struct http_url url = {0};

    if (json_read_text(&reader->texts, value, out, err) < 0)
        return -1;
    if (out->size > URL_SIZE_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a URL has %d bytes at most", URL_SIZE_MAX);
    if (allow_url(reader->rules->allow, *out, &url, err) < 0)
        return -1;
    return check_query(bytes_of(url.query), err);
}

static int check_header(struct bytes name, struct bytes value, struct error *err)
{
    /* With Host, a proxy at an allowed address would pass the call on to any other. */
    static const char *const reserved[] = {"Host",   "Content-Length", "Transfer-Encoding",
                                           "Expect", "Connection",     "Upgrade"};

    if (!http_name_is_valid(name) || !http_value_is_valid(value))
        return error_set(err, ERROR_INVALID,
                         "HTTP cannot carry it: a name is a token, and a value printable ASCII "
                         "with no space at either end");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (bytes_equal_any_case(name, bytes_of(reserved[i])))
            return error_set(err, ERROR_INVALID, "a call cannot set it: leave it out");
    return 0;
}

static int read_headers(struct reader *reader, json_value object, struct bytes *out,
                        struct error *err)
{
    CLEANUP(buffer_free) struct buffer headers = {0};
    struct header header;
    json_value value;
    size_t count = 0;
    int more;

    while ((more = json_scan_member(&object, &count, &header.name, err)) > 0) {
        if (json_keep_unquoted(&reader->texts, header.name, &header.name, err) < 0 ||
            json_take_value(&object, &value, err) < 0)
            return -1;
        if (json_read_text(&reader->texts, value, &header.value, err) < 0 ||
            check_header(header.name, header.value, err) < 0)
            return error_wrap(err, "header \"%.*s\"",
                              BYTES_PRINTF(bytes_first(header.name, QUOTED_SIZE_MAX)));
        headers_append(&headers, header.name, header.value);
        if (headers.size > HEADERS_SIZE_MAX)
            return error_set(err, ERROR_TOO_LARGE, "they have %d bytes at most", HEADERS_SIZE_MAX);
    }
    *out = publication_keep(&reader->texts.kept, buffer_bytes(&headers));
    return more;
}

static int read_call(struct reader *reader, json_value value, struct step_call *out,
                     struct error *err)
{
    enum {
        URL,
        BODY,
        HEADERS,
        PUBLISH,
        FIELDS
    };
    static const char *const names[FIELDS] = {"url", "body", "headers", "publish"};
    json_value fields[FIELDS] = {0};

    if (json_scan_peek(&value) == '"')
        fields[URL] = value;
    else if (json_find_fields(&reader->texts, &value, names, FIELDS, fields, err) < 0)
        return -1;
    if (json_is_given(fields[PUBLISH])) {
        if (json_is_given(fields[URL]) || json_is_given(fields[BODY]) ||
            json_is_given(fields[HEADERS]))
            return error_set(err, ERROR_INVALID, "a call with \"publish\" has no other field");
        return read_messages(reader, fields[PUBLISH], false, out, err);
    }
    *out = (struct step_call){CALL_HTTP, .headers = BYTES("")};
    if (read_url(reader, fields[URL], &out->target, err) < 0)
        return error_wrap(err, "field \"url\"");
    if (json_is_given(fields[HEADERS]) &&
        read_headers(reader, fields[HEADERS], &out->headers, err) < 0)
        return error_wrap(err, "field \"headers\"");
    if (json_is_given(fields[BODY]) &&
        json_scan_value(&fields[BODY], reader->rules->limits->json_depth, &out->body, err) < 0)
        return error_wrap(err, "field \"body\" is past `limits.json_depth`");
    return 0;
}

/* A TCC's application may make a try itself, and a saga's step may have nothing to undo. */
static bool is_required(enum transaction_type type, size_t role)
{
    return (type == TYPE_SAGA) == (role == ROLE_FIRST);
}

/* A null `out->name` makes the name required. */
static int read_step(struct reader *reader, struct json_scanner *scanner,
                     enum transaction_type type, struct transaction_step *out, struct error *err)
{
    const char *const *ops = courses[type].ops;
    const char *const names[] = {"name", ops[ROLE_FIRST], ops[ROLE_CONFIRM], ops[ROLE_UNDO]};
    json_value fields[COUNT_OF(names)] = {0};

    if (json_find_fields(&reader->texts, scanner, names, COUNT_OF(names), fields, err) < 0)
        return -1;
    if ((json_is_given(fields[0]) || bytes_is_null(out->name)) &&
        json_read_text(&reader->texts, fields[0], &out->name, err) < 0)
        return error_wrap(err, "field \"name\"");
    if (out->name.size == 0 || out->name.size > NAME_SIZE_MAX)
        return error_set(err, ERROR_INVALID, "a name has 1 to %d bytes", NAME_SIZE_MAX);
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        json_value call = fields[1 + role];

        if (json_is_given(call) && read_call(reader, call, &out->calls[role], err) < 0)
            return error_wrap(err, "%s", ops[role]);
        if (!json_is_given(call) && ops[role] != NULL && is_required(type, role))
            return error_set(err, ERROR_INVALID, "the field \"%s\" is missing", ops[role]);
    }
    return 0;
}

static int read_steps(struct reader *reader, json_value list, enum transaction_type type,
                      struct error *err)
{
    const char *field = courses[type].list;
    size_t count = 0;
    int more = 0;

    while (json_is_given(list) && (more = json_scan_element(&list, &count, err)) > 0) {
        struct branch_id id = branch_id_of(count - 1);
        struct transaction_step step = {bytes_of(id.text)};

        if (count > STEPS_MAX)
            return error_set(err, ERROR_TOO_LARGE, "a transaction has %d %s at most", STEPS_MAX,
                             field);
        if (read_step(reader, &list, type, &step, err) < 0)
            return error_wrap(err, "%s[%zu]", field, count - 1);
        if (step.calls[ROLE_FIRST].kind == CALL_NONE)
            return error_set(err, ERROR_INVALID,
                             "%s[%zu]: the field \"try\" is missing; only a branch that is added "
                             "later may leave it to the application",
                             field, count - 1);
        step_pack(&reader->packed, &step);
    }
    if (more < 0)
        return error_wrap(err, "field \"%s\"", field);
    if (count == 0 && type == TYPE_SAGA)
        return error_set(err, ERROR_INVALID, "a saga needs at least one step in \"steps\"");
    return 0;
}

static int read_message_step(struct reader *reader, json_value messages, json_value check,
                             struct error *err)
{
    struct transaction_step step = {BYTES("messages")};

    if (!json_is_given(messages) || !json_is_given(check))
        return error_set(err, ERROR_INVALID,
                         "a message transaction needs \"messages\", and \"check\": the URL that "
                         "is asked if neither commit nor rollback comes");
    if (read_call(reader, check, &step.calls[ROLE_FIRST], err) < 0)
        return error_wrap(err, "check");
    if (step.calls[ROLE_FIRST].kind != CALL_HTTP)
        return error_set(err, ERROR_INVALID, "check: it must be a URL");
    if (read_messages(reader, messages, true, &step.calls[ROLE_CONFIRM], err) < 0)
        return -1;
    step_pack(&reader->packed, &step);
    return 0;
}

static int read_type(struct reader *reader, json_value value, enum transaction_type *out,
                     struct error *err)
{
    struct bytes name;

    if (json_read_text(&reader->texts, value, &name, err) == 0)
        for (*out = 0; *out < TYPE_COUNT; (*out)++)
            if (bytes_equal_any_case(name, bytes_of(courses[*out].name)))
                return 0;
    *out = TYPE_MESSAGE;
    return error_set(err, ERROR_INVALID,
                     "the field \"type\" must be \"message\", \"saga\" or \"tcc\"");
}

static int read_timeout(struct reader *reader, json_value value, uint64_t *out_ms,
                        struct error *err)
{
    struct bytes text;

    if (!json_is_given(value))
        return 0;
    if (json_read_text(&reader->texts, value, &text, err) < 0 ||
        duration_parse(text, out_ms, err) < 0 || *out_ms == 0 || *out_ms > TIMEOUT_MAX_MS)
        return error_set(err, ERROR_INVALID,
                         "the field \"timeout\" must be a duration from \"1ms\" to \"30d\"");
    return 0;
}

static int read_transaction(struct reader *reader, struct json_scanner *scanner, struct error *err)
{
    /* The lists come first, in the order of the types. */
    enum {
        CHECK = TYPE_COUNT,
        TYPE,
        TIMEOUT,
        FIELDS
    };
    static const char *const names[FIELDS] = {"messages", "steps", "branches",
                                              "check",    "type",  "timeout"};
    json_value fields[FIELDS] = {0};
    enum transaction_type type;

    if (json_find_fields(&reader->texts, scanner, names, FIELDS, fields, err) < 0 ||
        read_type(reader, fields[TYPE], &type, err) < 0)
        return -1;
    for (size_t at = 0; at <= CHECK; at++)
        if (json_is_given(fields[at]) && (at == CHECK ? TYPE_MESSAGE : at) != type)
            return error_set(err, ERROR_INVALID, "the type \"%s\" has no field \"%s\": give \"%s\"",
                             courses[type].name, names[at], courses[type].list);
    uint64_t timeout_ms = courses[type].timeout_ms;

    if (read_timeout(reader, fields[TIMEOUT], &timeout_ms, err) < 0)
        return -1;
    definition_pack_head(&reader->packed, type, timeout_ms);
    if (type == TYPE_MESSAGE)
        return read_message_step(reader, fields[type], fields[CHECK], err);
    return read_steps(reader, fields[type], type, err);
}

static int read_branch(struct reader *reader, struct json_scanner *scanner, struct error *err)
{
    struct transaction_step step = {0};

    if (read_step(reader, scanner, TYPE_TCC, &step, err) < 0)
        return -1;
    definition_pack_head(&reader->packed, TYPE_TCC, 0);
    step_pack(&reader->packed, &step);
    return 0;
}

static int read_body(struct bytes body, const struct definition_rules *rules,
                     int (*read)(struct reader *, struct json_scanner *, struct error *),
                     struct definition *out, struct error *err)
{
    CLEANUP(reader_free) struct reader reader = {rules};
    struct json_scanner scanner = {bytes_skip_bom(body)};

    *out = (struct definition){0};
    if (json_scan_peek(&scanner) != '{')
        return error_set(err, ERROR_INVALID, "the body must be a JSON object, in UTF-8");
    if (read(&reader, &scanner, err) < 0)
        return -1;
    if (json_scan_peek(&scanner) >= 0)
        return error_set(err, ERROR_INVALID, "more follows the end of the object, on line %zu",
                         json_scan_line(&scanner));
    bool readable = definition_unpack(&reader.packed, out);

    INVARIANT(readable);
    for (size_t i = 0; i < out->count; i++)
        if (definition_find(out, out->steps[i].name) != &out->steps[i])
            return error_set(err, ERROR_INVALID,
                             "two %s are named \"%.*s\": give each its own name",
                             courses[out->type].list, BYTES_PRINTF(out->steps[i].name));
    return 0;
}

int definition_read(struct bytes body, const struct definition_rules *rules, struct definition *out,
                    struct error *err)
{
    return read_body(body, rules, read_transaction, out, err);
}

int definition_read_branch(struct bytes body, const struct definition_rules *rules,
                           struct definition *out, struct error *err)
{
    return read_body(body, rules, read_branch, out, err);
}

int transaction_id_check(struct bytes id, struct error *err)
{
    bool valid = id.size > 0 && id.size <= NAME_SIZE_MAX;

    for (size_t i = 0; valid && i < id.size; i++)
        valid = id.data[i] > ' ' && id.data[i] <= '~' && id.data[i] != '/';
    if (!valid)
        return error_set(err, ERROR_INVALID,
                         "a transaction's id is 1 to %d visible ASCII characters other than \"/\"",
                         NAME_SIZE_MAX);
    return 0;
}
