#include "sidecar/transaction/protocol.h"

#include "base/json.h"
#include "http/percent.h"
#include "sidecar/message/json_scan.h"

enum {
    STATUS_FAILED = 409,
    STATUS_STILL_RUNNING = 425
};

static bool is_check(const struct transaction *transaction, size_t leg)
{
    return courses[transaction->definition.type].asks && leg_is_first(leg);
}

static void append_texts(struct buffer *out, const char *const *texts)
{
    for (; *texts != NULL; texts++)
        buffer_append(out, bytes_of(*texts));
}

size_t protocol_url(struct buffer *out, const struct http_url *url, struct bytes id,
                    const struct transaction *transaction, size_t leg)
{
    const struct course *course = &courses[transaction->definition.type];
    struct branch_id branch = branch_id_of(leg / 2);

    append_texts(out, (const char *[]){url->scheme, "://", url->host, ":", url->port, NULL});
    size_t origin_size = out->size;

    append_texts(out, (const char *[]){url->path, "?", url->query, "&", NULL});
    buffer_append(out, BYTES("gid="));
    percent_encode(out, id, "");
    if (is_check(transaction, leg)) /* The names under which dtm keeps a message's barrier row. */
        buffer_append(out, BYTES("&trans_type=msg&branch_id=00&op=msg"));
    else
        append_texts(out, (const char *[]){"&trans_type=", course->name, "&branch_id=", branch.text,
                                           "&op=", transaction_op(transaction, leg), NULL});
    return origin_size;
}

/* A part of an answer could be misread, so one that was cut is not passed on. */
static struct bytes body_of(const struct transaction *transaction, size_t leg)
{
    const struct step_call *call = transaction_call(transaction, leg);
    const struct leg *first = &transaction->legs[leg - leg % 2];

    if (!bytes_is_null(call->body))
        return call->body;
    return first->result.size > 0 && !first->result_is_cut ? buffer_bytes(&first->result)
                                                           : BYTES("{}");
}

void protocol_request(struct buffer *body, struct buffer *headers,
                      const struct transaction *transaction, size_t leg)
{
    const struct step_call *call = transaction_call(transaction, leg);
    struct bytes rest = call->headers;
    bool has_type = false;

    buffer_append(body, body_of(transaction, leg));
    for (struct header header; headers_next(&rest, &header);) {
        http_lines_append(headers, header.name, header.value);
        has_type = has_type || bytes_equal_any_case(header.name, BYTES("Content-Type"));
    }
    if (has_type)
        return;
    bool is_json =
        !bytes_is_null(call->body) || json_text_is_valid(buffer_bytes(body), JSON_DEPTH_MAX);

    http_lines_append(headers, BYTES("Content-Type"),
                      is_json ? BYTES("application/json") : BYTES("application/octet-stream"));
}

/* No status alone decides, since any server that answers 200 to all would then commit. */
static void read_outcome(struct call_report *report)
{
    json_t *answer = json_loadb(report->body.data, report->body.size,
                                JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    struct bytes outcome = json_bytes(json_object_get(answer, "outcome"));

    report->verdict = VERDICT_RETRY;
    if (bytes_equal_any_case(outcome, BYTES("commit")))
        report->verdict = VERDICT_DONE;
    else if (bytes_equal_any_case(outcome, BYTES("rollback")))
        report->verdict = VERDICT_FAILED;
    else if (bytes_equal_any_case(outcome, BYTES("unknown")))
        report->error = "the application does not know the outcome yet";
    else
        report->error = "the answer has no \"outcome\" of \"commit\", \"rollback\" or \"unknown\"";
    json_decref(answer);
}

struct call_report protocol_report(const struct transaction *transaction, size_t leg,
                                   const struct http_answer *answer, struct buffer *error)
{
    struct call_report report = {VERDICT_RETRY, answer->status, answer->error, answer->body,
                                 answer->body_is_cut};

    if (answer->outcome != HTTP_ANSWERED)
        return report;
    if (answer->status / 100 == 2) {
        report.verdict = VERDICT_DONE;
        if (is_check(transaction, leg))
            read_outcome(&report);
        return report;
    }
    if (answer->status == STATUS_FAILED && !is_check(transaction, leg))
        report.verdict = VERDICT_FAILED;
    report.is_running = answer->status == STATUS_STILL_RUNNING;
    buffer_printf(error, "HTTP %d%s%s", answer->status, report.is_running ? ", still running" : "",
                  answer->status / 100 == 3 ? ", and redirects are not followed" : "");
    report.error = buffer_text(error);
    http_answer_retry_after(answer, &report.retry_after_ms);
    return report;
}
