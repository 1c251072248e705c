#include "sidecar/publish/ledger.h"

#include "base/memory.h"
#include "base/pack.h"

struct ledger {
    struct table *pages;   /* By topic tag and last serial, so that a seek finds any serial's. */
    struct table *aliases; /* By id. */
};

struct ledger *ledger_open(struct store *store, uint64_t max_size)
{
    struct ledger *ledger = NEW(struct ledger);

    ledger->pages = table_open(store, &(struct table_options){"pages", .max_size = max_size / 2});
    ledger->aliases =
        table_open(store, &(struct table_options){"aliases", .max_size = max_size / 2});
    return ledger;
}

static struct buffer page_key(uint32_t topic_tag, uint64_t serial)
{
    struct buffer key = {0};

    pack_sorted(&key, topic_tag);
    pack_sorted(&key, serial);
    return key;
}

void ledger_page_add(struct ledger_page *page, const struct standing *standing)
{
    page->count++;
    pack_number(&page->outcomes, standing->state);
    if (standing->state == STATE_PUBLISHED) {
        pack_number(&page->outcomes, (uint64_t)standing->partition);
        pack_signed(&page->outcomes, standing->offset);
    } else if (standing->state == STATE_JOURNALED) {
        pack_bytes(&page->outcomes, standing->error);
        pack_number(&page->outcomes, standing->siding_serial);
    }
}

static struct standing unpack_outcome(struct unpacker *in, struct bytes topic)
{
    struct standing standing = {.topic = topic};
    uint64_t state = unpack_number(in);

    if (state == STATE_PUBLISHED) {
        standing.state = STATE_PUBLISHED;
        standing.partition = (int32_t)unpack_number(in);
        standing.offset = unpack_signed(in);
    } else if (state == STATE_JOURNALED) {
        standing.state = STATE_JOURNALED;
        standing.error = unpack_bytes(in);
        standing.siding_serial = unpack_number(in);
    }
    return standing;
}

void ledger_write(struct ledger *ledger, struct store_batch *batch, struct ledger_page *page)
{
    CLEANUP(buffer_free)
    struct buffer key = page_key(id_topic_tag(page->topic), page->first_serial + page->count - 1);
    CLEANUP(buffer_free) struct buffer value = {0};

    pack_bytes(&value, page->topic);
    pack_number(&value, page->first_serial);
    pack_sorted(&value, page->origin);
    buffer_append(&value, buffer_bytes(&page->outcomes));
    buffer_free(&page->outcomes);
    table_put(batch, ledger->pages, buffer_bytes(&key), buffer_bytes(&value));
}

struct standing ledger_page_read(struct bytes page, struct place place)
{
    struct unpacker in = {page};
    struct bytes topic = unpack_bytes(&in);
    uint64_t serial = unpack_number(&in);
    uint64_t origin = unpack_sorted(&in);
    struct standing standing = {STATE_UNKNOWN};

    if (id_topic_tag(topic) != place.id.topic_tag || (!place.aliased && origin != place.id.origin))
        return standing;
    for (; serial <= place.serial && !in.failed; serial++)
        standing = unpack_outcome(&in, topic);
    return in.failed ? (struct standing){STATE_UNKNOWN} : standing;
}

struct search {
    struct place place;
    place_fn *found_place;
    standing_fn *found_outcome;
    void *context;
};

static void on_page(void *context, struct table_entry entry, const struct error *err)
{
    CLEANUP(release_memory) struct search *search = context;
    struct standing standing = ledger_page_read(entry.value, search->place);

    search->found_outcome(search->context, err == NULL ? &standing : NULL, err);
}

void ledger_find_outcome(struct ledger *ledger, struct place place, standing_fn *done,
                         void *context)
{
    CLEANUP(buffer_free) struct buffer key = page_key(place.id.topic_tag, place.serial);
    struct search *search = NEW(struct search);

    *search = (struct search){place, .found_outcome = done, .context = context};
    table_seek(ledger->pages, buffer_bytes(&key), on_page, search);
}

void ledger_write_alias(struct ledger *ledger, struct store_batch *batch, struct id id,
                        uint64_t serial)
{
    struct id_text key = id_format(id);
    CLEANUP(buffer_free) struct buffer value = {0};

    pack_number(&value, serial);
    table_put(batch, ledger->aliases, id_bytes(&key), buffer_bytes(&value));
}

static void on_alias(void *context, struct table_entry entry, const struct error *err)
{
    CLEANUP(release_memory) struct search *search = context;

    if (!bytes_is_null(entry.key)) {
        search->place.serial = unpack_number(&(struct unpacker){entry.value});
        search->place.aliased = true;
    }
    search->found_place(search->context, err == NULL ? &search->place : NULL, err);
}

void ledger_find_place(struct ledger *ledger, struct id id, place_fn *done, void *context)
{
    struct id_text key = id_format(id);
    struct search *search = NEW(struct search);

    *search = (struct search){{id, id.serial}, .found_place = done, .context = context};
    table_get(ledger->aliases, id_bytes(&key), on_alias, search);
}
