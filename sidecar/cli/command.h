/* What a command is, and what it is given. To add one, define it and list it in cli.c. */
#pragma once

#include "base/settings.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,    /* The command could not do its work. */
    EXIT_MISUSED = 2,   /* An argument or a setting is wrong, so trying again is of no use. */
    EXIT_UNFINISHED = 3 /* Time ran out with work left. */
};

struct command_option {
    const char *name;  /* With its dashes. */
    const char *value; /* What help calls its value, or NULL if it takes none. */
    const char *help;
};

struct invocation {
    const struct command *command;
    struct properties options; /* In order, repeats included. One without a value has "". */
    struct texts operands;
};

struct client;

struct command {
    const char *name;     /* One word, or two, as in "dead-letters list". */
    const char *operands; /* As help shows them, or NULL if it takes none. */
    const char *summary;
    const char *details;
    bool takes_settings;                  /* So it has --config and --set. */
    const struct command_option *options; /* Up to an empty row. May be NULL. */
    /* A command that starts modules ends by process_exit instead of returning. */
    enum exit_status (*run)(const struct invocation *invocation);
    /* In place of `run` for a thin client, which also has --json and the settings. */
    int (*work)(const struct client *client, struct error *err);
};

extern const struct command run_command;
extern const struct command dev_command;
extern const struct command check_command;
extern const struct command drain_command;
extern const struct command quiesce_command;
extern const struct command settings_command;
extern const struct command status_command;
extern const struct command outbox_schema_command;
extern const struct command publish_command;
extern const struct command letters_list_command;
extern const struct command letters_summary_command;
extern const struct command letters_show_command;
extern const struct command letters_replay_command;
extern const struct command letters_discard_command;
extern const struct command transactions_list_command;
extern const struct command transactions_show_command;
extern const struct command transactions_commit_command;
extern const struct command transactions_rollback_command;
extern const struct command transactions_retry_command;
extern const struct command transactions_resolve_command;

/* The command's own options and then the shared ones, by place. NULL past the last. */
const struct command_option *command_option_at(const struct command *command, size_t place);

/* `arguments` follow the command's name, and end with NULL. `*out` points into them. */
int invocation_parse(const struct command *command, char **arguments, struct invocation *out,
                     struct error *err);
void invocation_free(struct invocation *invocation);

/* The option's last value, or NULL if it was not given. */
const char *invocation_value(const struct invocation *invocation, const char *option);

/* Leaves `*duration_ms` as it is if the option was not given. */
int invocation_duration(const struct invocation *invocation, const char *option,
                        uint64_t *duration_ms, struct error *err);

/* A line on standard output, at once, with control characters escaped. */
void command_say(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same on standard error, for what is not the command's result. */
void command_note(const char *format, ...) PRINTF_LIKE(1, 2);

/* Zeroed at first. */
struct progress {
    uint64_t due_ms;
};

/* A note at most once a second, and none for work that takes less. */
void progress_tell(struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/* ERROR_INVALID gives 2, ERROR_TIMEOUT 3, and any other 1. */
enum exit_status exit_status_of(const struct error *err);

/* Tells the error on standard error, and returns `status`. */
enum exit_status command_fail(enum exit_status status, const struct error *err);
