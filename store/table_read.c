/* The reading half of a table. A look-up reads both generations, and the newer one wins. */
#include "base/memory.h"
#include "store/table_state.h"

#define PAGE_SIZE_MAX MIB
#define LOOKUP_SIZE (4 * KIB)

struct lookup {
    struct read read;
    const struct table *table;
    uint64_t generation;
    struct buffer key; /* Or a scan's prefix. */
    struct buffer after;
    size_t limit;

    size_t prefix_size;  /* Of the database's keys, before the table's own. */
    struct buffer found; /* Packed keys and values. */
    size_t count;
    bool more;

    table_found_fn *found_done;
    table_page_fn *page_done;
    void *context;
};

static struct table_entry unpack_entry(struct unpacker *in)
{
    struct table_entry entry = {.key = unpack_bytes(in)};

    entry.value = unpack_bytes(in);
    return entry;
}

/* The functions from here to on_looked_up run on a worker. */
static void add_found(struct lookup *lookup, struct bytes key, struct bytes value)
{
    pack_bytes(&lookup->found, key);
    pack_bytes(&lookup->found, value);
    lookup->count++;
}

static uint64_t generations(const struct lookup *lookup)
{
    return lookup->generation > 0 ? 2 : 1;
}

static int get(struct read *read, struct database *database, struct error *err)
{
    struct lookup *lookup = CONTAINER_OF(read, struct lookup, read);
    struct bytes key = buffer_bytes(&lookup->key);
    CLEANUP(buffer_free) struct buffer scratch = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    int found = 0;

    for (uint64_t age = 0; age < generations(lookup) && found == 0; age++)
        found = database_get(database,
                             table_key(&scratch, lookup->table, lookup->generation - age, key),
                             &value, err);
    if (found > 0)
        add_found(lookup, key, buffer_bytes(&value));
    return found;
}

static bool keep_if_first(void *context, struct bytes key, struct bytes value)
{
    struct lookup *lookup = context;
    struct unpacker kept = {buffer_bytes(&lookup->found)};

    key = bytes_after(key, lookup->prefix_size);
    if (lookup->count == 0 || key_compare(key, unpack_entry(&kept).key) < 0) {
        lookup->found.size = lookup->count = 0;
        add_found(lookup, key, value);
    }
    return false;
}

static int seek(struct read *read, struct database *database, struct error *err)
{
    struct lookup *lookup = CONTAINER_OF(read, struct lookup, read);
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};

    for (uint64_t age = 0; age < generations(lookup); age++) {
        uint64_t generation = lookup->generation - age;
        struct key_range range = {
            table_key(&lower, lookup->table, generation, buffer_bytes(&lookup->key)),
            table_key(&upper, lookup->table, generation + 1, BYTES("")), .cached = true};

        lookup->prefix_size = upper.size;
        if (database_scan(database, range, keep_if_first, lookup, err) < 0)
            return -1;
    }
    return 0;
}

static bool add_to_page(void *context, struct bytes key, struct bytes value)
{
    struct lookup *lookup = context;

    lookup->more = lookup->count == lookup->limit || lookup->found.size >= PAGE_SIZE_MAX;
    if (!lookup->more)
        add_found(lookup, bytes_after(key, lookup->prefix_size), value);
    return !lookup->more;
}

static int scan_generation(struct lookup *lookup, struct database *database, struct error *err)
{
    struct bytes prefix = buffer_bytes(&lookup->key);
    struct bytes after = buffer_bytes(&lookup->after);
    CLEANUP(buffer_free) struct buffer lower = {0};
    CLEANUP(buffer_free) struct buffer upper = {0};
    struct key_range range = {.lower = table_key(&lower, lookup->table, lookup->generation, prefix),
                              .cached = true};

    range.upper = key_after_prefix(&upper, range.lower);
    lookup->prefix_size = lower.size - prefix.size;
    if (key_compare(after, prefix) > 0)
        range.lower = table_key(&lower, lookup->table, lookup->generation, after);
    return database_scan(database, range, add_to_page, lookup, err);
}

/* A page that has more behind it ends the merged one, since its next key is not known. */
static void merge_pages(struct lookup *out, const struct lookup *newer, const struct lookup *older)
{
    struct unpacker in[] = {{buffer_bytes(&newer->found)}, {buffer_bytes(&older->found)}};
    struct table_entry new_entry = unpack_entry(&in[0]);
    struct table_entry old_entry = unpack_entry(&in[1]);

    while (!in[0].failed || !in[1].failed) {
        int order = in[0].failed || in[1].failed ? in[0].failed - in[1].failed
                                                 : key_compare(new_entry.key, old_entry.key);
        struct table_entry first = order <= 0 ? new_entry : old_entry;

        if (out->count == out->limit || (in[0].failed && newer->more) ||
            (in[1].failed && older->more))
            break;
        add_found(out, first.key, first.value);
        if (order <= 0)
            new_entry = unpack_entry(&in[0]);
        if (order >= 0)
            old_entry = unpack_entry(&in[1]);
    }
    out->more = !in[0].failed || !in[1].failed || newer->more || older->more;
}

static int scan(struct read *read, struct database *database, struct error *err)
{
    struct lookup *lookup = CONTAINER_OF(read, struct lookup, read);

    if (generations(lookup) == 1)
        return scan_generation(lookup, database, err);
    struct lookup newer = *lookup;
    struct lookup older = *lookup;

    older.generation--;
    bool failed =
        scan_generation(&newer, database, err) < 0 || scan_generation(&older, database, err) < 0;

    merge_pages(lookup, &newer, &older);
    buffer_free(&newer.found);
    buffer_free(&older.found);
    return failed ? -1 : 0;
}

static void on_looked_up(struct read *read, const struct error *err)
{
    struct lookup *lookup = CONTAINER_OF(read, struct lookup, read);
    struct unpacker found = {err == NULL ? buffer_bytes(&lookup->found) : BYTES("")};

    if (lookup->found_done != NULL) {
        lookup->found_done(lookup->context, unpack_entry(&found), err);
    } else {
        size_t count = err == NULL ? lookup->count : 0;
        struct table_entry *entries = memory_zeroed(count + 1, sizeof(*entries));

        for (size_t i = 0; i < count; i++)
            entries[i] = unpack_entry(&found);
        lookup->page_done(lookup->context, (struct table_page){entries, count, lookup->more}, err);
        free(entries);
    }
    buffer_free(&lookup->key);
    buffer_free(&lookup->after);
    buffer_free(&lookup->found);
    free(lookup);
}

/* The caller may fill in more, since no read starts before the loop's next turn. */
static struct lookup *look_up(struct table *table, struct bytes key,
                              int (*work)(struct read *, struct database *, struct error *),
                              void *context)
{
    struct lookup *lookup = NEW(struct lookup);

    lookup->read = (struct read){.work = work, .done = on_looked_up, .size = LOOKUP_SIZE};
    lookup->table = table;
    lookup->generation = table->generation;
    lookup->context = context;
    buffer_append(&lookup->key, key);
    reads_add_after(table->store, &lookup->read, table->bit);
    return lookup;
}

void table_get(struct table *table, struct bytes key, table_found_fn *done, void *context)
{
    look_up(table, key, get, context)->found_done = done;
}

void table_seek(struct table *table, struct bytes key, table_found_fn *done, void *context)
{
    look_up(table, key, seek, context)->found_done = done;
}

void table_scan(struct table *table, struct bytes prefix, struct bytes after, size_t limit,
                table_page_fn *done, void *context)
{
    INVARIANT(limit > 0);
    struct lookup *lookup = look_up(table, prefix, scan, context);

    lookup->read.size = PAGE_SIZE_MAX;
    lookup->limit = limit;
    lookup->page_done = done;
    if (!bytes_is_null(after)) {
        buffer_append(&lookup->after, after);
        buffer_append_byte(&lookup->after, 0); /* Makes it the very next key. */
    }
}
