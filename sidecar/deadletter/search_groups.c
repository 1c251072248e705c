#include "sidecar/deadletter/search.h"

#include "base/hash.h"
#include "sidecar/deadletter/sweep.h"

enum {
    GROUPS_COUNTED_MAX = 5000 /* Bounds memory when every letter has an error of its own. */
};

struct tally {
    uint64_t count;
    int64_t oldest_ms;
    int64_t newest_ms;
    UT_hash_handle hh;
    char group[];
};

struct tallies {
    struct tally *by_group;
    uint64_t total;
};

/* NULL once there are too many. */
static struct tally *tally_of(struct tallies *tallies, struct bytes group)
{
    struct tally *tally;

    HASH_FIND(hh, tallies->by_group, group.data, group.size, tally);
    if (tally != NULL || HASH_COUNT(tallies->by_group) == GROUPS_COUNTED_MAX)
        return tally;
    tally = memory_zeroed(1, sizeof(*tally) + group.size);
    tally->oldest_ms = INT64_MAX;
    memcpy(tally->group, group.data, group.size);
    HASH_ADD_KEYPTR(hh, tallies->by_group, tally->group, group.size, tally);
    return tally;
}

static bool tally_block(void *context, struct letter_place first,
                        const struct letter_matches *matches)
{
    struct tallies *tallies = context;
    struct tally *known[LETTER_BLOCK_SLOTS] = {0};

    (void)first;
    tallies->total += matches->count;
    for (size_t i = 0; i < matches->count; i++) {
        const struct letter_row *row = &matches->rows[i];

        if (known[row->group] == NULL)
            known[row->group] = tally_of(tallies, matches->groups[row->group]);
        struct tally *tally = known[row->group];

        if (tally == NULL)
            continue;
        tally->count++;
        tally->oldest_ms = MIN(tally->oldest_ms, row->dead_at_ms);
        tally->newest_ms = MAX(tally->newest_ms, row->dead_at_ms);
    }
    return true;
}

static int largest_first(const void *a, const void *b)
{
    const struct tally *left = *(const struct tally *const *)a;
    const struct tally *right = *(const struct tally *const *)b;

    if (left->count != right->count)
        return left->count < right->count ? 1 : -1;
    return (left->newest_ms < right->newest_ms) - (left->newest_ms > right->newest_ms);
}

static json_t *tally_json(const struct tally *tally)
{
    struct bytes packed = bytes_at(tally->group, tally->hh.keylen);
    struct letter_group group = letter_group_unpack(packed);
    struct letter_group_id id = letter_group_id_of(packed);

    return json_pack("{s:s, s:o, s:s, s:o, s:o, s:I, s:o, s:o}", "id", id.text, "error",
                     json_readable(group.error), "source", letter_source_name(group.source),
                     "subscription", json_readable(group.subscription), "topic",
                     json_readable(group.topic), "count", (json_int_t)tally->count, "oldest",
                     json_time(tally->oldest_ms), "newest", json_time(tally->newest_ms));
}

/* Frees the tallies. */
static json_t *tallies_json(struct tallies *tallies, size_t limit)
{
    CLEANUP(release_memory)
    struct tally **sorted = memory_zeroed(GROUPS_COUNTED_MAX, sizeof(*sorted));
    json_t *groups = json_array();
    uint64_t others = tallies->total;
    size_t count = 0;

    for (struct tally *tally = tallies->by_group; tally != NULL; tally = tally->hh.next)
        sorted[count++] = tally;
    HASH_CLEAR(hh, tallies->by_group);
    qsort(sorted, count, sizeof(*sorted), largest_first);
    for (size_t i = 0; i < count; i++) {
        if (i < limit) {
            json_array_append_new(groups, tally_json(sorted[i]));
            others -= sorted[i]->count;
        }
        free(sorted[i]);
    }
    return json_pack("{s:o, s:I, s:I}", "groups", groups, "total", (json_int_t)tallies->total,
                     "others", (json_int_t)others);
}

json_t *letter_search_groups(struct letter_catalog *catalog, const struct letter_filter *filter,
                             size_t limit, struct error *err)
{
    struct tallies tallies = {0};
    struct sweep sweep = {filter, .backwards = true, .visit = tally_block, .context = &tallies};
    int status = sweep_blocks(catalog, sweep, err);
    json_t *groups = tallies_json(&tallies, limit);

    if (status == 0)
        return groups;
    json_decref(groups);
    return NULL;
}
