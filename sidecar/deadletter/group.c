#include "sidecar/deadletter/group.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

void letter_group_pack(struct buffer *out, const struct letter_summary *member)
{
    pack_number(out, member->source);
    pack_bytes(out, member->position.subscription);
    pack_bytes(out, member->position.topic);
    pack_bytes(out, member->error);
}

struct letter_group letter_group_unpack(struct bytes packed)
{
    struct unpacker in = {packed};
    struct letter_group group;

    group.source = unpack_number(&in) == FAILURE_PUBLISH ? FAILURE_PUBLISH : FAILURE_DELIVER;
    group.subscription = unpack_bytes(&in);
    group.topic = unpack_bytes(&in);
    group.error = unpack_bytes(&in);
    return group;
}

struct letter_group_id letter_group_id_of(struct bytes packed)
{
    struct letter_group_id id;

    snprintf(id.text, sizeof(id.text), "%016" PRIx64, XXH3_64bits(packed.data, packed.size));
    return id;
}
