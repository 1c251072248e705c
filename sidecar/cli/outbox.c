/* `outrider outbox schema`: the SQL that creates the outbox table. */
#include <stdio.h>

#include "base/memory.h"
#include "sidecar/cli/config.h"
#include "sidecar/outbox/schema.h"

static int choose_dialect(const char *name, const struct outbox_settings *settings,
                          enum outbox_dialect *out, struct error *err)
{
    if (name != NULL && !outbox_dialect_parse(bytes_of(name), out))
        return error_set(err, ERROR_INVALID, "--dialect must be postgresql or mysql");
    if (name == NULL && settings->url != NULL)
        *out = outbox_dialect_of(settings);
    else if (name == NULL)
        command_note("This is for PostgreSQL. For MySQL or MariaDB, add --dialect mysql.");
    return 0;
}

static enum exit_status print_schema(const struct invocation *invocation)
{
    const char *name = invocation_value(invocation, "--dialect");
    CLEANUP(config_free) struct config config = {0};
    enum outbox_dialect dialect = OUTBOX_POSTGRESQL;
    struct error err;

    if (config_load(invocation, name != NULL ? CONFIG_FOR_CLIENT : CONFIG_FOR_SCHEMA, &config,
                    &err) < 0 ||
        choose_dialect(name, &config.outbox, &dialect, &err) < 0)
        return command_fail(EXIT_MISUSED, &err);
    CLEANUP(release_memory) char *schema = outbox_schema(dialect, config.outbox.table);

    fputs(schema, stdout);
    return EXIT_DONE;
}

const struct command outbox_schema_command = {
    .name = "outbox schema",
    .summary = "Print the SQL that creates the outbox table",
    .details = "It names the table as outbox.table does, and connects to nothing.\n\n"
               "  outrider outbox schema --dialect postgresql | psql \"$DATABASE_URL\"",
    .takes_settings = true,
    .options =
        (const struct command_option[]){
            {"--dialect", "NAME", "postgresql or mysql (default: that of outbox.url)"},
            {0},
        },
    .run = print_schema,
};
