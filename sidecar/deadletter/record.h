/* Dead letters as Kafka records, in format 1, which docs/dead-letters.md describes.
 *
 * A letter is one record, its head. If that would be too large, the message goes into parts. What
 * a part holds follows from its key alone, and all that can change is in the head, so a crash while
 * a letter is written again cannot damage it. No I/O; any thread. */
#pragma once

#include "sidecar/deadletter/letter.h"

enum {
    LETTER_PARTS_MAX = 1000000
};

/* Which record of a letter. The head is part 0 of 0. */
struct letter_part {
    uint32_t number; /* From 1. */
    uint32_t count;
};

struct letter_key {
    char text[64];
};

struct letter_key letter_key_format(const struct letter_id *id, struct letter_part part);

/* A letter cut to size. Its records point into this struct and into the letter. */
struct letter_encoding {
    uint32_t parts;
    struct bytes head_value;
    struct buffer head_headers;
    struct buffer part_headers;
    struct buffer content; /* What the parts hold between them. */
};

/* `size_max` is the topic's max.message.bytes. False if not even a head would fit. */
bool letter_encode(const struct letter *letter, size_t size_max, struct letter_encoding *out);
void letter_encoding_free(struct letter_encoding *encoding);

/* The value and headers of part `number`, or for 0 of the head. */
struct message letter_encoded_record(const struct letter_encoding *encoding, uint32_t number);

enum letter_record_kind {
    LETTER_RECORD_UNREADABLE, /* Foreign, damaged, or of a later format. */
    LETTER_RECORD_HEAD,
    LETTER_RECORD_PART,
    LETTER_RECORD_TOMBSTONE, /* Of a head or a part. */
};

struct letter_record {
    enum letter_record_kind kind;
    struct letter_id id;
    struct letter_part part;
    struct letter_summary summary; /* Of a head. It points into the record. */
};

/* Takes any record at all. */
struct letter_record letter_record_read(const struct message *record);

/* `content` is the values of the head's parts, joined in order. Fails with ERROR_REFUSED. */
struct letter *letter_decode(const struct message *head, struct bytes content, struct error *err);
