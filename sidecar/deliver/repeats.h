/* Recognises the copies that a publisher's crash or retry leaves in Kafka. It remembers the latest
 * REPEATS_REMEMBERED messages of a subscription, in memory of a fixed size. No I/O. */
#pragma once

#include "sidecar/message/message.h"

enum {
    REPEATS_REMEMBERED = 32768
};

struct repeats;

/* One assignment of one partition. Its owner gives it a random `salt`, and zeroes the rest. */
struct repeat_scope {
    uint64_t salt;
    bool has_begun;
    int64_t first_timestamp_ms;
};

struct repeats *repeats_new(void);
void repeats_free(struct repeats *repeats);

/* True if a message with this id, key and value came before in `scope`. Otherwise it is remembered,
 * and its key's newer messages are forgotten: their copies must follow this one, or the application
 * would end on a stale value. */
bool repeats_check(struct repeats *repeats, struct repeat_scope *scope,
                   const struct message *message);
