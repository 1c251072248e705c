#include "sidecar/outbox/scan.h"

#include "base/clock.h"

enum {
    LIMIT_MIN = 64,
    LIMIT_FIRST = 1024,
    LIMIT_MAX = 16384,
    SETTLE_AHEAD = 2 * LIMIT_MAX,
    OVERLAP = 1000, /* Settled ids that a listing covers all the same. */
    /* The pause after each of these, in multiples of the time that it took. */
    FULL_SCAN_PAUSE = 100,
    SETTLE_PAUSE = 10,
    /* Also the time that MySQL has to insert a row whose id it has given out. */
    SETTLE_PAUSE_MIN_MS = 1000,
};

/* MySQL reads a payload to tell its size. */
#define LISTED_SIZE (64 * MIB)

void scan_reset(struct scan *scan)
{
    *scan = (struct scan){ID_START, ID_START, ID_START, LIMIT_FIRST};
}

void scan_plan(const struct scan *scan, struct listing *listing, size_t held, uint64_t now_ms)
{
    bool is_full = now_ms >= scan->full_due_ms || scan->position < ID_START + OVERLAP;

    listing->after = is_full ? ID_START : scan->position - OVERLAP;
    listing->limit = scan->limit + held;
}

static size_t next_limit(const struct listing *listing)
{
    uint64_t size = 1;

    for (size_t i = 0; i < listing->count; i++)
        size += listing->stubs[i].size;
    return MAX(LIMIT_MIN, MIN(LIMIT_MAX, LISTED_SIZE * listing->count / size));
}

void scan_note_listing(struct scan *scan, const struct listing *listing, struct intake intake,
                       uint64_t took_us, uint64_t now_ms)
{
    int64_t last = intake.count > 0 ? listing->stubs[intake.count - 1].id : listing->after;
    bool saw_all = intake.count == listing->count && listing->count < listing->limit;

    if (intake.first_new <= scan->position)
        scan_reset(scan); /* A settled id has been used after all. */
    scan->highest = MAX(scan->highest, last);
    scan->position = MAX(scan->position, saw_all ? scan->settled : MIN(last, scan->settled));
    scan->horizon = saw_all || last > INT64_MAX - SETTLE_AHEAD ? INT64_MAX : last + SETTLE_AHEAD;
    if (listing->count > 0)
        scan->limit = next_limit(listing);
    if (listing->after == ID_START)
        scan->full_due_ms = now_ms + MIN(took_us * FULL_SCAN_PAUSE / 1000, MINUTE_MS);
}

void scan_rewind(struct scan *scan, int64_t id)
{
    scan->position = MIN(scan->position, id);
}

bool scan_wants_settling(const struct scan *scan, bool skips_topics, uint64_t now_ms)
{
    if (scan->is_under_way && scan->horizon > scan->settled)
        return true;
    return (skips_topics || scan->highest > scan->settled) && now_ms >= scan->settle_due_ms;
}

int64_t scan_settling_end(const struct scan *scan)
{
    return MIN(scan->marked, MAX(scan->horizon, scan->settled));
}

void scan_note_settling(struct scan *scan, bool is_settled, int64_t marked, uint64_t took_us,
                        uint64_t now_ms)
{
    scan->settle_due_ms = now_ms + MAX(took_us * SETTLE_PAUSE / 1000, SETTLE_PAUSE_MIN_MS);
    if (scan->has_mark && is_settled)
        scan->settled = scan_settling_end(scan);
    scan->is_under_way = scan->has_mark && is_settled && scan->settled < scan->marked;
    if (scan->has_mark && scan->settled < scan->marked)
        return;
    scan->marked = marked;
    scan->highest = MAX(scan->highest, marked);
    scan->has_mark = marked > scan->settled;
}
