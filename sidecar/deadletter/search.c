#include "sidecar/deadletter/search.h"

#include "base/hash.h"
#include "sidecar/deadletter/catalog_layout.h"

enum {
    GROUPS_COUNTED_MAX = 5000 /* Bounds memory when every letter has an error of its own. */
};

static int append_summary(struct letter_catalog *catalog, struct letter_place place,
                          struct buffer *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    int found =
        index_get(catalog->index, catalog_place_key(&key, SECTION_SUMMARY, place), &value, err);

    if (found == 0)
        return error_set(err, ERROR_IO, "a summary is missing");
    buffer_append(out, buffer_bytes(&value));
    return found < 0 ? -1 : 0;
}

static int scan_prefix(struct letter_catalog *catalog, enum catalog_section section,
                       struct bytes prefix, index_visit_fn *visit, void *context, struct error *err)
{
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};

    catalog_key(&lower, section, prefix);
    catalog_key(&upper, section, prefix);
    upper.data[upper.size - 1]++;
    return index_scan(catalog->index,
                      (struct index_range){buffer_bytes(&lower), buffer_bytes(&upper)}, visit,
                      context, err);
}

static bool add_part(void *context, struct bytes key, struct bytes value)
{
    struct letter_entry *entry = context;
    struct unpacker in = {bytes_after(key, 1 + LETTER_ID_SIZE)};
    struct letter_part_place found = {.place = catalog_place_unpack(&(struct unpacker){value})};

    found.part.count = (uint32_t)unpack_sorted(&in);
    found.part.number = (uint32_t)unpack_sorted(&in);
    entry->parts =
        memory_grow(entry->parts, &entry->part_capacity, entry->part_count + 1, sizeof(found));
    entry->parts[entry->part_count++] = found;
    return true;
}

int letter_search_id(struct letter_catalog *catalog, const struct letter_id *id,
                     struct letter_entry *out, struct error *err)
{
    int found = catalog_locate(catalog, id, &out->place, err);

    if (found == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no dead letter %s; it may have been replayed or discarded",
                         id->text);
    if (found < 0 || append_summary(catalog, out->place, &out->memory, err) < 0)
        return -1;
    letter_summary_unpack(&(struct unpacker){buffer_bytes(&out->memory)}, &out->summary);
    return scan_prefix(catalog, SECTION_PART, letter_id_bytes(id), add_part, out, err);
}

void letter_entry_free(struct letter_entry *entry)
{
    free(entry->parts);
    buffer_free(&entry->memory);
    *entry = (struct letter_entry){0};
}

static bool take_id(void *context, struct bytes key, struct bytes value)
{
    (void)value;
    return !letter_id_parse(bytes_after(key, 1), context);
}

int letter_search_prefix(struct letter_catalog *catalog, const struct letter_id *prefix,
                         struct letter_id *out, struct error *err)
{
    return scan_prefix(catalog, SECTION_ID, bytes_of(prefix->text), take_id, out, err);
}

/* Sees the matches of the block that begins at `first`, and returns whether to go on. */
typedef bool matches_fn(void *context, struct letter_place first,
                        const struct letter_matches *matches);

struct sweep {
    const struct letter_filter *filter;
    struct letter_place from;
    bool backwards;
    matches_fn *visit;
    void *context;
};

static bool sweep_block(void *context, struct bytes key, struct bytes value)
{
    const struct sweep *sweep = context;
    struct letter_place first = catalog_place_unpack(&(struct unpacker){bytes_after(key, 1)});
    struct letter_matches matches;

    letter_block_match(value, sweep->filter, &matches);
    return matches.count == 0 || sweep->visit(sweep->context, first, &matches);
}

static int sweep_blocks(struct letter_catalog *catalog, struct sweep sweep, struct error *err)
{
    CLEANUP(buffer_free) struct buffer lower = {0};
    const char upper = SECTION_BLOCK + 1;
    struct index_range range = {
        .lower = catalog_place_key(&lower, SECTION_BLOCK, catalog_block_of(sweep.from)),
        .upper = bytes_at(&upper, 1),
        .backwards = sweep.backwards,
    };

    return index_scan(catalog->index, range, sweep_block, &sweep, err);
}

static bool is_older(const struct letter_cursor *a, const struct letter_cursor *b)
{
    if (a->dead_at_ms != b->dead_at_ms)
        return a->dead_at_ms < b->dead_at_ms;
    if (a->place.partition != b->place.partition)
        return a->place.partition < b->place.partition;
    return a->place.offset < b->place.offset;
}

static int newest_first(const void *a, const void *b)
{
    return is_older(a, b) - is_older(b, a);
}

/* Keeps the newest `wanted` letters after a cursor. It gathers twice as many, then drops the older
 * half, and from then on passes over whatever is older still. */
struct ranking {
    struct letter_cursor after;
    struct letter_cursor floor;
    struct letter_cursor *best;
    size_t count;
    size_t wanted;
    uint64_t total;
};

static void keep_best(struct ranking *ranking)
{
    qsort(ranking->best, ranking->count, sizeof(*ranking->best), newest_first);
    if (ranking->count >= ranking->wanted) {
        ranking->count = ranking->wanted;
        ranking->floor = ranking->best[ranking->count - 1];
    }
}

static bool rank_block(void *context, struct letter_place first,
                       const struct letter_matches *matches)
{
    struct ranking *ranking = context;

    ranking->total += matches->count;
    for (size_t i = matches->count; i-- > 0;) {
        const struct letter_row *row = &matches->rows[i];
        struct letter_cursor letter = {row->dead_at_ms,
                                       {first.partition, first.offset + row->slot}};

        if (is_older(&letter, &ranking->floor) || !is_older(&letter, &ranking->after))
            continue;
        ranking->best[ranking->count++] = letter;
        if (ranking->count == 2 * ranking->wanted)
            keep_best(ranking);
    }
    return true;
}

int letter_search_page(struct letter_catalog *catalog, const struct letter_filter *filter,
                       struct letter_cursor after, size_t limit, struct letter_page *out,
                       struct error *err)
{
    size_t wanted = limit + 1; /* One more tells whether there is a next page. */
    CLEANUP(release_memory) struct letter_cursor *best = memory_zeroed(2 * wanted, sizeof(*best));
    struct ranking ranking = {.after = after, .floor = {-1}, .best = best, .wanted = wanted};
    struct sweep sweep = {filter, .backwards = true, .visit = rank_block, .context = &ranking};

    if (sweep_blocks(catalog, sweep, err) < 0)
        return -1;
    keep_best(&ranking);
    out->total = ranking.total;
    out->has_next = ranking.count > limit;
    for (size_t i = 0; i < MIN(ranking.count, limit); i++) {
        if (append_summary(catalog, best[i].place, &out->summaries, err) < 0)
            return -1;
        out->next = best[i];
    }
    return 0;
}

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

int letter_search_select(struct letter_catalog *catalog, const struct letter_filter *filter,
                         struct letter_selection *out, struct error *err)
{
    return sweep_blocks(catalog, (struct sweep){filter, .visit = select_block, .context = out},
                        err);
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

int letter_search_take(struct letter_catalog *catalog, const struct letter_filter *filter,
                       struct letter_selection *selection, size_t limit, struct buffer *summaries,
                       struct error *err)
{
    CLEANUP(release_memory) int64_t *offsets = memory_zeroed(limit, sizeof(*offsets));

    for (; selection->span_count > 0; selection->span_count--) {
        struct letter_span *span = &selection->spans[selection->span_count - 1];
        struct taking taking = {.span = *span, .offsets = offsets, .limit = limit};
        struct sweep sweep = {filter, .from = {span->partition, span->next_offset},
                              .visit = take_from_block, .context = &taking};

        if (sweep_blocks(catalog, sweep, err) < 0)
            return -1;
        for (size_t i = 0; i < taking.count; i++) {
            struct letter_place place = {span->partition, offsets[i]};

            if (append_summary(catalog, place, summaries, err) < 0)
                return -1;
            span->next_offset = offsets[i] + 1;
        }
        if (taking.count > 0)
            break;
    }
    return 0;
}
