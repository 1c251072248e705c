/* What the thin clients share: reaching the sidecar, --json, and exit statuses. Such a command has
 * `work` in place of `run`. */
#pragma once

#include "sidecar/cli/api_call.h"

struct client {
    const struct invocation *invocation;
    struct config config;
    bool json; /* The answers go to standard output as they are, in place of tables. */
    uint64_t retry_ms;
};

/* Runs the command's `work`, and tells its error. */
enum exit_status client_run(const struct invocation *invocation);

/* As api_call, but asks again after a 503, for as long as --retry-for says. `timeout_ms` may be 0
 * for the usual. */
int client_call(const struct client *client, struct api_call call, struct buffer *answer,
                struct error *err);

/* Calls, and returns the answer as client_parse reads it. */
json_t *client_ask(const struct client *client, struct api_call call, struct error *err);

/* Calls, and prints the answer: as it is with --json, and otherwise by `print`. */
int client_show(const struct client *client, struct api_call call, void (*print)(const json_t *),
                struct error *err);

/* Members named "value", "body" or "result" may hold payloads, so each becomes a string of its
 * exact source text: 1.10 gives "1.10", and a string keeps its quotes. */
json_t *client_parse(struct bytes answer, struct error *err);

/* One line. Control characters that JSON allows become escapes, which changes no string. */
void client_print_json(struct bytes answer);

/* Appends `prefix`, the command's only operand, percent-encoded, and `suffix`. */
int client_target(const struct client *client, const char *prefix, const char *suffix,
                  struct buffer *target, struct error *err);

/* Adds a parameter to the query, unless `value` is NULL. */
void target_add(struct buffer *target, const char *name, const char *value);
