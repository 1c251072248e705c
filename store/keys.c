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
