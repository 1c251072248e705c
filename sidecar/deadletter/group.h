/* What many letters have in common, so that a filter is tried once for all of them, and a person
 * can deal with them as one. No I/O; any thread. */
#pragma once

#include "sidecar/deadletter/letter.h"

enum {
    LETTER_GROUP_ID_SIZE = 16
};

struct letter_group {
    enum failure_source source;
    struct bytes subscription;
    struct bytes topic;
    struct bytes error;
};

/* Equal groups are equal bytes. Unpacking points into them. */
void letter_group_pack(struct buffer *out, const struct letter_summary *member);
struct letter_group letter_group_unpack(struct bytes packed);

/* Hexadecimal digits, the same on every pod. It names a group whatever bytes its texts hold. */
struct letter_group_id {
    char text[LETTER_GROUP_ID_SIZE + 1];
};

struct letter_group_id letter_group_id_of(struct bytes packed);
