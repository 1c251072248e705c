#include "sidecar/deadletter/catalog.h"

#include <libgen.h>

#include "base/hash.h"
#include "sidecar/deadletter/catalog_layout.h"

enum {
    LAYOUT_VERSION = 1, /* A catalog of any other is built again. */
    OPEN_BLOCKS_MAX = 32,
};

struct bytes catalog_key(struct buffer *key, enum catalog_section section, struct bytes rest)
{
    key->size = 0;
    buffer_append_byte(key, (char)section);
    buffer_append(key, rest);
    return buffer_bytes(key);
}

struct bytes catalog_place_key(struct buffer *key, enum catalog_section section,
                               struct letter_place place)
{
    catalog_key(key, section, BYTES(""));
    catalog_place_pack(key, place);
    return buffer_bytes(key);
}

void catalog_place_pack(struct buffer *out, struct letter_place place)
{
    pack_sorted(out, (uint64_t)place.partition);
    pack_sorted(out, (uint64_t)place.offset);
}

struct letter_place catalog_place_unpack(struct unpacker *in)
{
    int32_t partition = (int32_t)unpack_sorted(in);

    return (struct letter_place){partition, (int64_t)unpack_sorted(in)};
}

int catalog_locate(struct letter_catalog *catalog, const struct letter_id *id,
                   struct letter_place *out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    int found =
        index_get(catalog->index, catalog_key(&key, SECTION_ID, letter_id_bytes(id)), &value, err);

    if (found > 0)
        *out = catalog_place_unpack(&(struct unpacker){buffer_bytes(&value)});
    return found;
}

int catalog_append_summary(struct letter_catalog *catalog, struct letter_place place,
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

static int load_state(struct letter_catalog *catalog, struct error *err)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    int found = index_get(catalog->index, catalog_key(&key, SECTION_STATE, BYTES("")), &value, err);

    if (found == 0)
        return 0;
    struct unpacker in = {buffer_bytes(&value)};
    uint64_t version = unpack_number(&in);

    catalog->total = unpack_number(&in);
    buffer_append(&catalog->bookmark, unpack_bytes(&in));
    if (found < 0 || in.failed || version != LAYOUT_VERSION || catalog->bookmark.size == 0)
        return letter_catalog_clear(catalog, err);
    return 0;
}

struct letter_catalog *letter_catalog_open(const char *path, struct error *err)
{
    CLEANUP(release_memory) char *parent = text_copy(path);
    CLEANUP(release_memory) char *name = text_copy(path);
    struct index *index = index_open(dirname(parent), basename(name), err);

    if (index == NULL)
        return NULL;
    struct letter_catalog *catalog = NEW(struct letter_catalog);

    catalog->index = index;
    if (load_state(catalog, err) < 0) {
        letter_catalog_close(catalog);
        return NULL;
    }
    return catalog;
}

void letter_catalog_close(struct letter_catalog *catalog)
{
    index_close(catalog->index);
    buffer_free(&catalog->bookmark);
    free(catalog);
}

int letter_catalog_clear(struct letter_catalog *catalog, struct error *err)
{
    catalog->clearings++;
    catalog->total = 0;
    buffer_free(&catalog->bookmark);
    return index_clear(catalog->index, err);
}

uint64_t letter_catalog_total(const struct letter_catalog *catalog)
{
    return catalog->total;
}

struct bytes letter_catalog_bookmark(const struct letter_catalog *catalog)
{
    return buffer_bytes(&catalog->bookmark);
}

void letter_changes_add(struct buffer *changes, const struct letter_record *record,
                        struct letter_place place)
{
    pack_number(changes, record->kind);
    catalog_place_pack(changes, place);
    buffer_append(changes, letter_id_bytes(&record->id));
    pack_number(changes, record->part.number);
    pack_number(changes, record->part.count);
    if (record->kind == LETTER_RECORD_HEAD)
        letter_summary_pack(changes, &record->summary);
}

static void take_change(struct unpacker *in, struct letter_record *record,
                        struct letter_place *place)
{
    record->kind = (enum letter_record_kind)unpack_number(in);
    *place = catalog_place_unpack(in);
    letter_id_parse(unpack_raw(in, LETTER_ID_SIZE), &record->id);
    record->part.number = (uint32_t)unpack_number(in);
    record->part.count = (uint32_t)unpack_number(in);
    if (record->kind == LETTER_RECORD_HEAD)
        letter_summary_unpack(in, &record->summary);
    INVARIANT(!in->failed);
}

/* Reads do not see an index batch, so an edit remembers the ids and blocks that it has changed. */
struct edited_id {
    struct letter_id id;
    bool exists;
    struct letter_place place;
    UT_hash_handle hh;
};

struct open_block {
    struct letter_place first;
    struct letter_block block;
};

struct edit {
    struct letter_catalog *catalog;
    struct index_batch batch;
    struct edited_id *ids;
    struct open_block blocks[OPEN_BLOCKS_MAX];
    size_t block_count;
    struct buffer key;
    struct buffer value;
};

static void forget_ids(struct edit *edit)
{
    struct edited_id *id = edit->ids;

    HASH_CLEAR(hh, edit->ids);
    while (id != NULL) {
        struct edited_id *next = id->hh.next;

        free(id);
        id = next;
    }
}

static void close_blocks(struct edit *edit)
{
    while (edit->block_count > 0) {
        struct open_block *open = &edit->blocks[--edit->block_count];
        struct bytes key = catalog_place_key(&edit->key, SECTION_BLOCK, open->first);

        edit->value.size = 0;
        letter_block_store(&open->block, &edit->value);
        if (open->block.rows.size > 0)
            index_put(&edit->batch, key, buffer_bytes(&edit->value));
        else
            index_delete(&edit->batch, key);
        letter_block_free(&open->block);
    }
}

static void edit_free(struct edit *edit)
{
    forget_ids(edit);
    while (edit->block_count > 0)
        letter_block_free(&edit->blocks[--edit->block_count].block);
    buffer_free(&edit->batch.changes);
    buffer_free(&edit->key);
    buffer_free(&edit->value);
}

static int edit_write(struct edit *edit, struct error *err)
{
    struct letter_catalog *catalog = edit->catalog;

    close_blocks(edit);
    forget_ids(edit);
    edit->value.size = 0;
    pack_number(&edit->value, LAYOUT_VERSION);
    pack_number(&edit->value, catalog->total);
    pack_bytes(&edit->value, buffer_bytes(&catalog->bookmark));
    index_put(&edit->batch, catalog_key(&edit->key, SECTION_STATE, BYTES("")),
              buffer_bytes(&edit->value));
    return index_write(catalog->index, &edit->batch, err);
}

static struct letter_block *edit_block(struct edit *edit, struct letter_place place,
                                       struct error *err)
{
    struct letter_place first = catalog_block_of(place);

    for (size_t i = 0; i < edit->block_count; i++) {
        struct open_block *open = &edit->blocks[i];

        if (open->first.partition == first.partition && open->first.offset == first.offset)
            return &open->block;
    }
    int found = index_get(edit->catalog->index, catalog_place_key(&edit->key, SECTION_BLOCK, first),
                          &edit->value, err);

    if (found < 0)
        return NULL;
    struct open_block *open = &edit->blocks[edit->block_count++];

    *open = (struct open_block){.first = first};
    if (found > 0)
        letter_block_load(&open->block, buffer_bytes(&edit->value));
    return &open->block;
}

static struct edited_id *edit_id(struct edit *edit, const struct letter_id *id, struct error *err)
{
    struct edited_id *edited;
    struct letter_place place = {0};

    HASH_FIND(hh, edit->ids, id->text, LETTER_ID_SIZE, edited);
    if (edited != NULL)
        return edited;
    int found = catalog_locate(edit->catalog, id, &place, err);

    if (found < 0)
        return NULL;
    edited = NEW(struct edited_id);
    *edited = (struct edited_id){.id = *id, .exists = found > 0, .place = place};
    HASH_ADD(hh, edit->ids, id.text, LETTER_ID_SIZE, edited);
    return edited;
}

static void put_place(struct edit *edit, struct bytes key, struct letter_place place)
{
    edit->value.size = 0;
    catalog_place_pack(&edit->value, place);
    index_put(&edit->batch, key, buffer_bytes(&edit->value));
}

static int remove_head(struct edit *edit, struct edited_id *letter, struct error *err)
{
    struct letter_block *block = edit_block(edit, letter->place, err);

    if (block == NULL)
        return -1;
    letter_block_remove(block, (uint16_t)(letter->place.offset % LETTER_BLOCK_SLOTS));
    index_delete(&edit->batch, catalog_place_key(&edit->key, SECTION_SUMMARY, letter->place));
    index_delete(&edit->batch, catalog_key(&edit->key, SECTION_ID, letter_id_bytes(&letter->id)));
    letter->exists = false;
    edit->catalog->total--;
    return 0;
}

static int add_head(struct edit *edit, struct edited_id *letter,
                    const struct letter_summary *summary, struct letter_place place,
                    struct error *err)
{
    struct letter_block *block = edit_block(edit, place, err);

    if (block == NULL)
        return -1;
    letter_block_put(block, (uint16_t)(place.offset % LETTER_BLOCK_SLOTS), summary);
    put_place(edit, catalog_key(&edit->key, SECTION_ID, letter_id_bytes(&letter->id)), place);
    edit->value.size = 0;
    letter_summary_pack(&edit->value, summary);
    index_put(&edit->batch, catalog_place_key(&edit->key, SECTION_SUMMARY, place),
              buffer_bytes(&edit->value));
    letter->exists = true;
    letter->place = place;
    edit->catalog->total++;
    return 0;
}

static int apply_to_head(struct edit *edit, const struct letter_record *record,
                         struct letter_place place, struct error *err)
{
    struct edited_id *letter = edit_id(edit, &record->id, err);
    bool is_head = record->kind == LETTER_RECORD_HEAD;

    if (letter == NULL)
        return -1;
    /* As in compaction, a tombstone counts only in the partition of what it deletes. */
    if (letter->exists && (is_head || letter->place.partition == place.partition) &&
        remove_head(edit, letter, err) < 0)
        return -1;
    return is_head ? add_head(edit, letter, &record->summary, place, err) : 0;
}

static void apply_to_part(struct edit *edit, const struct letter_record *record,
                          struct letter_place place)
{
    catalog_key(&edit->key, SECTION_PART, letter_id_bytes(&record->id));
    pack_sorted(&edit->key, record->part.count);
    pack_sorted(&edit->key, record->part.number);
    if (record->kind == LETTER_RECORD_PART)
        put_place(edit, buffer_bytes(&edit->key), place);
    else
        index_delete(&edit->batch, buffer_bytes(&edit->key));
}

int letter_catalog_apply(struct letter_catalog *catalog, struct bytes changes,
                         struct bytes bookmark, struct error *err)
{
    CLEANUP(edit_free) struct edit edit = {.catalog = catalog};

    for (struct unpacker in = {changes}; in.rest.size > 0;) {
        struct letter_record record;
        struct letter_place place;

        /* One change can open two blocks: the one that a letter leaves, and the one it enters. */
        if (edit.block_count + 2 > OPEN_BLOCKS_MAX && edit_write(&edit, err) < 0)
            return -1;
        take_change(&in, &record, &place);
        if (record.part.count > 0)
            apply_to_part(&edit, &record, place);
        else if (apply_to_head(&edit, &record, place, err) < 0)
            return -1;
    }
    catalog->bookmark.size = 0;
    buffer_append(&catalog->bookmark, bookmark);
    return edit_write(&edit, err);
}
