/* A message, as every layer sees it. The struct is a view: it owns none of its bytes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/pack.h"

enum {
    PARTITION_ANY = -1,
    TOPIC_SIZE_MAX = 249
};

struct message {
    struct bytes id; /* Travels as the Kafka header `outrider-id`. Null until accepted. */
    struct bytes topic;
    struct bytes key;     /* May be null. */
    struct bytes value;   /* Null is a tombstone. */
    struct bytes headers; /* Packed by headers_append, without `outrider-id`. */
    int64_t timestamp_ms;
    int32_t partition; /* PARTITION_ANY leaves it to the key, or without one to the id. */
};

/* A name may be any bytes and may repeat. A value may be null. */
struct header {
    struct bytes name;
    struct bytes value;
};

void headers_append(struct buffer *headers, struct bytes name, struct bytes value);
/* Takes the first header off `*rest`. False at the end. */
bool headers_next(struct bytes *rest, struct header *out);
/* Finds the last header of that name, as Kafka's clients do. */
bool headers_find(struct bytes headers, struct bytes name, struct bytes *value);

/* What counts against size limits: key, value and headers. */
size_t message_size(const struct message *message);

/* The whole message as one record. Unpacking points into the input, and checks the headers. */
void message_pack(struct buffer *out, const struct message *message);
void message_unpack(struct unpacker *in, struct message *out);

/* Copies what `source` points to into `memory`, which holds message_copy_size() bytes. */
size_t message_copy_size(const struct message *source);
struct message message_copy(const struct message *source, char *memory);

/* Kafka's rules for a topic's name. */
int topic_check(struct bytes topic, struct error *err);
