#include "sidecar/api/subscription_receipts.h"

#include "base/clock.h"
#include "base/units.h"

enum {
    DEPTH_MAX = 8
};

static const uint64_t DURATION_MAX_MS = 24 * HOUR_MS;

static const char *const MEMBERS[] = {
    [RECEIPTS_ACK] = "an ack takes only \"receipts\"",
    [RECEIPTS_NACK] = "a nack takes \"receipts\", \"error\", \"retry_after\" and \"reject\"",
    [RECEIPTS_EXTEND] = "an extend takes \"receipts\" and \"timeout\"",
};

static bool read_text(struct bytes span, struct buffer *scratch, struct bytes *out)
{
    return span.data[0] == '"' && json_unquote(span, scratch, out);
}

static int read_list(struct receipts *out, struct bytes span, struct error *err)
{
    struct json_scanner scanner = {span};
    struct bytes receipt;
    size_t count = 0;

    if (!bytes_is_null(out->list.text))
        return error_set(err, ERROR_INVALID, "it appears twice");
    if (span.data[0] != '[')
        return error_set(err, ERROR_INVALID, "it must be an array of the receipts from a pull");
    out->list = scanner;
    while (json_scan_element(&scanner, &count, err) > 0)
        if (json_scan_value(&scanner, DEPTH_MAX, &receipt, err) < 0 ||
            !read_text(receipt, &out->scratch, &receipt))
            return error_set(err, ERROR_INVALID, "each must be a string, as the pull gave it");
    return 0;
}

/* A bare number is seconds, as in a Retry-After header. */
static int read_duration(struct receipts *out, struct bytes span, struct error *err)
{
    CLEANUP(buffer_free) struct buffer seconds = {0};
    struct bytes text;

    if (!read_text(span, &out->scratch, &text)) {
        buffer_printf(&seconds, "%.*ss", BYTES_PRINTF(span));
        text = buffer_bytes(&seconds);
    }
    out->has_duration = true;
    if (duration_parse(text, &out->duration_ms, err) < 0 || out->duration_ms > DURATION_MAX_MS)
        return error_set(err, ERROR_INVALID,
                         "it must be a duration such as \"30s\", or seconds, of at most 24h");
    return 0;
}

static int read_member(struct receipts *out, struct bytes name, struct bytes span,
                       enum receipts_action action, struct error *err)
{
    bool nack = action == RECEIPTS_NACK;
    bool absent = bytes_equal(span, BYTES("null"));

    if (bytes_equal(name, BYTES("\"receipts\"")))
        return read_list(out, span, err);
    if (nack ? bytes_equal(name, BYTES("\"retry_after\""))
             : action == RECEIPTS_EXTEND && bytes_equal(name, BYTES("\"timeout\"")))
        return absent ? 0 : read_duration(out, span, err);
    if (nack && bytes_equal(name, BYTES("\"error\""))) {
        if (!absent && !read_text(span, &out->error_text, &out->error))
            return error_set(err, ERROR_INVALID, "it must be a string");
        return 0;
    }
    if (nack && bytes_equal(name, BYTES("\"reject\""))) {
        out->reject = bytes_equal(span, BYTES("true"));
        if (!absent && !out->reject && !bytes_equal(span, BYTES("false")))
            return error_set(err, ERROR_INVALID, "it must be true or false");
        return 0;
    }
    return error_set(err, ERROR_INVALID, "%s", MEMBERS[action]);
}

int receipts_parse(struct receipts *out, struct bytes body, enum receipts_action action,
                   struct error *err)
{
    struct json_scanner scanner = {bytes_skip_bom(body)};
    struct bytes name;
    struct bytes span;
    size_t count = 0;
    int more = 0;

    if (json_scan_peek(&scanner) != '{')
        return error_set(err, ERROR_INVALID, "the body must be JSON: {\"receipts\":[\"...\"]}");
    while ((more = json_scan_member(&scanner, &count, &name, err)) > 0)
        if (json_scan_value(&scanner, DEPTH_MAX, &span, err) < 0 ||
            read_member(out, name, span, action, err) < 0)
            return error_wrap(err, "%.*s", BYTES_PRINTF(bytes_first(name, 64)));
    if (more < 0)
        return error_wrap(err, "the body");
    if (json_scan_peek(&scanner) >= 0)
        return error_set(err, ERROR_INVALID, "the body must end after its one JSON object");
    if (bytes_is_null(out->list.text))
        return error_set(err, ERROR_INVALID, "\"receipts\" is missing: send those from a pull");
    return 0;
}

bool receipts_next(struct receipts *receipts, struct bytes *receipt, struct bytes *quoted)
{
    struct error unused;

    return json_scan_element(&receipts->list, &receipts->taken, &unused) > 0 &&
           json_scan_value(&receipts->list, DEPTH_MAX, quoted, &unused) == 0 &&
           json_unquote(*quoted, &receipts->scratch, receipt);
}

void receipts_free(struct receipts *receipts)
{
    buffer_free(&receipts->error_text);
    buffer_free(&receipts->scratch);
}
