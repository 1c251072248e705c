/* What the fuzz targets share. A target states each property with INVARIANT, which aborts. */
#pragma once

#include "sidecar/message/publication.h"

/* Each target defines it, and libFuzzer calls it. */
void fuzz(struct bytes input);

/* Small, so that short inputs reach them. */
extern const struct message_limits TIGHT_LIMITS;
extern const struct message_limits WIDE_LIMITS;

/* A copy that lasts until `fuzz` returns. It has no slack, so ASan sees a read past its end. */
struct bytes keep(struct bytes bytes);

/* Takes a line off `*rest`, up to `separator`. So that seeds can be text, it is percent-decoded if
 * it can be, and "~" stands for null. Past the end it is empty. */
struct bytes take_field(struct bytes *rest, char separator);
/* A field of decimal digits. Anything else gives 0. */
uint64_t take_number(struct bytes *rest, uint64_t max);
/* Lines of key and value, then one of "name=value" for each header, up to an empty line. */
struct message take_message(struct bytes *rest);

/* Key, value and headers. */
void expect_same_content(const struct message *a, const struct message *b);
/* Bad input is the sender's fault, and is explained. */
void expect_refusal(const struct error *err);
