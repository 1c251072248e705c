/* Written by hand: it is the answer to every request, and results must keep their exact text. */
#include "sidecar/api/transaction_forms.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/json.h"
#include "sidecar/message/json_scan.h"
#include "sidecar/transaction/trouble.h"

enum {
    RESULT_DEPTH_MAX = 64 /* Deeper JSON is shown as text, so that any client can read the rest. */
};

static const char *const decisions[] = {
    [DECISION_COMMIT] = "commit", [DECISION_ROLLBACK] = "rollback"};
static const char *const deciders[] = {
    [BY_APPLICATION] = "application", [BY_CHECK] = "check",     [BY_SUCCESS] = "success",
    [BY_FAILURE] = "failure",         [BY_TIMEOUT] = "timeout", [BY_PERSON] = "person"};
static const char *const leg_ends[] = {[LEG_DONE] = "done",
                                       [LEG_FAILED] = "failed",
                                       [LEG_RESOLVED] = "resolved",
                                       [LEG_SKIPPED] = "skipped"};

static void separate(struct buffer *out)
{
    if (out->size > 0 && out->data[out->size - 1] != '{' && out->data[out->size - 1] != '[')
        buffer_append_byte(out, ',');
}

static void begin_object(struct buffer *out)
{
    separate(out);
    buffer_append_byte(out, '{');
}

static void begin_member(struct buffer *out, const char *name)
{
    separate(out);
    buffer_append_byte(out, '"');
    buffer_append(out, bytes_of(name));
    buffer_append(out, BYTES("\":"));
}

/* Empty text is null. */
static void add_text(struct buffer *out, const char *name, struct bytes text)
{
    begin_member(out, name);
    if (text.size == 0)
        buffer_append(out, BYTES("null"));
    else if (!json_quote(out, text))
        json_append(out, json_readable(text));
}

static void add_word(struct buffer *out, const char *name, const char *word)
{
    add_text(out, name, bytes_of(word));
}

static void add_number(struct buffer *out, const char *name, uint64_t number)
{
    begin_member(out, name);
    buffer_append_number(out, (int64_t)number);
}

/* 0 is null. */
static void add_time(struct buffer *out, const char *name, int64_t wall_ms)
{
    add_word(out, name, wall_ms != 0 ? time_format(wall_ms).text : NULL);
}

static int64_t wall_time(int64_t due_ms, struct instant now)
{
    return now.wall_ms + (due_ms - now.ms);
}

static const char *leg_state_name(const struct transaction *transaction, size_t at)
{
    const struct leg *leg = &transaction->legs[at];

    if (leg->state != LEG_PENDING)
        return leg_ends[leg->state];
    if (leg->stuck)
        return "stuck";
    if (leg->calling)
        return "calling";
    if (leg_is_first(at) && transaction->decision != UNDECIDED)
        return "abandoned";
    return leg->attempts > 0 ? "retrying" : "waiting";
}

static void write_call(struct buffer *out, const struct transaction *transaction, size_t at,
                       struct instant now)
{
    const struct leg *leg = &transaction->legs[at];
    const struct step_call *call = transaction_call(transaction, at);
    int64_t due_ms = transaction_call_due_ms(transaction, at);

    if (call->kind == CALL_NONE)
        return;
    begin_object(out);
    add_word(out, "op", transaction_op(transaction, at));
    add_text(out, call->kind == CALL_HTTP ? "url" : "topic", call_shown_target(call));
    if (call->kind == CALL_PUBLISH)
        add_number(out, "messages", call->messages);
    add_word(out, "state", leg_state_name(transaction, at));
    add_number(out, "attempts", leg->attempts);
    if (leg->status != 0)
        add_number(out, "status", (uint64_t)leg->status);
    else
        add_word(out, "status", NULL);
    add_word(out, "error", leg->error);
    add_time(out, "started_at", leg->started_wall_ms);
    add_time(out, "ended_at", leg->ended_wall_ms);
    add_time(out, "next_attempt_at", due_ms != NEVER_MS ? wall_time(MAX(due_ms, now.ms), now) : 0);
    buffer_append_byte(out, '}');
}

static void write_result(struct buffer *out, const struct leg *leg)
{
    struct bytes result = buffer_bytes(&leg->result);

    if (result.size == 0) {
        add_word(out, "result", NULL);
    } else if (!leg->result_is_cut && json_text_is_valid(result, RESULT_DEPTH_MAX)) {
        begin_member(out, "result");
        buffer_append(out, bytes_trim(result));
    } else if (utf8_is_valid(result)) {
        add_text(out, "result_text", result);
    } else {
        begin_member(out, "result_base64");
        buffer_append_byte(out, '"');
        base64_encode(out, result);
        buffer_append_byte(out, '"');
    }
    if (leg->result_is_cut)
        buffer_append(out, BYTES(",\"result_cut\":true"));
}

static void write_step(struct buffer *out, const struct transaction *transaction, size_t step,
                       struct instant now)
{
    bool asks = courses[transaction->definition.type].asks;

    begin_object(out);
    add_text(out, "name", transaction->definition.steps[step].name);
    add_word(out, "branch_id", branch_id_shown(&transaction->definition, step).text);
    write_result(out, &transaction->legs[2 * step + (asks ? 1 : 0)]);
    buffer_append(out, BYTES(",\"calls\":["));
    write_call(out, transaction, 2 * step, now);
    if (transaction->decision != UNDECIDED)
        write_call(out, transaction, 2 * step + 1, now);
    buffer_append(out, BYTES("]}"));
}

/* Leaves the object open. */
static void write_head(struct buffer *out, const struct transaction_summary *summary)
{
    begin_object(out);
    add_text(out, "id", summary->id);
    add_word(out, "type", courses[summary->type].name);
    add_word(out, "state", transaction_state_names[summary->state]);
    add_time(out, "created_at", summary->created_wall_ms);
    add_text(out, "error", summary->error);
}

void transaction_form_write(struct buffer *out, struct bytes id,
                            const struct transaction *transaction, struct instant now)
{
    CLEANUP(buffer_free) struct buffer error = {0};
    bool has_timeout = transaction->decision == UNDECIDED && transaction->deadline_ms != 0;

    transaction_describe_trouble(transaction, &error);
    write_head(out, &(struct transaction_summary){
                        transaction_state(transaction), transaction->created_wall_ms, id,
                        transaction->definition.type, .error = buffer_bytes(&error)});
    add_word(out, "decision", decisions[transaction->decision]);
    add_word(out, "decided_by", deciders[transaction->decider]);
    add_time(out, "decided_at", transaction->decided_wall_ms);
    add_time(out, "ended_at", transaction->ended_wall_ms);
    add_time(out, "timeout_at", has_timeout ? wall_time(transaction->deadline_ms, now) : 0);
    add_word(out, "note", transaction->note);
    buffer_append(out, BYTES(",\"steps\":["));
    for (size_t step = 0; step < transaction->definition.count; step++)
        write_step(out, transaction, step, now);
    buffer_append(out, BYTES("]}"));
}

void transaction_form_write_summary(struct buffer *out, const struct transaction_summary *summary)
{
    write_head(out, summary);
    buffer_append_byte(out, '}');
}
