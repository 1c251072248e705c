/* Reads the fields of JSON objects in any order, and leaves their values as exact text. Private to
 * this folder. Any thread. */
#pragma once

#include "sidecar/message/json_scan.h"
#include "sidecar/message/publication.h"

enum {
    QUOTED_SIZE_MAX = 60 /* Of a name in an error. */
};

/* A value is a scanner that stands before it, so errors have the line in the whole body. An absent
 * one has no text. */
typedef struct json_scanner json_value;

/* Owns the strings that had escapes. The others point into the body. */
struct json_texts {
    struct publication kept;
    struct buffer scratch;
};

/* Not if it is null, which typed clients write for what they leave out. */
bool json_is_given(json_value value);

int json_take_value(struct json_scanner *scanner, json_value *out, struct error *err);
int json_keep_unquoted(struct json_texts *texts, struct bytes span, struct bytes *out,
                       struct error *err);
int json_read_text(struct json_texts *texts, json_value value, struct bytes *out,
                   struct error *err);

/* Takes an object, and notes where the value of each of `names` is. A name may be NULL. Unknown and
 * repeated fields are refused. */
int json_find_fields(struct json_texts *texts, struct json_scanner *scanner,
                     const char *const *names, size_t count, json_value *values, struct error *err);
