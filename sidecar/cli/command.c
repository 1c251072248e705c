#include "sidecar/cli/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/memory.h"
#include "base/settings_hint.h"
#include "base/units.h"

static const struct command_option settings_options[] = {
    {"--config", "FILE", "Read the settings from this YAML file (default: $OUTRIDER_CONFIG)"},
    {"--set", "NAME=VALUE", "Override a setting, as in journal.path=/data; may be repeated"},
    {0},
};

static const struct command_option client_options[] = {
    {"--json", NULL, "Print the API's answer as JSON, for scripts"},
    {"--retry-for", "DURATION", "Ask again for this long while the answer is 503 (default: 10s)"},
    {0},
};

static const struct command_option help_options[] = {
    {"--help", NULL, "Show this help"},
    {0},
};

const struct command_option *command_option_at(const struct command *command, size_t place)
{
    bool is_client = command->work != NULL;
    const struct command_option *lists[] = {
        command->options,
        is_client ? client_options : NULL,
        is_client || command->takes_settings ? settings_options : NULL,
        help_options,
    };

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct command_option *option = lists[i]; option != NULL && option->name != NULL;
             option++) {
            if (place-- == 0)
                return option;
        }
    }
    return NULL;
}

static const struct command_option *find_option(const struct command *command, struct bytes name,
                                                struct error *err)
{
    CLEANUP(release_memory) char *typed = bytes_to_text(name);
    struct hint hint = {.typed = strcmp(typed, "-h") == 0 ? "--help" : typed};
    const struct command_option *option = NULL;

    for (size_t i = 0; (option = command_option_at(command, i)) != NULL; i++) {
        if (strcmp(option->name, hint.typed) == 0)
            return option;
        hint_offer(&hint, option->name);
    }
    error_set(err, ERROR_INVALID, "%s has no option %s: the nearest is %s", command->name, typed,
              hint.nearest);
    return NULL;
}

/* Takes the option at `**rest`, and leaves `*rest` at the last argument that belongs to it. */
static int take_option(char ***rest, struct invocation *out, struct error *err)
{
    struct bytes value = bytes_of(**rest);
    const struct command_option *option = find_option(out->command, bytes_split(&value, '='), err);

    if (option == NULL)
        return -1;
    if (option->value == NULL && !bytes_is_null(value))
        return error_set(err, ERROR_INVALID, "%s takes no value", option->name);
    if (option->value != NULL && bytes_is_null(value) && (*rest)[1] != NULL)
        value = bytes_of(*++*rest);
    if (option->value != NULL && value.size == 0)
        return error_set(err, ERROR_INVALID, "%s needs a value: %s %s", option->name, option->name,
                         option->value);
    out->options.items[out->options.count++] =
        (struct property){option->name, value.size > 0 ? value.data : ""};
    return 0;
}

int invocation_parse(const struct command *command, char **arguments, struct invocation *out,
                     struct error *err)
{
    size_t count = 0;
    bool options_ended = false;

    while (arguments[count] != NULL)
        count++;
    *out = (struct invocation){
        .command = command,
        .options.items = memory_zeroed(count + 1, sizeof(struct property)),
        .operands.items = memory_zeroed(count + 1, sizeof(const char *)),
    };
    for (char **rest = arguments; *rest != NULL; rest++) {
        const char *argument = *rest;

        if (options_ended || argument[0] != '-' || argument[1] == '\0')
            out->operands.items[out->operands.count++] = argument;
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else if (take_option(&rest, out, err) < 0)
            return -1;
    }
    /* It is not shown, since it may be the secret in "--set token secret". */
    if (out->operands.count > 0 && command->operands == NULL)
        return error_set(err, ERROR_INVALID, "%s takes only options%s", command->name,
                         command->takes_settings ? ", such as --config FILE or --set NAME=VALUE"
                                                 : "");
    return 0;
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->options.items);
    free(invocation->operands.items);
}

const char *invocation_value(const struct invocation *invocation, const char *option)
{
    for (size_t i = invocation->options.count; i-- > 0;) {
        if (strcmp(invocation->options.items[i].name, option) == 0)
            return invocation->options.items[i].value;
    }
    return NULL;
}

int invocation_duration(const struct invocation *invocation, const char *option,
                        uint64_t *duration_ms, struct error *err)
{
    const char *text = invocation_value(invocation, option);

    if (text != NULL && duration_parse(bytes_of(text), duration_ms, err) < 0)
        return error_wrap(err, "%s", option);
    return 0;
}

static PRINTF_LIKE(2, 0) void write_line(FILE *stream, const char *format, va_list arguments)
{
    CLEANUP(release_memory) char *text = NULL;
    CLEANUP(buffer_free) struct buffer line = {0};
    int size = vasprintf(&text, format, arguments);

    INVARIANT(size >= 0);
    printable_append(&line, bytes_of(text));
    fprintf(stream, "%s\n", buffer_text(&line));
    (void)fflush(stream);
}

void command_say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stdout, format, arguments);
    va_end(arguments);
}

void command_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stderr, format, arguments);
    va_end(arguments);
}

void progress_tell(struct progress *progress, const char *format, ...)
{
    uint64_t now_ms = clock_steady_ms();
    va_list arguments;

    if (progress->due_ms == 0)
        progress->due_ms = now_ms + SECOND_MS;
    if (now_ms < progress->due_ms)
        return;
    progress->due_ms = now_ms + SECOND_MS;
    va_start(arguments, format);
    write_line(stderr, format, arguments);
    va_end(arguments);
}

enum exit_status exit_status_of(const struct error *err)
{
    if (err->kind == ERROR_INVALID)
        return EXIT_MISUSED;
    return err->kind == ERROR_TIMEOUT ? EXIT_UNFINISHED : EXIT_FAILED;
}

enum exit_status command_fail(enum exit_status status, const struct error *err)
{
    command_note("outrider: %s", err->message);
    return status;
}
