#include "store/changes.h"

static void add(struct buffer *changes, struct change change)
{
    pack_number(changes, change.type);
    pack_bytes(changes, change.key);
    pack_bytes(changes, change.value);
    buffer_append(changes, bytes_at(&change.tail, sizeof(change.tail)));
}

void changes_put(struct buffer *changes, struct bytes key, struct bytes value)
{
    add(changes, (struct change){CHANGE_PUT, key, value});
}

void changes_put_borrowed(struct buffer *changes, struct bytes key, struct bytes head,
                          struct bytes tail)
{
    add(changes, (struct change){CHANGE_PUT, key, head, tail});
}

void changes_delete(struct buffer *changes, struct bytes key)
{
    add(changes, (struct change){CHANGE_DELETE, key});
}

void changes_delete_range(struct buffer *changes, struct bytes lower, struct bytes upper)
{
    add(changes, (struct change){CHANGE_DELETE_RANGE, lower, upper});
}

bool changes_next(struct unpacker *in, struct change *change)
{
    if (in->rest.size == 0)
        return false;
    change->type = (enum change_type)unpack_number(in);
    change->key = unpack_bytes(in);
    change->value = unpack_bytes(in);
    struct bytes tail = unpack_raw(in, sizeof(change->tail));

    INVARIANT(!in->failed);
    memcpy(&change->tail, tail.data, tail.size);
    return true;
}
