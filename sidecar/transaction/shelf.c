#include "sidecar/transaction/shelf.h"

#include <xxhash.h>

#include "base/log.h"
#include "base/memory.h"
#include "sidecar/transaction/trouble.h"

/* The first byte of a key. */
enum shelf_key {
    SHELF_DEFINITION = 'd',
    SHELF_PROGRESS = 'p',
    SHELF_RECORD = 'r',
    SHELF_SUMMARY = 's',
};

enum {
    /* About what keys and fixed fields take. A charge that does not move spares a write. */
    TRANSACTION_OVERHEAD = 256,
    LEG_OVERHEAD = 32,
    RESULT_GRAIN = 256,
};

void shelf_open(struct shelf *shelf, struct store *store, uint64_t keep_ms)
{
    *shelf = (struct shelf){store};
    shelf->open = table_open(store, &(struct table_options){"transactions"});
    shelf->ended = table_open(store, &(struct table_options){"transactions-ended", keep_ms});
}

static struct bytes key_of(struct shelf *shelf, enum shelf_key kind, struct bytes id)
{
    shelf->key.size = 0;
    buffer_append_byte(&shelf->key, (char)kind);
    buffer_append(&shelf->key, id);
    return buffer_bytes(&shelf->key);
}

static struct bytes summary_key(struct shelf *shelf, const struct transaction_summary *summary)
{
    key_of(shelf, SHELF_SUMMARY, BYTES(""));
    summary_pack_key(&shelf->key, summary);
    return buffer_bytes(&shelf->key);
}

static uint64_t charge_of(struct bytes id, const struct transaction *transaction)
{
    uint64_t charge = TRANSACTION_OVERHEAD + 4 * id.size + transaction->definition.packed.size;

    for (size_t i = 0; i < transaction_legs(transaction); i++)
        charge += LEG_OVERHEAD + transaction->legs[i].result.size / RESULT_GRAIN * RESULT_GRAIN;
    return transaction->ended ? 0 : charge;
}

/* Appends the summary's error to `error`. */
static struct shelved describe(struct bytes id, const struct transaction *transaction,
                               struct buffer *error)
{
    transaction_describe_trouble(transaction, error);
    return (struct shelved){transaction->definition.packed.size, transaction_state(transaction),
                            charge_of(id, transaction), XXH3_64bits(error->data, error->size)};
}

static void save_records(struct shelf *shelf, struct store_batch *batch, struct bytes id,
                         const struct transaction *transaction, const struct shelved *before)
{
    const struct buffer *definition = &transaction->definition.packed;

    shelf->value.size = 0;
    if (transaction->ended) {
        transaction_pack_ended(&shelf->value, transaction);
        table_put(batch, shelf->ended, key_of(shelf, SHELF_RECORD, id),
                  buffer_bytes(&shelf->value));
        if (before->definition_size > 0) {
            table_delete(batch, shelf->open, key_of(shelf, SHELF_DEFINITION, id));
            table_delete(batch, shelf->open, key_of(shelf, SHELF_PROGRESS, id));
        }
        return;
    }
    if (definition->size != before->definition_size)
        table_put(batch, shelf->open, key_of(shelf, SHELF_DEFINITION, id),
                  buffer_bytes(definition));
    transaction_pack_progress(&shelf->value, transaction);
    table_put(batch, shelf->open, key_of(shelf, SHELF_PROGRESS, id), buffer_bytes(&shelf->value));
}

void shelf_save(struct shelf *shelf, struct store_batch *batch, struct bytes id,
                const struct transaction *transaction, struct shelved *shelved)
{
    CLEANUP(buffer_free) struct buffer error = {0};
    struct shelved before = *shelved;
    struct shelved after = *shelved = describe(id, transaction, &error);
    bool is_new = before.definition_size == 0;
    bool moved = is_new || before.state != after.state;
    struct transaction_summary summary = {before.state, transaction->created_wall_ms,
                                          id,           transaction->definition.type,
                                          after.charge, buffer_bytes(&error)};

    if (!transaction->damaged)
        save_records(shelf, batch, id, transaction, &before);
    if (moved && !is_new) {
        table_delete(batch, shelf->open, summary_key(shelf, &summary));
        shelf->counts[before.state] -= MIN(shelf->counts[before.state], 1);
    }
    shelf->counts[after.state] += moved;
    if (!moved && before.charge == after.charge && before.error_hash == after.error_hash)
        return;
    summary.state = after.state;
    shelf->value.size = 0;
    summary_pack_value(&shelf->value, &summary);
    table_put(batch, transaction->ended ? shelf->ended : shelf->open, summary_key(shelf, &summary),
              buffer_bytes(&shelf->value));
    table_charge(batch, shelf->open, (int64_t)after.charge - (int64_t)before.charge);
}

void shelf_count(struct shelf *shelf, struct store_batch *batch,
                 const struct transaction_summary *summary)
{
    shelf->counts[summary->state]++;
    table_charge(batch, shelf->open, (int64_t)summary->charge);
}

/* Its three reads are asked for at once, so they share a trip to the worker. */
struct load {
    struct shelf *shelf;
    const struct counted *counted;
    shelf_loaded_fn *done;
    void *context;
    int reads_left;
    struct error *failure;
    struct buffer id;
    struct buffer definition;
    struct buffer progress;
    struct buffer record;
    struct transaction *transaction;
};

static void finish_load(struct load *load, bool line_wins, const struct error *err)
{
    CLEANUP(buffer_free) struct buffer error = {0};
    struct shelved shelved = {0};
    struct error damage;

    if (err != NULL) {
        transaction_free(load->transaction);
        load->transaction = NULL;
    } else if (load->transaction != NULL) {
        shelved = describe(buffer_bytes(&load->id), load->transaction, &error);
    } else if (load->definition.size + load->progress.size + load->record.size > 0) {
        error_set(&damage, ERROR_IO,
                  "transaction %s in the journal is damaged, or from a later release",
                  buffer_text(&load->id));
        log_error("%s", damage.message);
        err = &damage;
    }
    if (line_wins)
        shelved = (struct shelved){shelved.definition_size, load->counted->state,
                                   load->counted->charge, ~shelved.error_hash};
    load->done(load->context, load->transaction, shelved, err);
    buffer_free(&load->id);
    buffer_free(&load->definition);
    buffer_free(&load->progress);
    buffer_free(&load->record);
    free(load->failure);
    free(load);
}

static void on_line_read(void *context, struct table_entry entry, const struct error *err)
{
    struct load *load = context;
    bool is_listed = err == NULL && !bytes_is_null(entry.key);

    if (is_listed && load->transaction == NULL)
        load->transaction = transaction_salvage(buffer_bytes(&load->definition),
                                                buffer_bytes(&load->progress), load->counted->type);
    if (is_listed) {
        load->transaction->created_wall_ms = load->counted->created_wall_ms;
        load->transaction->changed = true;
    }
    finish_load(load, is_listed, err);
}

static void unpack_records(struct load *load)
{
    const struct counted *counted = load->counted;

    if (load->record.size > 0)
        load->transaction = transaction_unpack_ended(buffer_bytes(&load->record));
    else if (load->definition.size > 0)
        load->transaction =
            transaction_unpack(buffer_bytes(&load->definition), buffer_bytes(&load->progress));
    if (!counted->is_known ||
        (load->transaction != NULL && transaction_state(load->transaction) == counted->state)) {
        finish_load(load, false, NULL);
        return;
    }
    /* It may just have moved on since the start, and then the line is gone. */
    struct transaction_summary line = {counted->state, counted->created_wall_ms,
                                       buffer_bytes(&load->id)};

    table_get(load->shelf->open, summary_key(load->shelf, &line), on_line_read, load);
}

static void on_read(void *context, struct table_entry entry, const struct error *err)
{
    struct load *load = context;

    if (err != NULL && load->failure == NULL) {
        load->failure = NEW(struct error);
        *load->failure = *err;
    } else if (err == NULL && !bytes_is_null(entry.key)) {
        struct buffer *open =
            entry.key.data[0] == SHELF_PROGRESS ? &load->progress : &load->definition;

        buffer_append(entry.key.data[0] == SHELF_RECORD ? &load->record : open, entry.value);
    }
    if (--load->reads_left > 0)
        return;
    if (load->failure != NULL)
        finish_load(load, false, load->failure);
    else
        unpack_records(load);
}

void shelf_load(struct shelf *shelf, struct bytes id, const struct counted *counted,
                shelf_loaded_fn *done, void *context)
{
    struct load *load = NEW(struct load);

    *load = (struct load){shelf, counted, done, context, .reads_left = 3};
    buffer_append(&load->id, id);
    table_get(shelf->open, key_of(shelf, SHELF_DEFINITION, id), on_read, load);
    table_get(shelf->open, key_of(shelf, SHELF_PROGRESS, id), on_read, load);
    table_get(shelf->ended, key_of(shelf, SHELF_RECORD, id), on_read, load);
}

struct listing {
    struct shelf *shelf;
    struct shelf_visitor visitor;
    enum transaction_state state;
    enum transaction_state last;
    struct buffer after;
    size_t left;
};

static void read_page(struct listing *listing);

static void on_page(void *context, struct table_page page, const struct error *err)
{
    struct listing *listing = context;
    struct transaction_summary summary;
    size_t count = MIN(page.count, listing->left);
    bool more = page.count > count;

    for (size_t i = 0; i < count; i++) {
        struct table_entry entry = page.entries[i];

        listing->after.size = 0;
        buffer_append(&listing->after, entry.key);
        if (!summary_unpack(bytes_after(entry.key, 1), entry.value, &summary)) {
            log_error("a transaction's entry in the journal's list cannot be read");
            continue;
        }
        listing->visitor.visit(listing->visitor.context, &summary);
        listing->left--;
    }
    if (err == NULL && !more && (page.more || listing->state < listing->last)) {
        listing->state += page.more ? 0 : 1;
        read_page(listing);
        return;
    }
    listing->visitor.done(listing->visitor.context, more, err);
    buffer_free(&listing->after);
    free(listing);
}

/* It asks for one more than it needs, to know whether any follow. */
static void read_page(struct listing *listing)
{
    struct shelf *shelf = listing->shelf;
    const char prefix[] = {SHELF_SUMMARY, (char)listing->state};

    table_scan(listing->state < TRANSACTION_OPEN_STATES ? shelf->open : shelf->ended,
               bytes_at(prefix, sizeof(prefix)),
               listing->after.size > 0 ? buffer_bytes(&listing->after) : BYTES_NULL,
               listing->left + 1, on_page, listing);
}

void shelf_list(struct shelf *shelf, const struct shelf_query *query, struct shelf_visitor visitor)
{
    struct listing *listing = NEW(struct listing);

    *listing = (struct listing){shelf, visitor, query->first, query->last, .left = query->limit};
    if (query->after != NULL) {
        listing->state = MIN(MAX(query->first, query->after->state), query->last);
        buffer_append(&listing->after, summary_key(shelf, query->after));
    }
    read_page(listing);
}
