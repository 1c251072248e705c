/* Fills the structs that base/settings.h describes. Add the sources, weakest first, then fill.
 *
 * Nested and dotted names mean the same. An item of a list is named by its place or by its `name`,
 * as in subscriptions.0.push, subscriptions[0].push and subscriptions.orders.push. Errors say where
 * the setting was written, and never repeat a secret. One thread at a time. */
#pragma once

#include "base/bytes.h"
#include "base/settings.h"

/* It owns every text and list in the structs that it fills. */
struct settings_loader;

struct settings_loader *settings_loader_new(void);
void settings_loader_free(struct settings_loader *loader);

int settings_add_file(struct settings_loader *loader, const char *path, struct error *err);
int settings_add_yaml(struct settings_loader *loader, const char *file_name, struct bytes yaml,
                      struct error *err);

/* `origin` stands in errors, as "OUTRIDER_APP" does. A NULL `value` brings back the default. */
void settings_add_value(struct settings_loader *loader, const char *origin, const char *name,
                        const char *value);

/* The same in place of the row's own default, so that a name without a value does not undo it. */
void settings_add_default(struct settings_loader *loader, const char *origin, const char *name,
                          const char *value);

/* Takes NAME=VALUE. The value is plain text, except that a list may be written as in YAML. */
int settings_add_assignment(struct settings_loader *loader, const char *assignment,
                            struct error *err);

/* Forgets what was added so far for `name` and all below it. */
void settings_forget(struct settings_loader *loader, const char *name);

/* Among the properties of each row whose name ends in `name`, those that refer to a variable or a
 * file stay as they are written, unchecked. Keeps `name`. */
void settings_leave_unread(struct settings_loader *loader, const char *name);

/* Overwrites `*out`, which `table` describes. Values are substituted here, so one that another
 * source replaced needs neither its variable nor its file. */
int settings_fill(struct settings_loader *loader, const struct setting_table *table, void *out,
                  struct error *err);
