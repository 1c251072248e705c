#include "base/pack.h"

#include <endian.h>

enum {
    NUMBER_SIZE_MAX = 10,
    MORE = 0x80
};

void pack_number(struct buffer *out, uint64_t number)
{
    char *at = buffer_reserve(out, NUMBER_SIZE_MAX);

    for (; number >= MORE; number >>= 7)
        *at++ = (char)(number | MORE);
    *at++ = (char)number;
    out->size = (size_t)(at - out->data);
}

void pack_signed(struct buffer *out, int64_t number)
{
    pack_number(out, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

void pack_sorted(struct buffer *out, uint64_t number)
{
    uint64_t big_endian = htobe64(number);

    buffer_append(out, bytes_at(&big_endian, sizeof(big_endian)));
}

void pack_bytes(struct buffer *out, struct bytes bytes)
{
    pack_number(out, bytes_is_null(bytes) ? 0 : bytes.size + 1);
    buffer_append(out, bytes);
}

static void fail(struct unpacker *in)
{
    *in = (struct unpacker){.failed = true};
}

uint64_t unpack_number(struct unpacker *in)
{
    uint64_t number = 0;

    for (size_t i = 0; i < MIN(in->rest.size, NUMBER_SIZE_MAX); i++) {
        uint8_t byte = (uint8_t)in->rest.data[i];

        number |= (uint64_t)(byte & (MORE - 1)) << (7 * i);
        if (byte < MORE) {
            in->rest = bytes_after(in->rest, i + 1);
            return number;
        }
    }
    fail(in);
    return 0;
}

int64_t unpack_signed(struct unpacker *in)
{
    uint64_t number = unpack_number(in);

    return (int64_t)((number & 1) != 0 ? ~(number >> 1) : number >> 1);
}

uint64_t unpack_sorted(struct unpacker *in)
{
    uint64_t big_endian = 0;
    struct bytes raw = unpack_raw(in, sizeof(big_endian));

    if (!bytes_is_null(raw))
        memcpy(&big_endian, raw.data, sizeof(big_endian));
    return be64toh(big_endian);
}

struct bytes unpack_bytes(struct unpacker *in)
{
    uint64_t size = unpack_number(in);

    return size == 0 ? BYTES_NULL : unpack_raw(in, size - 1);
}

struct bytes unpack_raw(struct unpacker *in, size_t size)
{
    if (bytes_is_null(in->rest) || size > in->rest.size) {
        fail(in);
        return BYTES_NULL;
    }
    struct bytes raw = bytes_first(in->rest, size);

    in->rest = bytes_after(in->rest, size);
    return raw;
}
