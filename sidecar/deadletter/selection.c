#include "sidecar/deadletter/selection.h"

#include "base/memory.h"
#include "sidecar/deadletter/sweep.h"

static bool select_block(void *context, struct letter_place first,
                         const struct letter_matches *matches)
{
    struct letter_selection *selection = context;
    size_t count = selection->span_count;

    if (count == 0 || selection->spans[count - 1].partition != first.partition) {
        selection->spans = memory_grow(selection->spans, &selection->span_capacity, count + 1,
                                       sizeof(*selection->spans));
        selection->spans[selection->span_count++] =
            (struct letter_span){.partition = first.partition, .next_offset = first.offset};
    }
    selection->spans[selection->span_count - 1].last_offset =
        first.offset + matches->rows[matches->count - 1].slot;
    selection->total += matches->count;
    return true;
}

int letter_selection_make(struct letter_selection *selection, struct letter_catalog *catalog,
                          struct error *err)
{
    struct sweep sweep = {&selection->filter, .visit = select_block, .context = selection};

    selection->clearings = catalog->clearings;
    return sweep_blocks(catalog, sweep, err);
}

struct taking {
    struct letter_span span;
    int64_t *offsets;
    size_t count;
    size_t limit;
};

static bool take_from_block(void *context, struct letter_place first,
                            const struct letter_matches *matches)
{
    struct taking *taking = context;

    if (first.partition != taking->span.partition)
        return false;
    for (size_t i = 0; i < matches->count; i++) {
        int64_t offset = first.offset + matches->rows[i].slot;

        if (offset > taking->span.last_offset || taking->count == taking->limit)
            return false;
        if (offset >= taking->span.next_offset)
            taking->offsets[taking->count++] = offset;
    }
    return true;
}

int letter_selection_take(struct letter_selection *selection, struct letter_catalog *catalog,
                          size_t limit, struct buffer *summaries, struct error *err)
{
    CLEANUP(release_memory) int64_t *offsets = memory_zeroed(limit, sizeof(*offsets));

    if (selection->clearings != catalog->clearings)
        return error_set(err, ERROR_CONFLICT, "the index had to be built again");
    for (; selection->span_count > 0; selection->span_count--) {
        struct letter_span *span = &selection->spans[selection->span_count - 1];
        struct taking taking = {.span = *span, .offsets = offsets, .limit = limit};
        struct sweep sweep = {&selection->filter, .from = {span->partition, span->next_offset},
                              .visit = take_from_block, .context = &taking};

        if (sweep_blocks(catalog, sweep, err) < 0)
            return -1;
        for (size_t i = 0; i < taking.count; i++) {
            struct letter_place place = {span->partition, offsets[i]};

            if (catalog_append_summary(catalog, place, summaries, err) < 0)
                return -1;
            span->next_offset = offsets[i] + 1;
        }
        if (taking.count > 0)
            break;
    }
    return 0;
}

void letter_selection_free(struct letter_selection *selection)
{
    letter_filter_free(&selection->filter);
    free(selection->spans);
    *selection = (struct letter_selection){0};
}
