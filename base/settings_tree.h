/* Settings as they were written, before any table gives them a meaning. Private to the loader. */
#pragma once

#include "base/buffer.h"
#include "base/settings_loader.h"

enum written_kind {
    WRITTEN_NOTHING, /* A name without a value: defaults apply to it and all below it. */
    WRITTEN_TEXT,
    WRITTEN_LIST,
    WRITTEN_SECTION, /* Its contents follow it under dotted names. As an item, it holds them. */
};

struct written_list {
    struct written *items;
    size_t count;
    size_t capacity;
};

struct written {
    enum written_kind kind;
    const char *name;
    const char *origin; /* Such as "outrider.yaml, line 3". */
    const char *text;
    bool is_argument; /* Its text may be a list in YAML. */
    bool is_default;  /* A later name without a value brings it back. */
    struct written_list children;
};

struct settings_loader {
    struct written_list all;
    const char *unread;
    void **allocations;
    size_t allocation_count;
    size_t allocation_capacity;
};

/* Returns `memory`, which the loader now owns. */
void *loader_keep(struct settings_loader *loader, void *memory);
void written_append(struct settings_loader *loader, struct written_list *list, struct written item);

/* What follows "section." in `name`, "" if the two are equal, and otherwise NULL. */
const char *name_below(const char *name, const char *section);

/* Checks that `text` can be a name, and returns it with each "[1]" as ".1". */
const char *name_read(struct settings_loader *loader, struct bytes text, struct error *err);

/* The `name` of an item of a list, or NULL. */
const char *item_name(const struct written *item);

/* The item that `written->name` starts with, which is added if it is new. It takes that part off
 * the name. NULL if the name skips a place. */
struct written *items_find(struct settings_loader *loader, struct written_list *items,
                           struct written *written);

/* Starts `items` anew from a list, or from one text with commas between the items. */
int items_replace(struct settings_loader *loader, struct written value, struct written_list *items,
                  struct error *err);

/* Reads a file of settings or a secret whole. */
int settings_read_file(const char *path, struct buffer *out, struct error *err);

/* Replaces the text of `value`, a list in YAML, with that list. */
int written_parse_list(struct settings_loader *loader, struct written *value, struct error *err);

/* Replaces ${VAR}, ${VAR:-default} and ${file:PATH}. What they bring in is not read again. */
int settings_substitute(const char *text, struct buffer *out, struct error *err);

/* Substitutes, parses and checks one value of `row`, and stores it in `field`. Texts and the values
 * of properties are stored as `const char *`. `name` goes to the row's check. */
int setting_parse(struct settings_loader *loader, const struct setting *row, const char *name,
                  const char *text, void *field, struct error *err);

/* Puts `stand_in` where the error quotes `value`, whole or cut short. */
void setting_conceal(struct error *err, struct bytes value, const char *stand_in);
