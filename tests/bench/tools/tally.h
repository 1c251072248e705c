/* Counts the messages that an application gets, by the serial numbers in their values. A zeroed
 * tally is empty. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

struct tally {
    uint64_t count;
    uint64_t repeats;
    uint64_t first_us;
    uint64_t last_us;
    struct buffer seen; /* A byte for each serial number. */
};

/* Reads the `digits` after the next `label` in `*text`, and leaves what follows them there. */
bool tally_find(struct bytes *text, struct bytes label, size_t digits, uint64_t *number);
bool tally_find_serial(struct bytes *text, uint64_t *serial);

void tally_add(struct tally *tally, uint64_t serial, uint64_t now_us);

/* `count` leaves `repeats` out. `first` and `last` are moments. */
json_t *tally_report(const struct tally *tally);
