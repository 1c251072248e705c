#include "sidecar/cli/cli.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/settings_hint.h"
#include "sidecar/cli/client.h"
#include "sidecar/kafka/client.h"

static const struct command *const commands[] = {
    &run_command,
    &dev_command,
    &check_command,
    &drain_command,
    &quiesce_command,
    &settings_command,
    &status_command,
    &publish_command,
    &letters_list_command,
    &letters_summary_command,
    &letters_show_command,
    &letters_replay_command,
    &letters_discard_command,
    &outbox_schema_command,
    &transactions_list_command,
    &transactions_show_command,
    &transactions_commit_command,
    &transactions_rollback_command,
    &transactions_retry_command,
    &transactions_resolve_command,
};

static bool is_in_group(const struct command *command, const char *word)
{
    size_t size = strlen(word);

    return strncmp(command->name, word, size) == 0 && command->name[size] == ' ';
}

/* Those whose first word is `group`, or all if it is NULL. */
static void list_commands(FILE *stream, const char *group)
{
    fputs("Commands:\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (group == NULL || is_in_group(commands[i], group))
            fprintf(stream, "  %-23s%s\n", commands[i]->name, commands[i]->summary);
    }
}

static void print_help(FILE *stream)
{
    fputs("Outrider is a reliable-messaging sidecar for Kafka.\n\n"
          "Usage: outrider COMMAND [OPTIONS]\n\n",
          stream);
    list_commands(stream, NULL);
    fputs("\n"
          "  --help                 Show this help; after a command, show that command's\n"
          "  --version              Show the version\n\n"
          "Settings come from --config FILE or OUTRIDER_CONFIG, from OUTRIDER_APP and\n"
          "OUTRIDER_BROKERS, and from --set NAME=VALUE. To try it without Kafka: outrider dev\n\n"
          "Exit status: 0 done, 1 failed, 2 a wrong argument or setting, 3 work is left.\n",
          stream);
}

static void print_command_help(const struct command *command)
{
    const struct command_option *option = NULL;

    printf("Usage: outrider %s [OPTIONS]%s%s\n\n%s.\n\n%s\n\nOptions:\n", command->name,
           command->operands != NULL ? " " : "", command->operands != NULL ? command->operands : "",
           command->summary, command->details);
    for (size_t i = 0; (option = command_option_at(command, i)) != NULL; i++) {
        CLEANUP(release_memory)
        char *usage =
            text_format("%s %s", option->name, option->value != NULL ? option->value : "");

        printf("  %-24s%s\n", usage, option->help);
    }
}

/* How many of `words` spell the command's name: 0 if they do not. */
static size_t words_of(const struct command *command, char **words)
{
    size_t count = 0;

    for (struct bytes rest = bytes_of(command->name); !bytes_is_null(rest); count++) {
        if (!bytes_equal(bytes_split(&rest, ' '), bytes_of(words[count])))
            return 0;
    }
    return count;
}

static bool is_group(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (is_in_group(commands[i], word))
            return true;
    }
    return false;
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static enum exit_status explain_group(char **words, bool help)
{
    help = help || (words[1] != NULL && is_help(words[1]));
    FILE *stream = help ? stdout : stderr;

    fprintf(stream, "Usage: outrider %s COMMAND [OPTIONS]\n\n", words[0]);
    list_commands(stream, words[0]);
    return help ? EXIT_DONE : EXIT_MISUSED;
}

static enum exit_status refuse_unknown(const char *name)
{
    struct hint hint = {.typed = name};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        hint_offer(&hint, commands[i]->name);
    if (name[0] == '-')
        error_set(
            &err, ERROR_INVALID,
            "the command comes first, as in: outrider run --config FILE (see outrider --help)");
    else
        error_set(&err, ERROR_INVALID,
                  "unknown command \"%s\": the nearest is \"%s\" (see outrider --help)", name,
                  hint.nearest);
    return command_fail(EXIT_MISUSED, &err);
}

static enum exit_status run_given(const struct command *command, char **arguments, bool help)
{
    CLEANUP(invocation_free) struct invocation invocation = {0};
    struct error err;

    if (invocation_parse(command, arguments, &invocation, &err) < 0)
        return command_fail(EXIT_MISUSED, &err);
    if (!help && invocation_value(&invocation, "--help") == NULL)
        return command->work != NULL ? client_run(&invocation) : command->run(&invocation);
    print_command_help(command);
    return EXIT_DONE;
}

static enum exit_status run_named(char **words, bool help)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        size_t count = words_of(commands[i], words);

        if (count > 0)
            return run_given(commands[i], words + count, help);
    }
    return is_group(words[0]) ? explain_group(words, help) : refuse_unknown(words[0]);
}

int cli_run(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_MISUSED;
    }
    const char *first = argv[1];

    if (strcmp(first, "--version") == 0 || strcmp(first, "version") == 0) {
        printf("outrider %s (librdkafka %s)\n", OUTRIDER_VERSION, kafka_library_version());
        return EXIT_DONE;
    }
    if (!is_help(first))
        return run_named(argv + 1, false);
    if (argc > 2)
        return run_named(argv + 2, true);
    print_help(stdout);
    return EXIT_DONE;
}
