/* The API's answers as aligned text on standard output, with control characters escaped. */
#pragma once

#include "base/json.h"

enum cell_form {
    CELL_TEXT,    /* Any value. A list is joined by commas, and null is a dash. */
    CELL_BRIEF,   /* The same, cut to a width that leaves room for other columns. */
    CELL_NUMBER,  /* Aligned to the right. */
    CELL_AGE,     /* An RFC 3339 time, shown as how long ago. */
    CELL_SECONDS, /* A duration. */
    CELL_SIZE,    /* A number of bytes. */
};

/* Lists of them end with an empty row. */
struct column {
    const char *heading;
    const char *path; /* To a member, as in "consumer.state". */
    enum cell_form form;
};

/* NULL if there is no such member. */
const json_t *member_at(const json_t *object, const char *path);

/* 0 if there is no such number. */
intmax_t member_number(const json_t *object, const char *path);

/* A line of headings, and a line for each object of the array `rows`. Nothing if it is empty. */
void table_print(const struct column *columns, const json_t *rows);

/* A line for each of the members that is there and not null, after its heading. */
void fields_print(const struct column *fields, const json_t *object);

/* An empty line, `title` and the table. Nothing if it is empty. */
void section_print(const char *title, const struct column *columns, const json_t *rows);

/* Text that keeps its line breaks. */
void text_print(struct bytes text);
