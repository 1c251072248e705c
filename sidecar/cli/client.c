#include "sidecar/cli/client.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "http/percent.h"
#include "sidecar/message/json_scan.h"

enum {
    CALL_TIMEOUT_MS = 30000,
    RETRY_PRESET_MS = 10000,
    RETRY_PAUSE_MS = 250,
    ANSWER_DEPTH_MAX = 16,
    PAYLOAD_DEPTH_MAX = 1024
};

enum exit_status client_run(const struct invocation *invocation)
{
    struct client client = {
        .invocation = invocation,
        .json = invocation_value(invocation, "--json") != NULL,
        .retry_ms = RETRY_PRESET_MS,
    };
    enum exit_status status = EXIT_DONE;
    struct error err;

    if (config_load(invocation, CONFIG_FOR_CLIENT, &client.config, &err) < 0 ||
        invocation_duration(invocation, "--retry-for", &client.retry_ms, &err) < 0)
        status = EXIT_MISUSED;
    else if (invocation->command->work(&client, &err) < 0)
        status = exit_status_of(&err);
    config_free(&client.config);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        error_set(&err, ERROR_IO, "the work is done, but standard output could not be written");
        status = EXIT_FAILED;
    }
    return status == EXIT_DONE ? status : command_fail(status, &err);
}

int client_call(const struct client *client, struct api_call call, struct buffer *answer,
                struct error *err)
{
    uint64_t deadline_ms = clock_steady_ms() + client->retry_ms;

    if (call.timeout_ms == 0)
        call.timeout_ms = CALL_TIMEOUT_MS;
    for (bool told = false; api_call(&client->config, &call, answer, err) < 0; told = true) {
        if (err->kind != ERROR_UNAVAILABLE || clock_steady_ms() >= deadline_ms)
            return -1;
        if (!told)
            command_note("trying again for %s: %s", duration_format(client->retry_ms).text,
                         err->message);
        uv_sleep(RETRY_PAUSE_MS);
    }
    return 0;
}

static json_t *read_value(struct json_scanner *scanner, size_t depth, struct error *err);

static json_t *read_verbatim(struct json_scanner *scanner, struct error *err)
{
    struct bytes span;

    return json_scan_value(scanner, PAYLOAD_DEPTH_MAX, &span, err) < 0 ? NULL : json_readable(span);
}

static json_t *read_object(struct json_scanner *scanner, size_t depth, struct error *err)
{
    CLEANUP(release_json) json_t *object = json_object();
    struct bytes quoted;
    size_t count = 0;
    int more = 0;

    while ((more = json_scan_member(scanner, &count, &quoted, err)) > 0) {
        struct bytes name = bytes_at(quoted.data + 1, quoted.size - 2);
        bool is_payload = bytes_equal(name, BYTES("value")) || bytes_equal(name, BYTES("body")) ||
                          bytes_equal(name, BYTES("result"));
        json_t *value = is_payload ? read_verbatim(scanner, err) : read_value(scanner, depth, err);

        if (json_object_setn_new(object, name.data, name.size, value) < 0)
            return NULL;
    }
    return more == 0 ? json_incref(object) : NULL;
}

static json_t *read_array(struct json_scanner *scanner, size_t depth, struct error *err)
{
    CLEANUP(release_json) json_t *array = json_array();
    size_t count = 0;
    int more = 0;

    while ((more = json_scan_element(scanner, &count, err)) > 0) {
        if (json_array_append_new(array, read_value(scanner, depth, err)) < 0)
            return NULL;
    }
    return more == 0 ? json_incref(array) : NULL;
}

static json_t *read_value(struct json_scanner *scanner, size_t depth, struct error *err)
{
    int next = json_scan_peek(scanner);
    struct bytes span;

    if (next == '{' && depth < ANSWER_DEPTH_MAX)
        return read_object(scanner, depth + 1, err);
    if (next == '[' && depth < ANSWER_DEPTH_MAX)
        return read_array(scanner, depth + 1, err);
    if (json_scan_value(scanner, 0, &span, err) < 0)
        return NULL;
    return json_loadb(span.data, span.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

json_t *client_parse(struct bytes answer, struct error *err)
{
    json_t *value = read_value(&(struct json_scanner){answer}, 0, err);

    if (value == NULL)
        error_set(err, ERROR_IO, "the answer is not an Outrider's: check the setting \"listen\"");
    return value;
}

json_t *client_ask(const struct client *client, struct api_call call, struct error *err)
{
    CLEANUP(buffer_free) struct buffer answer = {0};

    if (client_call(client, call, &answer, err) < 0)
        return NULL;
    return client_parse(buffer_bytes(&answer), err);
}

int client_show(const struct client *client, struct api_call call, void (*print)(const json_t *),
                struct error *err)
{
    CLEANUP(buffer_free) struct buffer answer = {0};

    if (client_call(client, call, &answer, err) < 0)
        return -1;
    CLEANUP(release_json) json_t *parsed = client_parse(buffer_bytes(&answer), err);

    if (parsed == NULL)
        return -1;
    if (client->json)
        client_print_json(buffer_bytes(&answer));
    else
        print(parsed);
    return 0;
}

void client_print_json(struct bytes answer)
{
    const uint8_t *text = (const uint8_t *)answer.data;

    for (size_t i = 0; i < answer.size; i++) {
        if (text[i] == 0xc2 && i + 1 < answer.size && text[i + 1] <= 0x9f)
            printf("\\u%04x", text[++i]);
        else if (text[i] == 0x7f)
            fputs("\\u007f", stdout);
        else /* What is below a space can only be white space between a payload's tokens. */
            putchar(MAX(text[i], ' '));
    }
    putchar('\n');
    (void)fflush(stdout);
}

int client_target(const struct client *client, const char *prefix, const char *suffix,
                  struct buffer *target, struct error *err)
{
    const struct invocation *invocation = client->invocation;

    if (invocation->operands.count != 1 || invocation->operands.items[0][0] == '\0')
        return error_set(err, ERROR_INVALID, "%s takes one ID", invocation->command->name);
    buffer_append(target, bytes_of(prefix));
    percent_encode(target, bytes_of(invocation->operands.items[0]), "");
    buffer_append(target, bytes_of(suffix));
    return 0;
}

void target_add(struct buffer *target, const char *name, const char *value)
{
    if (value == NULL)
        return;
    buffer_printf(target, "%c%s=", bytes_contain(buffer_bytes(target), BYTES("?")) ? '&' : '?',
                  name);
    percent_encode(target, bytes_of(value), "");
}
