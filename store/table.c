/* A table with a limit has two generations of entries, each a range of keys. New entries go to the
 * newer. When that is old or large enough, the older is dropped whole and a new one begins. */
#include "store/table.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/changes.h"
#include "store/table_state.h"

static bool has_limit(const struct table *table)
{
    return table->keep_ms > 0 || table->max_size > 0;
}

static uint64_t *account(struct table *table)
{
    return table->max_size > 0 ? &table->store->used_outside : &table->store->used;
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
                             table_key(&store->key, table, table->generation - 1, BYTES("")),
                             table_key(&store->value, table, table->generation, BYTES("")));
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
    changes_put(&batch->changes, table_key(&table->store->key, table, table->generation, key),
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

    changes_delete(&batch->changes, table_key(scratch, table, table->generation, key));
    if (table->older_size > 0)
        changes_delete(&batch->changes, table_key(scratch, table, table->generation - 1, key));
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
