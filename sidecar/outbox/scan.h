/* Where the next listing starts, and how long it is. Private to this folder. No I/O.
 *
 * Rows commit out of order, so "after the last id" would miss some. "From the start" would step
 * over every deleted row that the database has not cleared away, again and again. So listings pass
 * only ids that are settled: the database has shown that no open transaction holds one of them. In
 * case ids do not count up, as after a TRUNCATE, each listing also covers the last settled ids,
 * which new ones must come through, and starts from the start whenever that takes little time. */
#pragma once

#include "sidecar/outbox/table.h"

struct scan {
    int64_t position; /* Each row up to here has been taken, or belongs to a topic set aside. */
    int64_t settled;
    int64_t highest; /* That was ever seen. */
    size_t limit;
    uint64_t full_due_ms;

    bool has_mark;
    int64_t marked; /* Becomes `settled` once the writers of its time are gone. */
    uint64_t settle_due_ms;
    /* MySQL reads rows to settle them. Just ahead of the listings, that is one trip to its disk. */
    int64_t horizon;
    bool is_under_way; /* Only the horizon has stopped the settling short of the mark. */
};

void scan_reset(struct scan *scan);

/* Sets where `listing` starts and its limit. It may show `held` rows that are taken already. */
void scan_plan(const struct scan *scan, struct listing *listing, size_t held, uint64_t now_ms);

/* What became of a listing. */
struct intake {
    size_t count;      /* Of the stubs that were looked at. */
    int64_t first_new; /* The lowest id that was not taken before, or INT64_MAX. */
};

void scan_note_listing(struct scan *scan, const struct listing *listing, struct intake intake,
                       uint64_t took_us, uint64_t now_ms);

/* Rows after `id` must be listed again. */
void scan_rewind(struct scan *scan, int64_t id);

/* Listings that skip topics may be stepping over new rows without showing them. */
bool scan_wants_settling(const struct scan *scan, bool skips_topics, uint64_t now_ms);

/* The last id to settle next: the mark, or one on the way to it. */
int64_t scan_settling_end(const struct scan *scan);

/* `is_settled` judges the ids up to that one. Once the old mark is reached, `marked` is the new. */
void scan_note_settling(struct scan *scan, bool is_settled, int64_t marked, uint64_t took_us,
                        uint64_t now_ms);
