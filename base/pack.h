/* The binary encoding of everything that Outrider stores.
 *
 *   number  unsigned LEB128
 *   signed  a number, zigzag-coded
 *   sorted  eight bytes, big-endian, so that keys sort by it
 *   bytes   a number (the size plus one; zero for null), then the bytes */
#pragma once

#include "base/buffer.h"

void pack_number(struct buffer *out, uint64_t number);
void pack_signed(struct buffer *out, int64_t number);
void pack_sorted(struct buffer *out, uint64_t number);
void pack_bytes(struct buffer *out, struct bytes bytes);

/* Reading past the end sets `failed` and gives zeros and nulls, so check once, after the reads. */
struct unpacker {
    struct bytes rest;
    bool failed;
};

uint64_t unpack_number(struct unpacker *in);
int64_t unpack_signed(struct unpacker *in);
uint64_t unpack_sorted(struct unpacker *in);
/* These two point into the input. */
struct bytes unpack_bytes(struct unpacker *in);
struct bytes unpack_raw(struct unpacker *in, size_t size);
