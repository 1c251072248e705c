/* Input: a line with the committed offset, then metadata up to its checksum, which is added here.
 * The marks that it yields must be sound, and must reach the next owner as they are. */
#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "sidecar/deliver/commit_metadata.h"
#include "tests/fuzz/fuzz.h"

enum {
    WAIT_UNIT_MS = 100
};

static const struct moment NOW = {.steady_ms = 5000000, .wall_ms = 1800000000000};

static void expect_no_marks(int64_t committed, struct bytes metadata)
{
    struct mark_reader reader = mark_reader_open(committed, metadata, NOW);
    struct mark mark;

    INVARIANT(!mark_reader_next(&reader, &mark));
}

/* Returns whether all of it fitted. */
static bool commit_again(struct mark_reader reader, int64_t committed, struct buffer *out)
{
    struct mark_writer writer;
    int64_t offset = committed;

    mark_writer_open(&writer, committed, NOW);
    for (struct mark mark; mark_reader_next(&reader, &mark); offset = mark.end) {
        INVARIANT(mark.start == offset && mark.end > mark.start);
        INVARIANT(mark.kind != MARK_RETRYING || mark.end == mark.start + 1);
        if (mark.kind == MARK_RETRYING)
            mark_writer_add_retry(&writer, &mark.retry);
        else
            mark_writer_add_run(&writer, mark.kind, mark.end);
    }
    mark_writer_finish(&writer, out);
    return !writer.full;
}

/* Times are rounded so that a retry is never early, and a message never seems older than it is. */
static void expect_same_retry(const struct retry_state *first, const struct retry_state *second)
{
    uint64_t first_due_ms = MAX(first->due_ms, NOW.steady_ms);
    uint64_t second_due_ms = MAX(second->due_ms, NOW.steady_ms);
    int64_t aging_since_ms = MIN(first->aging_since_ms, (int64_t)NOW.steady_ms);

    INVARIANT(first->attempts == second->attempts && first->status == second->status);
    INVARIANT(first->given_up == second->given_up && first->singled_out == second->singled_out);
    INVARIANT(first->after_reset == second->after_reset && first->aging == second->aging);
    INVARIANT(second_due_ms - first_due_ms < WAIT_UNIT_MS);
    INVARIANT(!first->aging || (uint64_t)(second->aging_since_ms - aging_since_ms) < MINUTE_MS);
}

static void expect_same_marks(struct mark_reader first, struct mark_reader second, bool fitted)
{
    struct mark wanted;

    for (struct mark mark; mark_reader_next(&second, &mark);) {
        INVARIANT(mark_reader_next(&first, &wanted));
        INVARIANT(mark.kind == wanted.kind && mark.end == wanted.end);
        expect_same_retry(&wanted.retry, &mark.retry);
    }
    while (fitted && mark_reader_next(&first, &wanted))
        INVARIANT(wanted.kind == MARK_PENDING);
}

void fuzz(struct bytes input)
{
    CLEANUP(buffer_free) struct buffer signed_input = {0};
    CLEANUP(buffer_free) struct buffer written = {0};
    int64_t committed = (int64_t)take_number(&input, INT64_MAX);

    buffer_append(&signed_input, input);
    buffer_printf(&signed_input, "%08" PRIx32, XXH32(input.data, input.size, 0));
    struct mark_reader first = mark_reader_open(committed, keep(buffer_bytes(&signed_input)), NOW);
    bool fitted = commit_again(first, committed, &written);

    expect_same_marks(first, mark_reader_open(committed, keep(buffer_bytes(&written)), NOW),
                      fitted);
    INVARIANT(written.size <= COMMIT_METADATA_SIZE_MAX);
    for (size_t i = 0; i < written.size; i++)
        INVARIANT(written.data[i] > ' ' && written.data[i] <= '~');
    if (written.size == 0)
        return;
    expect_no_marks(committed ^ 1, buffer_bytes(&written));
    written.data[input.size % written.size] ^= 1;
    expect_no_marks(committed, buffer_bytes(&written));
}
