#include "sidecar/deliver/history.h"

#include <stdio.h>

struct note {
    struct note *earlier;
    size_t count; /* With the earlier ones. */
    size_t size;
    struct failed_attempt attempt;
    char bytes[];
};

static void drop_latest(struct histories *all, struct delivery *delivery)
{
    struct note *note = delivery->history;

    delivery->history = note->earlier;
    all->size -= note->size;
    free(note);
}

static struct bytes copy_to(char *memory, struct bytes text)
{
    return bytes_is_null(text) ? text : bytes_at(memcpy(memory, text.data, text.size), text.size);
}

void history_add(struct histories *all, struct delivery *delivery, const struct outcome *outcome,
                 bool final, int64_t wall_ms)
{
    struct bytes error = bytes_first(outcome->error, HISTORY_TEXT_SIZE_MAX);
    struct bytes body = bytes_first(outcome->body, HISTORY_TEXT_SIZE_MAX);
    size_t size = sizeof(struct note) + error.size + body.size;
    uint32_t attempt = delivery_attempt(delivery);
    const struct note *latest = delivery->history;

    if (latest != NULL &&
        (latest->attempt.attempt == attempt || latest->count == HISTORY_NOTES_MAX))
        drop_latest(all, delivery);
    if (all->size + size > (final ? all->size_max : all->size_max / 4 * 3))
        return;

    struct note *note = memory_allocate(size);
    *note = (struct note){
        .earlier = delivery->history,
        .count = delivery->history != NULL ? delivery->history->count + 1 : 1,
        .size = size,
        .attempt = {.attempt = attempt, .status = outcome->status, .at_ms = wall_ms},
    };
    note->attempt.error = copy_to(note->bytes, error);
    note->attempt.body = copy_to(note->bytes + error.size, body);
    delivery->history = note;
    all->size += size;
}

void history_clear(struct histories *all, struct delivery *delivery)
{
    while (delivery->history != NULL)
        drop_latest(all, delivery);
}

/* For a last failure whose note found no room, or stayed with the partition's previous owner. */
static struct failed_attempt summarise(const struct delivery *delivery, int64_t wall_ms,
                                       struct failure_report *report)
{
    snprintf(report->summary, sizeof report->summary, "HTTP %d", delivery->retry.status);
    return (struct failed_attempt){
        .attempt = delivery->retry.attempts,
        .status = delivery->retry.status,
        .at_ms = wall_ms,
        .error = bytes_of(delivery->retry.status != 0 ? report->summary : "not acked"),
    };
}

void history_report(const struct delivery *delivery, const char *subscription, int64_t wall_ms,
                    struct failure_report *out)
{
    const struct note *latest = delivery->history;
    size_t count = latest != NULL ? latest->count : 0;

    for (const struct note *note = latest; note != NULL; note = note->earlier)
        out->attempts[note->count - 1] = note->attempt;
    if (latest == NULL || latest->attempt.attempt < delivery->retry.attempts)
        out->attempts[count++] = summarise(delivery, wall_ms, out);
    out->failure = (struct failure){
        .source = FAILURE_DELIVER,
        .subscription = subscription,
        .message = delivery->message,
        .offset = delivery->offset,
        .attempts = delivery->retry.attempts,
        .history = out->attempts,
        .history_count = count,
    };
}
