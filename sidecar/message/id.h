/* Message ids. To users they are opaque. Inside, each is 40 hexadecimal digits:
 *
 *   origin (16)  random for each run of a sidecar, so copies of one volume never share an id
 *   serial (16)  the message's place in the journal
 *   topic (8)    a hash of the topic that the id was issued for
 *
 * In a derived id, origin and serial together are a hash of what it was derived from. */
#pragma once

#include "base/bytes.h"

enum {
    ID_SIZE = 40
};

struct id {
    uint64_t origin;
    uint64_t serial;
    uint32_t topic_tag;
};

struct id_text {
    char text[ID_SIZE + 1];
};

uint32_t id_topic_tag(struct bytes topic);

/* The same `source` and topic give the same id, in any process. */
struct id id_derive(struct bytes source, struct bytes topic);

struct id_text id_format(struct id id);
bool id_parse(struct bytes text, struct id *out);

static inline struct bytes id_bytes(const struct id_text *id)
{
    return bytes_at(id->text, ID_SIZE);
}
