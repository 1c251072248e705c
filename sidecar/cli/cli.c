#include "sidecar/cli/cli.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/settings_hint.h"
#include "sidecar/cli/command.h"
#include "sidecar/kafka/client.h"

static const struct command *const commands[] = {
    &run_command, &dev_command, &check_command, &drain_command, &quiesce_command, &settings_command,
};

static void print_help(FILE *stream)
{
    fputs("Outrider is a reliable-messaging sidecar for Kafka.\n\n"
          "Usage: outrider COMMAND [OPTIONS]\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-14s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n"
          "  --help        Show this help; after a command, show that command's\n"
          "  --version     Show the version\n\n"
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

        printf("  %-20s%s\n", usage, option->help);
    }
}

static const struct command *find_command(const char *name, struct error *err)
{
    struct hint hint = {.typed = name};

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        hint_offer(&hint, commands[i]->name);
    }
    if (name[0] == '-')
        error_set(
            err, ERROR_INVALID,
            "the command comes first, as in: outrider run --config FILE (see outrider --help)");
    else
        error_set(err, ERROR_INVALID,
                  "unknown command \"%s\": the nearest is \"%s\" (see outrider --help)", name,
                  hint.nearest);
    return NULL;
}

static enum exit_status run_named(const char *name, char **arguments)
{
    CLEANUP(invocation_free) struct invocation invocation = {0};
    struct error err;
    const struct command *command = find_command(name, &err);

    if (command == NULL || invocation_parse(command, arguments, &invocation, &err) < 0)
        return command_fail(EXIT_MISUSED, &err);
    if (invocation_value(&invocation, "--help") == NULL)
        return command->run(&invocation);
    print_command_help(command);
    return EXIT_DONE;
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
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return run_named(first, argv + 2);
    if (argc > 2)
        return run_named(argv[2], (char *[]){"--help", NULL});
    print_help(stdout);
    return EXIT_DONE;
}
