/* Recognises the copies that a publisher's crash or retry leaves in Kafka. It remembers the latest
 * REPEATS_REMEMBERED messages of a subscription, in memory of a fixed size. No I/O. */
#pragma once

#include "sidecar/message/message.h"

enum {
    REPEATS_REMEMBERED = 32768
};

struct repeats;

struct repeats *repeats_new(void);
void repeats_free(struct repeats *repeats);

/* True if a message with this id, key and value came before in `scope`, which names one assignment
 * of one partition. Otherwise it is remembered, and its key's newer messages are forgotten: their
 * copies must follow this one, or the application would end on a stale value. */
bool repeats_check(struct repeats *repeats, uint64_t scope, const struct message *message);
