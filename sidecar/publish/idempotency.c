#include "sidecar/publish/idempotency.h"

#include "base/hash.h"
#include "base/list.h"
#include "sidecar/message/http_form.h"
#include "store/table.h"

struct idempotency {
    const char *app;
    struct table *table;
    struct claim *holders; /* For each key in use, the claim whose turn it is. */
};

struct claim {
    struct idempotency *keys;
    const struct publication *publication;
    size_t count;
    bool is_batch;
    claim_fn *granted;
    void *context;
    struct id_text key;
    XXH128_canonical_t content;
    struct list turns; /* A ring of the claims on this key, in order. */
    UT_hash_handle hh;
};

struct idempotency *idempotency_open(struct store *store, const char *app, uint64_t window_ms)
{
    struct idempotency *keys = NEW(struct idempotency);

    keys->app = app;
    keys->table = table_open(store, &(struct table_options){"keys", .keep_ms = window_ms});
    return keys;
}

static struct id derive(const struct claim *claim, struct bytes topic)
{
    CLEANUP(buffer_free) struct buffer source = {0};

    pack_bytes(&source, bytes_of(claim->keys->app));
    pack_bytes(&source, claim->publication->idempotency_key);
    pack_number(&source, claim->is_batch);
    return id_derive(buffer_bytes(&source), topic);
}

struct id claim_id(const struct claim *claim, size_t index)
{
    struct id id = derive(claim, claim->publication->entries[index].message.topic);

    /* Rising serials tell a subscription the order of a batch's messages, so it can drop copies. */
    id.serial += index;
    return id;
}

/* Leaves out trace headers, which a client's retry renews. */
static void describe(struct buffer *out, const struct publication_entry *entry)
{
    const struct message *message = &entry->message;
    struct bytes rest = message->headers;
    XXH128_hash_t value = XXH3_128bits(message->value.data, message->value.size);

    pack_bytes(out, message->topic);
    pack_signed(out, message->partition);
    pack_number(out, entry->due.kind);
    pack_signed(out, entry->due.ms);
    pack_bytes(out, message->key);
    pack_number(out, bytes_is_null(message->value));
    pack_sorted(out, value.high64);
    pack_sorted(out, value.low64);
    for (struct header header; headers_next(&rest, &header);)
        if (!header_is_trace(header.name))
            headers_append(out, header.name, header.value);
    pack_bytes(out, BYTES_NULL);
}

static XXH128_canonical_t hash_content(const struct publication *publication)
{
    CLEANUP(buffer_free) struct buffer description = {0};
    XXH128_canonical_t content;

    for (size_t i = 0; i < publication->count; i++)
        describe(&description, &publication->entries[i]);
    XXH128_canonicalFromHash(&content, XXH3_128bits(description.data, description.size));
    return content;
}

static struct bytes content_of(const struct claim *claim)
{
    return bytes_at(&claim->content, sizeof(claim->content));
}

static void on_read(void *context, struct table_entry entry, const struct error *read_error)
{
    struct claim *claim = context;
    struct unpacker in = {entry.value};
    struct error err;

    if (read_error != NULL || bytes_is_null(entry.key)) {
        claim->granted(claim->context, NULL, read_error);
        return;
    }
    if (!bytes_equal(unpack_raw(&in, sizeof(claim->content)), content_of(claim))) {
        error_set(&err, ERROR_REFUSED,
                  "this Idempotency-Key was used for other content: repeat the first request "
                  "exactly, or use a new key for a new message");
        claim->granted(claim->context, NULL, &err);
        return;
    }
    CLEANUP(release_memory) uint64_t *serials = memory_zeroed(claim->count, sizeof(*serials));

    for (size_t i = 0; i < claim->count; i++)
        serials[i] = unpack_number(&in);
    claim->granted(claim->context, serials, NULL);
}

static void take_turn(struct claim *claim)
{
    HASH_ADD(hh, claim->keys->holders, key.text, ID_SIZE, claim);
    table_get(claim->keys->table, id_bytes(&claim->key), on_read, claim);
}

struct claim *claim_begin(struct idempotency *keys, const struct publication *publication,
                          bool is_batch, claim_fn *granted, void *context)
{
    struct claim *claim = NEW(struct claim);
    struct claim *holder = NULL;

    *claim = (struct claim){keys, publication, publication->count, is_batch, granted, context};
    claim->key = id_format(is_batch ? derive(claim, BYTES("")) : claim_id(claim, 0));
    claim->content = hash_content(publication);
    list_init(&claim->turns);
    HASH_FIND(hh, keys->holders, claim->key.text, ID_SIZE, holder);
    if (holder != NULL)
        list_append(&holder->turns, &claim->turns);
    else
        take_turn(claim);
    return claim;
}

void claim_write(const struct claim *claim, struct store_batch *batch, const uint64_t *serials)
{
    CLEANUP(buffer_free) struct buffer value = {0};

    buffer_append(&value, content_of(claim));
    for (size_t i = 0; i < claim->count; i++)
        pack_number(&value, serials[i]);
    table_put(batch, claim->keys->table, id_bytes(&claim->key), buffer_bytes(&value));
}

void claim_erase(const struct claim *claim, struct store_batch *batch)
{
    table_delete(batch, claim->keys->table, id_bytes(&claim->key));
}

void claim_end(struct claim *claim)
{
    if (claim == NULL)
        return;
    HASH_DEL(claim->keys->holders, claim);
    if (!list_is_empty(&claim->turns))
        take_turn(LIST_FIRST(&claim->turns, struct claim, turns));
    list_remove(&claim->turns);
    free(claim);
}
