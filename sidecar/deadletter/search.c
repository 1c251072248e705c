#include "sidecar/deadletter/search.h"

#include "base/memory.h"
#include "sidecar/deadletter/sweep.h"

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
    if (found < 0 || catalog_append_summary(catalog, out->place, &out->memory, err) < 0)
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
        if (catalog_append_summary(catalog, best[i].place, &out->summaries, err) < 0)
            return -1;
        out->next = best[i];
    }
    return 0;
}
