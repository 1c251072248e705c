#include "store/keys.h"

struct bytes key_of_summary(struct buffer *out, enum key_kind kind, struct bytes name)
{
    out->size = 0;
    buffer_append_byte(out, KEY_SUMMARY);
    buffer_append_byte(out, (char)kind);
    buffer_append(out, name);
    return buffer_bytes(out);
}

struct bytes key_numbered(struct buffer *out, enum key_kind kind, struct bytes name,
                          uint64_t number)
{
    out->size = 0;
    buffer_append_byte(out, (char)kind);
    pack_bytes(out, name);
    pack_sorted(out, number);
    return buffer_bytes(out);
}

struct bytes key_after_prefix(struct buffer *out, struct bytes prefix)
{
    while (prefix.size > 0 && (uint8_t)prefix.data[prefix.size - 1] == UINT8_MAX)
        prefix.size--;
    INVARIANT(prefix.size > 0);
    key_copy(out, bytes_first(prefix, prefix.size - 1));
    buffer_append_byte(out, (char)((uint8_t)prefix.data[prefix.size - 1] + 1));
    return buffer_bytes(out);
}

struct bytes key_copy(struct buffer *out, struct bytes key)
{
    out->size = 0;
    buffer_append(out, key);
    return buffer_bytes(out);
}

int key_compare(struct bytes a, struct bytes b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;

    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

struct bytes key_between(struct buffer *out, struct bytes lower, struct bytes upper)
{
    size_t size = MAX(lower.size, upper.size);
    uint8_t *digits = (uint8_t *)buffer_reserve(out, size);
    unsigned carry = 0;

    for (size_t i = size; i-- > 0; carry >>= 8) {
        carry += (i < lower.size ? (uint8_t)lower.data[i] : 0) +
                 (i < upper.size ? (uint8_t)upper.data[i] : 0);
        digits[i] = (uint8_t)carry;
    }
    for (size_t i = 0; i < size; i++) {
        carry = (carry & 1) << 8 | digits[i];
        digits[i] = (uint8_t)(carry >> 1);
    }
    return bytes_at(digits, size);
}

struct bytes key_moved(struct buffer *out, struct bytes key, size_t size, int step)
{
    key_copy(out, key);
    while (size-- > 0 && step != 0) {
        int sum = (uint8_t)key.data[size] + step;

        out->data[size] = (char)sum;
        step = (sum > UINT8_MAX) - (sum < 0);
    }
    return buffer_bytes(out);
}
