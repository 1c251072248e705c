#include "sidecar/transaction/definition.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"

const struct course courses[TYPE_COUNT] = {
    [TYPE_MESSAGE] = {"message",
                      "messages",
                      {"check", "publish", NULL},
                      .asks = true,
                      .timeout_ms = 6 * SECOND_MS},
    [TYPE_SAGA] = {"saga", "steps", {"action", NULL, "compensate"}, .in_order = true},
    [TYPE_TCC] = {"tcc", "branches", {"try", "confirm", "cancel"}, .timeout_ms = 30 * SECOND_MS},
};

void definition_pack_head(struct buffer *out, enum transaction_type type, uint64_t timeout_ms)
{
    pack_number(out, TRANSACTION_FORMAT);
    pack_number(out, type);
    pack_number(out, timeout_ms);
}

void step_pack(struct buffer *out, const struct transaction_step *step)
{
    pack_bytes(out, step->name);
    for (const struct step_call *call = step->calls; call < step->calls + ROLE_COUNT; call++) {
        pack_number(out, call->kind);
        if (call->kind == CALL_NONE)
            continue;
        pack_bytes(out, call->target);
        pack_bytes(out, call->headers);
        pack_bytes(out, call->body);
        pack_number(out, call->messages);
    }
}

void definition_pack_outline(struct buffer *out, const struct definition *definition)
{
    definition_pack_head(out, definition->type, definition->timeout_ms);
    for (size_t i = 0; i < definition->count; i++) {
        struct transaction_step step = definition->steps[i];

        for (struct step_call *call = step.calls; call < step.calls + ROLE_COUNT; call++)
            *call =
                (struct step_call){call->kind, call_shown_target(call), .messages = call->messages};
        step_pack(out, &step);
    }
}

static void unpack_call(struct unpacker *in, const char *op, struct step_call *out)
{
    uint64_t kind = unpack_number(in);

    *out = (struct step_call){0};
    if (kind == CALL_NONE)
        return;
    out->kind = kind == CALL_HTTP ? CALL_HTTP : CALL_PUBLISH;
    out->target = unpack_bytes(in);
    out->headers = unpack_bytes(in);
    out->body = unpack_bytes(in);
    out->messages = unpack_number(in);
    if (kind != out->kind || op == NULL || out->target.size == 0 || out->messages > INT32_MAX)
        in->failed = true;
}

bool definition_unpack(struct buffer *packed, struct definition *out)
{
    struct unpacker in = {buffer_bytes(packed)};
    uint64_t format = unpack_number(&in);
    uint64_t type = unpack_number(&in);
    size_t capacity = 0;

    *out = (struct definition){*packed, .timeout_ms = unpack_number(&in)};
    *packed = (struct buffer){0};
    if (format != TRANSACTION_FORMAT || type >= TYPE_COUNT || out->timeout_ms > UINT32_MAX)
        return false;
    out->type = (enum transaction_type)type;
    for (; !in.failed && in.rest.size > 0 && out->count < STEPS_MAX; out->count++) {
        out->steps = memory_grow(out->steps, &capacity, out->count + 1, sizeof(*out->steps));
        struct transaction_step *step = &out->steps[out->count];

        step->name = unpack_bytes(&in);
        for (size_t role = 0; role < ROLE_COUNT; role++)
            unpack_call(&in, courses[type].ops[role], &step->calls[role]);
    }
    return !in.failed && in.rest.size == 0;
}

void definition_free(struct definition *definition)
{
    buffer_free(&definition->packed);
    free(definition->steps);
    *definition = (struct definition){0};
}

void definition_append(struct definition *definition, const struct transaction_step *step)
{
    struct buffer packed = definition->packed;
    struct definition longer = {0};

    step_pack(&packed, step);
    bool readable = definition_unpack(&packed, &longer);

    INVARIANT(readable);
    free(definition->steps);
    *definition = longer;
}

const struct transaction_step *definition_find(const struct definition *definition,
                                               struct bytes name)
{
    for (size_t i = 0; i < definition->count; i++)
        if (bytes_equal(definition->steps[i].name, name))
            return &definition->steps[i];
    return NULL;
}

bool step_equals(const struct transaction_step *a, const struct transaction_step *b)
{
    CLEANUP(buffer_free) struct buffer packed_a = {0};
    CLEANUP(buffer_free) struct buffer packed_b = {0};

    step_pack(&packed_a, a);
    step_pack(&packed_b, b);
    return bytes_equal(buffer_bytes(&packed_a), buffer_bytes(&packed_b));
}

void call_pack_message(struct buffer *out, const struct publication_entry *entry)
{
    pack_number(out, entry->due.kind);
    pack_signed(out, entry->due.ms);
    message_pack(out, &entry->message);
}

bool call_next_message(struct bytes *rest, struct publication_entry *out)
{
    struct unpacker in = {*rest};
    uint64_t due_kind = unpack_number(&in);

    out->due = (struct due){(enum due_kind)MIN(due_kind, DUE_AT), unpack_signed(&in)};
    message_unpack(&in, &out->message);
    *rest = in.rest;
    return !in.failed;
}

struct bytes call_shown_target(const struct step_call *call)
{
    struct bytes rest = call->target;

    return bytes_is_null(rest) ? rest : bytes_split(&rest, '?');
}

struct branch_id branch_id_of(size_t step)
{
    struct branch_id id;

    snprintf(id.text, sizeof(id.text), "%02zu", step + 1);
    return id;
}

struct branch_id branch_id_shown(const struct definition *definition, size_t step)
{
    return courses[definition->type].asks ? (struct branch_id){"00"} : branch_id_of(step);
}
