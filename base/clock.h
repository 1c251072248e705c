/* Time, in milliseconds. Waits use the steady clock, which never jumps; only what people and other
 * processes read uses the wall clock. Any thread. */
#pragma once

#include "base/bytes.h"

#define SECOND_MS ((uint64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)

uint64_t clock_steady_ms(void);
uint64_t clock_steady_us(void);
int64_t clock_wall_ms(void); /* Since 1970. */

struct time_text {
    char text[32];
};

/* RFC 3339, as in 2030-01-02T03:04:05.678Z. */
struct time_text time_format(int64_t wall_ms);
/* RFC 3339 with any offset. False for anything else, such as a time without a zone. */
bool time_parse(struct bytes text, int64_t *wall_ms);
