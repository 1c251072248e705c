/* How the catalog lies in its index. Private to the files that change and search it. */
#pragma once

#include "sidecar/deadletter/block.h"
#include "sidecar/deadletter/catalog.h"
#include "store/index.h"

/* The first byte of a key. */
enum catalog_section {
    SECTION_BLOCK = 'b',   /* The place of its first slot -> a block. */
    SECTION_ID = 'i',      /* A letter's id -> its head's place. */
    SECTION_STATE = 'm',   /* -> version, total and bookmark. */
    SECTION_PART = 'p',    /* Id, count and number -> the part's place. */
    SECTION_SUMMARY = 's', /* A head's place -> its summary. */
};

struct letter_catalog {
    struct index *index;
    uint64_t total;
    struct buffer bookmark;
    uint64_t clearings; /* After one, a place may mean another letter. */
};

/* These replace the contents of `key`, and return them. */
struct bytes catalog_key(struct buffer *key, enum catalog_section section, struct bytes rest);
struct bytes catalog_place_key(struct buffer *key, enum catalog_section section,
                               struct letter_place place);

/* In a form that sorts. */
void catalog_place_pack(struct buffer *out, struct letter_place place);
struct letter_place catalog_place_unpack(struct unpacker *in);

static inline struct letter_place catalog_block_of(struct letter_place place)
{
    return (struct letter_place){place.partition, place.offset - place.offset % LETTER_BLOCK_SLOTS};
}

/* Returns 1, 0 if there is no such letter, or -1. */
int catalog_locate(struct letter_catalog *catalog, const struct letter_id *id,
                   struct letter_place *out, struct error *err);

/* Appends the packed summary of the letter whose head is at `place`, which must exist. */
int catalog_append_summary(struct letter_catalog *catalog, struct letter_place place,
                           struct buffer *out, struct error *err);
