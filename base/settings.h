/* Settings are described once, in tables. Parsing, defaults, checks, help and docs read the same
 * rows. Each module has a struct of its own settings and a table for it. Loaded settings never
 * change and last as long as the process, so modules keep pointers to them. */
#pragma once

#include "base/error.h"

/* With the C type of the field that each fills. */
enum setting_type {
    SETTING_TEXT,       /* const char *, NULL if unset */
    SETTING_SECRET,     /* const char *, never shown */
    SETTING_FLAG,       /* bool */
    SETTING_COUNT,      /* uint64_t */
    SETTING_FACTOR,     /* double */
    SETTING_DURATION,   /* uint64_t, in milliseconds */
    SETTING_SIZE,       /* uint64_t, in bytes */
    SETTING_CHOICE,     /* an enum: the place of the word among `choices` */
    SETTING_TEXTS,      /* struct texts */
    SETTING_PROPERTIES, /* struct properties */
    SETTING_GROUP,      /* the struct that `table` describes */
    SETTING_GROUPS,     /* struct groups of such structs */
};

struct texts {
    const char **items;
    size_t count;
};

struct property {
    const char *name;
    const char *value;
};

struct properties {
    struct property *items;
    size_t count;
    bool has_blank; /* A property was named, but given no value. */
};

struct groups {
    void *items;
    size_t count;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields are in the order they read. */
struct setting {
    const char *name; /* May hold dots, as in "retry.attempts". */
    enum setting_type type;
    size_t at;          /* The field's offset. */
    const char *preset; /* The default, as a user would write it, or NULL. */
    const char *min;    /* Bounds of a number, written the same way, or NULL. */
    const char *max;
    bool required;
    const char *const *choices; /* Ends with NULL. */
    const struct setting_table *table;
    /* Optional. Each text, or each property (as `name`), must pass. */
    int (*check)(const char *name, const char *value, struct error *err);
    const char *help;
};

struct setting_table {
    const struct setting *rows; /* Ends with an empty row. */
    size_t size;                /* Of the struct. */
    /* Optional. Checks what involves several settings, once the struct is filled. */
    int (*check)(const void *settings, struct error *err);
};
