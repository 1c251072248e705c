#include "sidecar/transaction/json_fields.h"

bool json_is_given(json_value value)
{
    return !bytes_is_null(value.text) && json_scan_peek(&value) != 'n';
}

int json_take_value(struct json_scanner *scanner, json_value *out, struct error *err)
{
    struct bytes span;

    *out = *scanner;
    return json_scan_value(scanner, JSON_DEPTH_MAX, &span, err);
}

int json_keep_unquoted(struct json_texts *texts, struct bytes span, struct bytes *out,
                       struct error *err)
{
    if (!json_unquote(span, &texts->scratch, out))
        return error_set(err, ERROR_INVALID, "a string holds half of a surrogate pair");
    if (out->data == texts->scratch.data)
        *out = publication_keep(&texts->kept, *out);
    return 0;
}

int json_read_text(struct json_texts *texts, json_value value, struct bytes *out, struct error *err)
{
    *out = BYTES_NULL;
    if (!json_is_given(value))
        return error_set(err, ERROR_INVALID, "it is missing");
    if (json_scan_peek(&value) != '"')
        return error_set(err, ERROR_INVALID, "it must be a string, in double quotes");
    return json_scan_value(&value, 0, out, err) < 0 ? -1
                                                    : json_keep_unquoted(texts, *out, out, err);
}

static int refuse_field(struct bytes name, const char *const *names, size_t count,
                        struct error *err)
{
    CLEANUP(buffer_free) struct buffer known = {0};

    for (size_t i = 0; i < count; i++)
        if (names[i] != NULL)
            buffer_printf(&known, "%s%s", known.size == 0 ? "" : ", ", names[i]);
    return error_set(err, ERROR_INVALID, "unknown field \"%.*s\": the fields are %s",
                     BYTES_PRINTF(bytes_first(name, QUOTED_SIZE_MAX)), buffer_text(&known));
}

int json_find_fields(struct json_texts *texts, struct json_scanner *scanner,
                     const char *const *names, size_t count, json_value *values, struct error *err)
{
    size_t members = 0;
    struct bytes name;
    int more;

    while ((more = json_scan_member(scanner, &members, &name, err)) > 0) {
        size_t at = 0;

        if (json_keep_unquoted(texts, name, &name, err) < 0)
            return -1;
        while (at < count && !bytes_equal(name, bytes_of(names[at])))
            at++;
        if (at == count)
            return refuse_field(name, names, count, err);
        if (!bytes_is_null(values[at].text))
            return error_set(err, ERROR_INVALID, "the field \"%s\" is repeated: give it once",
                             names[at]);
        if (json_take_value(scanner, &values[at], err) < 0)
            return -1;
    }
    return more;
}
