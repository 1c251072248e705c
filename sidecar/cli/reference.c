/* `outrider settings`: the reference of all settings, from the tables that load them. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "sidecar/cli/config.h"

static const char *const type_names[] = {
    [SETTING_TEXT] = "text",          [SETTING_SECRET] = "secret",
    [SETTING_FLAG] = "true or false", [SETTING_COUNT] = "whole number",
    [SETTING_FACTOR] = "number",      [SETTING_DURATION] = "duration",
    [SETTING_SIZE] = "size",          [SETTING_CHOICE] = "",
    [SETTING_TEXTS] = "list",         [SETTING_PROPERTIES] = "names and values",
    [SETTING_GROUP] = "settings",     [SETTING_GROUPS] = "list of settings",
};

static void print_values(const struct setting *row)
{
    fputs(type_names[row->type], stdout);
    for (size_t i = 0; row->choices != NULL && row->choices[i] != NULL; i++)
        printf("%s`%s`", i > 0 ? ", " : "", row->choices[i]);
    if (row->min != NULL && row->max != NULL)
        printf(", %s to %s", row->min, row->max);
    else if (row->min != NULL)
        printf(", at least %s", row->min);
    else if (row->max != NULL)
        printf(", at most %s", row->max);
}

static void print_row(const char *name, const struct setting *row)
{
    printf("| `%s` | ", name);
    if (row->preset != NULL)
        printf("`%s`", row->preset);
    else if (row->required)
        fputs("required", stdout);
    fputs(" | ", stdout);
    print_values(row);
    fputs(" | ", stdout);
    for (const char *letter = row->help; *letter != '\0'; letter++)
        printf("%s%c", strchr("<|", *letter) != NULL ? "\\" : "", *letter);
    puts(" |");
}

static void print_table(const char *prefix, const struct setting_table *table)
{
    for (const struct setting *row = table->rows; row->name != NULL; row++) {
        const char *below = row->type == SETTING_GROUPS ? ".NAME." : ".";
        CLEANUP(release_memory)
        char *name = text_format("%s%s%s", prefix, row->name, row->table != NULL ? below : "");

        if (row->table != NULL)
            print_table(name, row->table);
        else
            print_row(name, row);
    }
}

static enum exit_status run(const struct invocation *invocation)
{
    (void)invocation;
    puts("| Setting | Default | Values | Meaning |\n|---|---|---|---|");
    print_table("", &config_setting_table);
    return EXIT_DONE;
}

const struct command settings_command = {
    .name = "settings",
    .summary = "List every setting with its default and its meaning",
    .details = "The list is a Markdown table, one setting a line.",
    .run = run,
};
