#include "sidecar/transaction/record.h"

#include "base/memory.h"

/* Leaves room to add and subtract times. */
#define TIME_MAX_MS (INT64_MAX / 4)

enum {
    STATUS_MAX = 999
};

static uint64_t unpack_up_to(struct unpacker *in, uint64_t max)
{
    uint64_t number = unpack_number(in);

    in->failed = in->failed || number > max;
    return in->failed ? 0 : number;
}

static void pack_time(struct buffer *out, int64_t time_ms)
{
    pack_number(out, (uint64_t)MAX(time_ms, 0));
}

static int64_t unpack_time(struct unpacker *in)
{
    return (int64_t)unpack_up_to(in, TIME_MAX_MS);
}

static char *unpack_text(struct unpacker *in)
{
    struct bytes text = unpack_bytes(in);

    return bytes_is_null(text) ? NULL : bytes_to_text(text);
}

static void pack_leg(struct buffer *out, const struct leg *leg)
{
    pack_number(out, leg->state);
    pack_number(out, leg->stuck);
    pack_number(out, leg->attempts);
    pack_number(out, (uint64_t)MIN(leg->status, STATUS_MAX));
    pack_bytes(out, bytes_of(leg->error));
    pack_bytes(out, buffer_bytes(&leg->result));
    pack_number(out, leg->result_is_cut);
    pack_time(out, leg->due_ms);
    pack_time(out, leg->started_wall_ms);
    pack_time(out, leg->ended_wall_ms);
}

static void unpack_leg(struct unpacker *in, struct leg *leg)
{
    leg->state = (enum leg_state)unpack_up_to(in, LEG_SKIPPED);
    leg->stuck = unpack_up_to(in, leg->state == LEG_PENDING);
    leg->attempts = unpack_up_to(in, INT64_MAX);
    leg->status = (int)unpack_up_to(in, STATUS_MAX);
    leg->error = unpack_text(in);
    buffer_append(&leg->result, unpack_bytes(in));
    leg->result_is_cut = unpack_up_to(in, true);
    leg->due_ms = unpack_time(in);
    leg->started_wall_ms = unpack_time(in);
    leg->ended_wall_ms = unpack_time(in);
}

void transaction_pack_progress(struct buffer *out, const struct transaction *transaction)
{
    pack_number(out, TRANSACTION_FORMAT);
    pack_sorted(out, transaction->fingerprint.high);
    pack_sorted(out, transaction->fingerprint.low);
    pack_number(out, transaction->revision);
    pack_number(out, transaction->decision);
    pack_number(out, transaction->decider);
    pack_number(out, transaction->complete);
    pack_number(out, transaction->commit_asked);
    pack_number(out, transaction->ended);
    pack_time(out, transaction->changed_ms);
    pack_time(out, transaction->deadline_ms);
    pack_time(out, transaction->created_wall_ms);
    pack_time(out, transaction->decided_wall_ms);
    pack_time(out, transaction->ended_wall_ms);
    pack_bytes(out, bytes_of(transaction->note));
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        pack_leg(out, &transaction->legs[i]);
}

static bool unpack_head(struct unpacker *in, struct transaction *transaction)
{
    if (unpack_number(in) != TRANSACTION_FORMAT)
        return false;
    transaction->fingerprint.high = unpack_sorted(in);
    transaction->fingerprint.low = unpack_sorted(in);
    transaction->revision = unpack_number(in);
    transaction->decision = (enum decision)unpack_up_to(in, DECISION_ROLLBACK);
    transaction->decider = (enum decider)unpack_up_to(in, BY_PERSON);
    transaction->complete = unpack_up_to(in, true);
    transaction->commit_asked = unpack_up_to(in, true);
    transaction->ended = unpack_up_to(in, transaction->decision != UNDECIDED);
    transaction->changed_ms = unpack_time(in);
    transaction->deadline_ms = unpack_time(in);
    transaction->created_wall_ms = unpack_time(in);
    transaction->decided_wall_ms = unpack_time(in);
    transaction->ended_wall_ms = unpack_time(in);
    return !in->failed;
}

static bool unpack_progress(struct unpacker *in, struct transaction *transaction)
{
    if (!unpack_head(in, transaction))
        return false;
    transaction->note = unpack_text(in);
    transaction->legs = memory_zeroed(transaction_legs(transaction) + 1, sizeof(struct leg));
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        unpack_leg(in, &transaction->legs[i]);
    return !in->failed && in->rest.size == 0;
}

struct transaction *transaction_unpack(struct bytes definition, struct bytes progress)
{
    struct transaction *transaction = NEW(struct transaction);
    struct unpacker in = {progress};
    struct buffer packed = {0};

    buffer_append(&packed, definition);
    if (definition_unpack(&packed, &transaction->definition) && unpack_progress(&in, transaction))
        return transaction;
    transaction_free(transaction);
    return NULL;
}

static void salvage_outline(struct bytes stored, enum transaction_type type, struct definition *out)
{
    CLEANUP(definition_free) struct definition whole = {0};
    struct buffer packed = {0};

    buffer_append(&packed, stored);
    if (definition_unpack(&packed, &whole))
        definition_pack_outline(&packed, &whole);
    else
        definition_pack_head(&packed, type, 0);
    bool readable = definition_unpack(&packed, out);

    INVARIANT(readable);
}

struct transaction *transaction_salvage(struct bytes definition, struct bytes progress,
                                        enum transaction_type type)
{
    struct transaction *transaction = NEW(struct transaction);

    if (!unpack_head(&(struct unpacker){progress}, transaction) || transaction->ended)
        *transaction = (struct transaction){0};
    transaction->damaged = true;
    transaction->deadline_ms = 0;
    salvage_outline(definition, type, &transaction->definition);
    transaction->legs = memory_zeroed(transaction_legs(transaction) + 1, sizeof(struct leg));
    for (size_t i = 0; i < transaction_legs(transaction); i++)
        transaction->legs[i].stuck = true;
    return transaction;
}

void transaction_pack_ended(struct buffer *out, const struct transaction *transaction)
{
    CLEANUP(buffer_free) struct buffer outline = {0};

    definition_pack_outline(&outline, &transaction->definition);
    pack_bytes(out, buffer_bytes(&outline));
    transaction_pack_progress(out, transaction);
}

struct transaction *transaction_unpack_ended(struct bytes record)
{
    struct unpacker in = {record};
    struct bytes outline = unpack_bytes(&in);
    struct transaction *transaction = transaction_unpack(outline, in.rest);

    if (transaction == NULL || transaction->ended)
        return transaction;
    transaction_free(transaction);
    return NULL;
}

void summary_pack_key(struct buffer *out, const struct transaction_summary *summary)
{
    pack_number(out, summary->state);
    pack_sorted(out, ~(uint64_t)MAX(summary->created_wall_ms, 0));
    buffer_append(out, summary->id);
}

void summary_pack_value(struct buffer *out, const struct transaction_summary *summary)
{
    pack_number(out, TRANSACTION_FORMAT);
    pack_number(out, summary->type);
    pack_number(out, summary->charge);
    pack_bytes(out, summary->error);
}

bool summary_unpack(struct bytes key, struct bytes value, struct transaction_summary *out)
{
    struct unpacker in_key = {key};
    struct unpacker in = {value};
    uint64_t format = unpack_number(&in);

    out->state = (enum transaction_state)unpack_up_to(&in_key, TRANSACTION_STATES - 1);
    out->created_wall_ms = (int64_t)(~unpack_sorted(&in_key) & INT64_MAX);
    out->id = in_key.rest;
    out->type = (enum transaction_type)unpack_up_to(&in, TYPE_COUNT - 1);
    out->charge = unpack_up_to(&in, UINT32_MAX);
    out->error = unpack_bytes(&in);
    return format == TRANSACTION_FORMAT && !in_key.failed && !in.failed && out->id.size > 0;
}
