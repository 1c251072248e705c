/* A table with a limit has two generations of entries, each a range of keys. New entries go to the
 * newer. When that is old or large enough, the older is dropped whole and a new one begins. */
#include "store/table.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/changes.h"
#include "store/internal.h"

#define PAGE_SIZE_MAX MIB
#define LOOKUP_SIZE (4 * KIB)

struct table {
    struct store *store;
    struct table *next;
    struct member member;
    char *name;
    uint64_t keep_ms;
    uint64_t max_size;
    uint64_t bit; /* In a set of tables. Two that share one only wait for each other's writes. */

    uint64_t generation;
    uint64_t newer_size;
    uint64_t older_size;
    uint64_t expires_ms; /* The steady time of the next turn; 0 while the table is empty. */
    struct timer *expiry;
    uint64_t dropped_size;        /* By the open group, */
    uint64_t sealed_dropped_size; /* and by the sealed one. */
};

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

static bool has_limit(const struct table *table)
{
    return table->keep_ms > 0 || table->max_size > 0;
}

static uint64_t *account(struct table *table)
{
    return table->max_size > 0 ? &table->store->used_outside : &table->store->used;
}

static struct bytes full_key(struct buffer *out, const struct table *table, uint64_t generation,
                             struct bytes key)
{
    key_numbered(out, KEY_TABLE, bytes_of(table->name), generation);
    buffer_append(out, key);
    return buffer_bytes(out);
}

static void seal(struct member *member, struct buffer *changes)
{
    struct table *table = CONTAINER_OF(member, struct table, member);
    struct store *store = table->store;
    uint64_t now_ms = clock_steady_ms();

    table->sealed_dropped_size = table->dropped_size;
    table->dropped_size = 0;
    if (!has_limit(table))
        return;
    struct table_summary summary = {table->generation, table->newer_size, table->older_size};

    /* Without the age, frequent restarts would keep a generation young for ever. */
    if (table->expires_ms > 0)
        summary.age_ms = now_ms + table->keep_ms - table->expires_ms;
    changes_put(changes, key_of_summary(&store->key, KEY_TABLE, bytes_of(table->name)),
                table_summary_pack(&store->value, summary));
}

static void on_written(struct member *member)
{
    struct table *table = CONTAINER_OF(member, struct table, member);

    if (table->sealed_dropped_size > 0)
        sweeper_note(table->store->sweeper, KEY_TABLE, bytes_of(table->name),
                     has_limit(table) ? table->generation - 1 : 1, table->sealed_dropped_size);
}

static void start_expiry(struct table *table, uint64_t age_ms)
{
    uint64_t left_ms = table->keep_ms - MIN(age_ms, table->keep_ms);

    table->expires_ms = 0;
    timer_stop(table->expiry);
    if (table->keep_ms > 0 && table->newer_size + table->older_size > 0) {
        table->expires_ms = clock_steady_ms() + left_ms;
        timer_start(table->expiry, left_ms);
    }
}

static void turn_generation(struct store_batch *batch, struct table *table)
{
    struct store *store = table->store;

    if (table->older_size > 0)
        changes_delete_range(&batch->changes,
                             full_key(&store->key, table, table->generation - 1, BYTES("")),
                             full_key(&store->value, table, table->generation, BYTES("")));
    *account(table) -= table->older_size;
    table->dropped_size += table->older_size;
    table->older_size = table->newer_size;
    table->newer_size = 0;
    table->generation++;
    start_expiry(table, 0);
    member_join(&table->member, batch);
}

static void on_expiry(void *context)
{
    struct table *table = context;
    struct store_batch *batch = store_begin(table->store);

    turn_generation(batch, table);
    store_commit_lazily(batch);
}

struct table *table_open(struct store *store, const struct table_options *options)
{
    struct table *table = NEW(struct table);
    struct table_summary summary =
        table_summary_unpack(store_summary(store, KEY_TABLE, options->name));
    uint64_t last_bit = store->tables != NULL ? store->tables->bit : 0;

    *table = (struct table){.store = store,
                            .next = store->tables,
                            .name = text_copy(options->name),
                            .keep_ms = options->keep_ms,
                            .max_size = options->max_size,
                            .bit = MAX(last_bit << 1, 1),
                            .expiry = timer_new(store->loop, on_expiry, table)};
    store->tables = table;
    member_init(&table->member, seal, on_written);
    if (has_limit(table)) {
        table->generation = summary.generation;
        table->newer_size = summary.newer_size;
        table->older_size = summary.older_size;
        *account(table) += table->newer_size + table->older_size;
        start_expiry(table, summary.age_ms);
    }
    return table;
}

void tables_free(struct table *first)
{
    for (struct table *table = first, *next; table != NULL; table = next) {
        next = table->next;
        timer_free(table->expiry);
        free(table->name);
        free(table);
    }
}

static void join(struct store_batch *batch, struct table *table)
{
    batch->tables_changed |= table->bit;
    member_join(&table->member, batch);
}

void table_put(struct store_batch *batch, struct table *table, struct bytes key, struct bytes value)
{
    size_t size = entry_size(key, value);

    if (table->max_size > 0 && table->newer_size + size > table->max_size / 2)
        turn_generation(batch, table);
    changes_put(&batch->changes, full_key(&table->store->key, table, table->generation, key),
                value);
    join(batch, table);
    if (!has_limit(table))
        return;
    table->newer_size += size;
    *account(table) += size;
    if (table->keep_ms > 0 && table->expires_ms == 0)
        start_expiry(table, 0);
}

void table_delete(struct store_batch *batch, struct table *table, struct bytes key)
{
    struct buffer *scratch = &table->store->key;

    changes_delete(&batch->changes, full_key(scratch, table, table->generation, key));
    if (table->older_size > 0)
        changes_delete(&batch->changes, full_key(scratch, table, table->generation - 1, key));
    join(batch, table);
}

void table_charge(struct store_batch *batch, struct table *table, int64_t change)
{
    INVARIANT(!has_limit(table));
    table->store->used += (uint64_t)change;
    if (change < 0) {
        table->dropped_size += (uint64_t)-change;
        join(batch, table);
    }
}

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
        found =
            database_get(database, full_key(&scratch, lookup->table, lookup->generation - age, key),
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
            full_key(&lower, lookup->table, generation, buffer_bytes(&lookup->key)),
            full_key(&upper, lookup->table, generation + 1, BYTES("")), .cached = true};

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
    struct key_range range = {.lower = full_key(&lower, lookup->table, lookup->generation, prefix),
                              .cached = true};

    range.upper = key_after_prefix(&upper, range.lower);
    lookup->prefix_size = lower.size - prefix.size;
    if (key_compare(after, prefix) > 0)
        range.lower = full_key(&lower, lookup->table, lookup->generation, after);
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
