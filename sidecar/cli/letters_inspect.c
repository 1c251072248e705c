/* `outrider dead-letters list`, `summary` and `show`. */
#include <stdio.h>
#include <unistd.h>

#include "base/encoding.h"
#include "sidecar/cli/letter_options.h"
#include "sidecar/cli/table.h"

static const struct column list_columns[] = {
    {"ID", "id"},
    {"DEAD", "dead_at", CELL_AGE},
    {"SUBSCRIPTION", "subscription"},
    {"TOPIC", "topic"},
    {"KEY", "key", CELL_BRIEF},
    {"ATTEMPTS", "attempts", CELL_NUMBER},
    {"ERROR", "error", CELL_BRIEF},
    {0},
};

static const struct column group_columns[] = {
    {"COUNT", "count", CELL_NUMBER},
    {"GROUP", "id"},
    {"SUBSCRIPTION", "subscription"},
    {"TOPIC", "topic"},
    {"OLDEST", "oldest", CELL_AGE},
    {"NEWEST", "newest", CELL_AGE},
    {"ERROR", "error"},
    {0},
};

static const struct column letter_fields[] = {
    {"Id", "id"},
    {"Error", "error"},
    {"Dead at", "dead_at"},
    {"Source", "source"},
    {"Subscription", "subscription"},
    {"Topic", "topic"},
    {"Partition", "partition"},
    {"Offset", "offset"},
    {"Message id", "message.id"},
    {"Key", "message.key"},
    {"Key in base64", "message.key_base64"},
    {"Size", "size", CELL_SIZE},
    {"Attempts", "attempts"},
    {"Replays", "replays"},
    {0},
};

static const struct column history_columns[] = {
    {"ATTEMPT", "attempt", CELL_NUMBER},
    {"REPLAY", "replay", CELL_NUMBER},
    {"AT", "at"},
    {"ERROR", "error", CELL_BRIEF},
    {"ANSWER", "body"},
    {0},
};

static void print_page(const json_t *page)
{
    const json_t *letters = member_at(page, "dead_letters");
    const char *next = json_string_value(member_at(page, "next"));

    table_print(list_columns, letters);
    if (json_array_size(letters) == 0)
        command_note("No dead letters.");
    else if (next != NULL)
        command_note("%zu of %jd. For the next page, add: --cursor %s", json_array_size(letters),
                     member_number(page, "total"), next);
}

static void print_groups(const json_t *summary)
{
    table_print(group_columns, member_at(summary, "groups"));
    if (member_number(summary, "total") == 0)
        command_note("No dead letters.");
    else if (member_number(summary, "others") > 0)
        command_note("%jd more are in other groups.", member_number(summary, "others"));
}

static int search(const struct client *client, const char *path, void (*print)(const json_t *),
                  struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};

    buffer_append(&target, bytes_of(path));
    letter_filters_add(client->invocation, NULL, &target);
    target_add(&target, "limit", invocation_value(client->invocation, "--limit"));
    target_add(&target, "cursor", invocation_value(client->invocation, "--cursor"));
    return client_show(client, (struct api_call){"GET", buffer_text(&target)}, print, err);
}

static int list(const struct client *client, struct error *err)
{
    return search(client, "/v1/dead-letters", print_page, err);
}

static int summarize(const struct client *client, struct error *err)
{
    return search(client, "/v1/dead-letters/summary", print_groups, err);
}

/* A value keeps its quotes, which tell null and "null" apart. */
static void print_headers(const json_t *headers)
{
    if (json_array_size(headers) > 0)
        puts("\nHeaders");
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        const json_t *name = member_at(header, "name");
        const json_t *value = member_at(header, "value");
        CLEANUP(buffer_free) struct buffer line = {0};

        buffer_append(&line, name != NULL ? BYTES("") : BYTES("base64 "));
        printable_append(&line, json_bytes(name != NULL ? name : member_at(header, "name_base64")));
        buffer_append(&line, value != NULL ? BYTES(": ") : BYTES(": base64 "));
        printable_append(&line, json_bytes(value != NULL ? value : member_at(header, "base64")));
        puts(buffer_text(&line));
    }
}

static void print_payload(const json_t *message)
{
    static const struct column forms[] = {
        {"Value (JSON)", "value"}, {"Value (text)", "text"}, {"Value (base64)", "base64"}};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const json_t *payload = member_at(message, forms[i].path);

        if (payload != NULL) {
            printf("\n%s\n", forms[i].heading);
            text_print(json_bytes(payload));
            return;
        }
    }
    puts("\nThe value is null: a tombstone.");
}

static void print_letter(const json_t *letter)
{
    fields_print(letter_fields, letter);
    section_print("History", history_columns, member_at(letter, "history"));
    print_headers(member_at(letter, "message.headers"));
    print_payload(member_at(letter, "message"));
}

static int write_value(const struct client *client, struct api_call call, struct error *err)
{
    CLEANUP(buffer_free) struct buffer value = {0};

    if (client->json)
        return error_set(err, ERROR_INVALID, "give --value or --json, not both");
    if (client_call(client, call, &value, err) < 0)
        return -1;
    if (isatty(STDOUT_FILENO))
        text_print(buffer_bytes(&value));
    else
        (void)fwrite(buffer_bytes(&value).data, 1, value.size, stdout);
    return 0;
}

static int show(const struct client *client, struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    bool only_value = invocation_value(client->invocation, "--value") != NULL;

    if (client_target(client, "/v1/dead-letters/", only_value ? "/value" : "", &target, err) < 0)
        return -1;
    struct api_call call = {"GET", buffer_text(&target)};

    return only_value ? write_value(client, call, err)
                      : client_show(client, call, print_letter, err);
}

const struct command letters_list_command = {
    .name = "dead-letters list",
    .summary = "List dead letters, newest first",
    .details = "They are those of the whole application, whichever pod you ask.",
    .options =
        (const struct command_option[]){
            LETTER_FILTER_OPTIONS,
            {"--limit", "NUMBER", "Letters on a page (default: 100, at most 1000)"},
            {"--cursor", "CURSOR", "Go on where an earlier page ended"},
            {0},
        },
    .work = list,
};

const struct command letters_summary_command = {
    .name = "dead-letters summary",
    .summary = "Count dead letters by error",
    .details = "A group is one error, subscription and topic. The largest comes first.",
    .options =
        (const struct command_option[]){
            LETTER_FILTER_OPTIONS,
            {"--limit", "NUMBER", "Groups to show (default: 100, at most 1000)"},
            {0},
        },
    .work = summarize,
};

const struct command letters_show_command = {
    .name = "dead-letters show",
    .operands = "ID",
    .summary = "Show a dead letter with its history, headers and value",
    .details = "Control characters are shown as escapes, such as \\x1b.",
    .options =
        (const struct command_option[]){
            {"--value", NULL, "Write only the value: to a file or a pipe, byte for byte"},
            {0},
        },
    .work = show,
};
