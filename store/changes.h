/* A list of changes to a database, kept in a plain buffer. Making one needs no database, and
 * applying one twice does no harm. Any thread. */
#pragma once

#include "base/pack.h"

enum change_type {
    CHANGE_PUT,
    CHANGE_DELETE,
    CHANGE_DELETE_RANGE,
};

struct change {
    enum change_type type;
    struct bytes key;
    struct bytes value; /* Or the end of a range, which is not part of it. */
    struct bytes tail;  /* The rest of the value. */
};

void changes_put(struct buffer *changes, struct bytes key, struct bytes value);
/* The value is `head` and then `tail`. `tail` is not copied, and must outlast the list. */
void changes_put_borrowed(struct buffer *changes, struct bytes key, struct bytes head,
                          struct bytes tail);
void changes_delete(struct buffer *changes, struct bytes key);
void changes_delete_range(struct buffer *changes, struct bytes lower, struct bytes upper);

/* False at the end. */
bool changes_next(struct unpacker *in, struct change *change);
