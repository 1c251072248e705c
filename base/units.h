/* Durations ("250ms", "1.5s", "1h30m", "7d") and sizes ("512", "1MB", "32MiB") as people write
 * them. Letter case and spaces do not matter. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

int duration_parse(struct bytes text, uint64_t *duration_ms, struct error *err);
int size_parse(struct bytes text, uint64_t *size, struct error *err);

struct unit_text {
    char text[32];
};

/* In the largest unit that suits, with at most one decimal. */
struct unit_text duration_format(uint64_t duration_ms);
struct unit_text size_format(uint64_t size);
