#include "sidecar/deliver/repeats.h"

#include <xxhash.h>

#include "base/memory.h"
#include "sidecar/message/id.h"

/* Entries lie in a ring and are named by a rising number. Each is in two hash chains, newest first.
 * A chain ends at the first number that the ring has overwritten, so none needs unlinking. */
struct entry {
    uint64_t fingerprint; /* With `key_hash`, 128 bits. */
    uint64_t key_hash;
    int64_t timestamp_ms;
    uint64_t origin;
    uint64_t serial;
    uint64_t earlier_by_fingerprint;
    uint64_t earlier_by_key;
    bool forgotten; /* Its copy must be delivered. */
};

struct repeats {
    uint64_t count;
    int64_t latest_lost_ms; /* The latest timestamp that was overwritten or forgotten. */
    uint64_t by_fingerprint[REPEATS_REMEMBERED];
    uint64_t by_key[REPEATS_REMEMBERED];
    struct entry ring[REPEATS_REMEMBERED];
};

struct repeats *repeats_new(void)
{
    return NEW(struct repeats);
}

void repeats_free(struct repeats *repeats)
{
    free(repeats);
}

static struct entry *entry_numbered(struct repeats *repeats, uint64_t number)
{
    if (number == 0 || repeats->count - number >= REPEATS_REMEMBERED)
        return NULL;
    return &repeats->ring[number % REPEATS_REMEMBERED];
}

static uint64_t hash_of(struct bytes bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed) + bytes_is_null(bytes);
}

static const struct entry *find(struct repeats *repeats, const struct entry *wanted)
{
    uint64_t number = repeats->by_fingerprint[wanted->fingerprint % REPEATS_REMEMBERED];

    for (const struct entry *entry; (entry = entry_numbered(repeats, number)) != NULL;
         number = entry->earlier_by_fingerprint)
        if (entry->fingerprint == wanted->fingerprint && entry->key_hash == wanted->key_hash)
            return entry;
    return NULL;
}

/* Ids of different origins and one timestamp show no order. The one that comes later is then the
 * newer, unless it could be the copy of a message that is not remembered. */
static bool may_be_newer(const struct entry *entry, const struct entry *than, bool may_be_copy)
{
    if (entry->timestamp_ms > than->timestamp_ms)
        return true;
    if (entry->origin == than->origin)
        return entry->serial > than->serial;
    return entry->timestamp_ms == than->timestamp_ms && may_be_copy;
}

static void forget(struct repeats *repeats, struct entry *entry)
{
    entry->forgotten = true;
    repeats->latest_lost_ms = MAX(repeats->latest_lost_ms, entry->timestamp_ms);
}

static void forget_newer(struct repeats *repeats, const struct repeat_scope *scope,
                         const struct entry *than)
{
    bool may_be_copy =
        than->timestamp_ms <= MAX(repeats->latest_lost_ms, scope->first_timestamp_ms);
    uint64_t *link = &repeats->by_key[than->key_hash % REPEATS_REMEMBERED];

    for (struct entry *entry; (entry = entry_numbered(repeats, *link)) != NULL;) {
        if (entry->key_hash != than->key_hash) {
            link = &entry->earlier_by_key;
        } else if (may_be_newer(entry, than, may_be_copy)) {
            forget(repeats, entry);
            *link = entry->earlier_by_key;
        } else {
            return; /* This rule keeps a key's entries in order, so the rest are older still. */
        }
    }
}

static void push(uint64_t *chain, uint64_t *link, uint64_t number)
{
    *link = *chain;
    *chain = number;
}

bool repeats_check(struct repeats *repeats, struct repeat_scope *scope,
                   const struct message *message)
{
    struct id id;

    if (!scope->has_begun)
        *scope = (struct repeat_scope){scope->salt, true, message->timestamp_ms};
    if (!id_parse(message->id, &id) || id.topic_tag != id_topic_tag(message->topic))
        return false;
    bool keyed = !bytes_is_null(message->key);
    struct entry entry = {
        .fingerprint = hash_of(message->value, hash_of(message->id, scope->salt)),
        .key_hash = keyed ? hash_of(message->key, scope->salt) : hash_of(message->id, ~scope->salt),
        .timestamp_ms = message->timestamp_ms,
        .origin = id.origin,
        .serial = id.serial,
    };

    const struct entry *original = find(repeats, &entry);
    if (original != NULL && !original->forgotten)
        return true;
    /* A retry through another pod has a new timestamp, so a known copy goes by the original's. */
    if (original != NULL)
        entry.timestamp_ms = original->timestamp_ms;
    if (keyed)
        forget_newer(repeats, scope, &entry);
    uint64_t number = ++repeats->count;
    push(&repeats->by_fingerprint[entry.fingerprint % REPEATS_REMEMBERED],
         &entry.earlier_by_fingerprint, number);
    if (keyed)
        push(&repeats->by_key[entry.key_hash % REPEATS_REMEMBERED], &entry.earlier_by_key, number);
    forget(repeats, entry_numbered(repeats, number)); /* The one that had its place in the ring. */
    *entry_numbered(repeats, number) = entry;
    return false;
}
