#include "sidecar/api/dead_letter_forms.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"

static const char *const FILTER_NAMES[] = {LETTER_FILTER_NAMES};
static const char *const OPTION_NAMES[] = {"dry_run", "all", "rate"};

int letter_filter_from_query(const struct http_request *request, struct letter_filter *out,
                             struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(FILTER_NAMES); i++) {
        struct bytes value = http_query_value(request, FILTER_NAMES[i]);

        if (!bytes_is_null(value) &&
            letter_filter_set(out, FILTER_NAMES[i], value, clock_wall_ms(), err) < 0)
            return -1;
    }
    return 0;
}

static json_t *parse_body(struct bytes body, struct error *err)
{
    json_error_t why;

    body = bytes_trim(bytes_skip_bom(body));
    if (body.size == 0)
        return json_object();
    json_t *members = json_loadb(body.data, body.size,
                                 JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &why);

    if (json_is_object(members))
        return members;
    error_set(err, ERROR_INVALID,
              "the body must be a JSON object such as {\"subscription\":\"orders\"}%s%s",
              members == NULL ? ": " : "", members == NULL ? why.text : "");
    json_decref(members);
    return NULL;
}

/* The query's options are written as in JSON, so they join the body's members. */
static int add_query_options(const struct http_request *request, json_t *members, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(OPTION_NAMES); i++) {
        const char *name = OPTION_NAMES[i];
        struct bytes text = http_query_value(request, name);

        if (bytes_is_null(text))
            continue;
        if (json_object_get(members, name) != NULL)
            return error_set(err, ERROR_INVALID, "\"%s\" is in both the query and the body", name);
        json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY, NULL);

        json_object_set_new(members, name, value != NULL ? value : json_null());
    }
    return 0;
}

static int read_flag(const char *name, const json_t *value, bool *out, struct error *err)
{
    if (!json_is_boolean(value))
        return error_set(err, ERROR_INVALID, "\"%s\" is true or false", name);
    *out = json_is_true(value);
    return 0;
}

static int read_member(const char *name, const json_t *value, struct letter_order *order, bool *all,
                       struct error *err)
{
    if (strcmp(name, "dry_run") == 0)
        return read_flag(name, value, &order->dry_run, err);
    if (strcmp(name, "all") == 0)
        return read_flag(name, value, all, err);
    if (strcmp(name, "rate") == 0) {
        order->rate = json_number_value(value);
        if (order->rate < 0.001)
            return error_set(err, ERROR_INVALID,
                             "\"rate\" is a number of letters a second, from 0.001; leave it out "
                             "for no limit");
        return 0;
    }
    if (!json_is_string(value))
        return error_set(err, ERROR_INVALID,
                         "\"%.64s\" is not dry_run, rate or all, nor a filter with a string for "
                         "its value",
                         name);
    return letter_filter_set(&order->filter, name, json_bytes(value), clock_wall_ms(), err);
}

int letter_order_from_request(const struct http_request *request, struct letter_order *out,
                              struct error *err)
{
    CLEANUP(release_json) json_t *members = parse_body(http_body(request), err);
    bool all = false;

    if (members == NULL || add_query_options(request, members, err) < 0 ||
        letter_filter_from_query(request, &out->filter, err) < 0)
        return -1;
    for (void *at = json_object_iter(members); at != NULL; at = json_object_iter_next(members, at))
        if (read_member(json_object_iter_key(at), json_object_iter_value(at), out, &all, err) < 0)
            return -1;
    if (letter_filter_is_empty(&out->filter) && !all)
        return error_set(err, ERROR_INVALID,
                         "without a filter this takes every dead letter; to mean that, send "
                         "{\"all\":true}");
    return 0;
}

int letter_cursor_parse(struct bytes text, struct letter_cursor *out, struct error *err)
{
    uint64_t dead_at_ms;
    uint64_t partition;
    uint64_t offset;

    *out = LETTER_CURSOR_START;
    if (text.size == 0)
        return 0;
    if (!bytes_to_number(bytes_split(&text, '-'), INT64_MAX, &dead_at_ms) ||
        !bytes_to_number(bytes_split(&text, '-'), INT32_MAX, &partition) ||
        !bytes_to_number(text, INT64_MAX, &offset))
        return error_set(err, ERROR_INVALID, "\"cursor\" must be the \"next\" of an earlier page");
    *out = (struct letter_cursor){(int64_t)dead_at_ms, {(int32_t)partition, (int64_t)offset}};
    return 0;
}

static json_t *number_or_null(int64_t number)
{
    return number >= 0 ? json_integer(number) : json_null();
}

/* Appends the object without its closing brace, so that more members can follow. */
static void open_object(struct buffer *out, json_t *object)
{
    json_append(out, object);
    out->data[out->size - 1] = ',';
}

static void open_summary(struct buffer *out, const struct letter_summary *summary,
                         const struct letter_desk *desk)
{
    const struct letter_position *position = &summary->position;

    open_object(
        out,
        json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:o, s:o, s:I, s:b}", "id",
                  summary->id.text, "source", letter_source_name(summary->source), "subscription",
                  json_readable(position->subscription), "topic", json_readable(position->topic),
                  "partition", number_or_null(position->partition), "offset",
                  number_or_null(position->offset), "message_id",
                  json_readable(summary->message_id), "attempts", (json_int_t)summary->attempts,
                  "replays", (json_int_t)summary->replays, "error", json_readable(summary->error),
                  "dead_at", json_time(summary->dead_at_ms), "size", (json_int_t)summary->size,
                  "replaying", letter_desk_is_replaying(desk, &summary->id)));
    if (summary->key_is_cut)
        buffer_append(out, BYTES("\"key_truncated\":true,"));
    json_form_write_key(out, summary->key);
}

void letter_page_write(struct buffer *out, const struct letter_page *page,
                       const struct letter_desk *desk)
{
    buffer_append(out, BYTES("{\"dead_letters\":["));
    for (struct unpacker in = {buffer_bytes(&page->summaries)}; in.rest.size > 0;) {
        struct letter_summary summary;

        letter_summary_unpack(&in, &summary);
        open_summary(out, &summary, desk);
        buffer_append(out, in.rest.size > 0 ? BYTES("},") : BYTES("}"));
    }
    buffer_printf(out, "],\"total\":%" PRIu64 ",\"next\":", page->total);
    if (page->has_next)
        buffer_printf(out, "\"%" PRId64 "-%" PRId32 "-%" PRId64 "\"}", page->next.dead_at_ms,
                      page->next.place.partition, page->next.place.offset);
    else
        buffer_append(out, BYTES("null}"));
}

void letter_write(struct buffer *out, const struct letter *letter, enum payload_encoding encoding,
                  const struct letter_desk *desk)
{
    const struct message *message = &letter->message;

    open_summary(out, &letter->summary, desk);
    buffer_append(out, BYTES(",\"history\":"));
    json_append(out, json_incref(letter->history));
    buffer_append(out, BYTES(",\"message\":"));
    open_object(out, json_pack("{s:o, s:o, s:o, s:o}", "id", json_readable(message->id),
                               "partition", number_or_null(message->partition), "offset",
                               number_or_null(letter->summary.position.offset), "timestamp",
                               number_or_null(message->timestamp_ms)));
    json_form_write(out, message, encoding);
    buffer_append(out, BYTES("}}"));
}
