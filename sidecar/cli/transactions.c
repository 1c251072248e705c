/* `outrider transactions …`: list, inspect and settle the transactions of the running sidecar. */
#include "sidecar/cli/client.h"
#include "sidecar/cli/table.h"

enum {
    ANSWER_TIMEOUT_MS = 30000
};

static const struct column list_columns[] = {
    {"ID", "id"},
    {"TYPE", "type"},
    {"STATE", "state"},
    {"BEGUN", "created_at", CELL_AGE},
    {"ERROR", "error", CELL_BRIEF},
    {0},
};

static const struct column overview[] = {
    {"Id", "id"},
    {"Type", "type"},
    {"State", "state"},
    {"Error", "error"},
    {"Decision", "decision"},
    {"Decided by", "decided_by"},
    {"Begun", "created_at"},
    {"Times out", "timeout_at"},
    {"Decided", "decided_at"},
    {"Ended", "ended_at"},
    {"Note", "note"},
    {0},
};

static const struct column call_columns[] = {
    {"STEP", "step"},
    {"OP", "op"},
    {"TARGET", "url"},
    {"STATE", "state"},
    {"ATTEMPTS", "attempts", CELL_NUMBER},
    {"NEXT ATTEMPT", "next_attempt_at"},
    {"ERROR", "error"},
    {0},
};

static const struct column result_columns[] = {{"STEP", "name"}, {"RESULT", "result"}, {0}};

static void print_list(const json_t *page)
{
    const char *next = json_string_value(member_at(page, "next"));

    table_print(list_columns, member_at(page, "transactions"));
    if (json_array_size(member_at(page, "transactions")) == 0)
        command_note("no transactions");
    if (next != NULL)
        command_note("more follow: add --cursor '%s'", next);
}

static void add_calls(json_t *rows, const json_t *step)
{
    size_t at;
    json_t *call;

    json_array_foreach(member_at(step, "calls"), at, call)
    {
        json_t *row = json_copy(call);

        json_object_set(row, "step", json_object_get(step, "name"));
        json_object_set(row, "url", json_object_get(call, "topic")); /* If it has one. */
        json_array_append_new(rows, row);
    }
}

static void add_result(json_t *rows, const json_t *step)
{
    static const char *const forms[] = {"result", "result_text", "result_base64"};

    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        json_t *result = json_object_get(step, forms[i]);

        if (result != NULL && !bytes_equal(json_bytes(result), BYTES("null")))
            json_array_append_new(rows, json_pack("{sO sO}", "name", json_object_get(step, "name"),
                                                  "result", result));
    }
}

static void print_transaction(const json_t *transaction)
{
    CLEANUP(release_json) json_t *calls = json_array();
    CLEANUP(release_json) json_t *results = json_array();
    size_t at;
    json_t *step;

    json_array_foreach(member_at(transaction, "steps"), at, step)
    {
        add_calls(calls, step);
        add_result(results, step);
    }
    fields_print(overview, transaction);
    section_print("Calls", call_columns, calls);
    section_print("Results", result_columns, results);
}

static int list(const struct client *client, struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};

    buffer_append(&target, BYTES("/v1/transactions"));
    target_add(&target, "state", invocation_value(client->invocation, "--state"));
    target_add(&target, "limit", invocation_value(client->invocation, "--limit"));
    target_add(&target, "cursor", invocation_value(client->invocation, "--cursor"));
    return client_show(client, (struct api_call){"GET", buffer_text(&target)}, print_list, err);
}

static int call_one(const struct client *client, const char *suffix, struct api_call call,
                    struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    uint64_t wait_ms = 0;

    if (client_target(client, "/v1/transactions/", suffix, &target, err) < 0 ||
        invocation_duration(client->invocation, "--wait", &wait_ms, err) < 0)
        return -1;
    target_add(&target, "wait", invocation_value(client->invocation, "--wait"));
    call.target = buffer_text(&target);
    call.timeout_ms = wait_ms + ANSWER_TIMEOUT_MS;
    return client_show(client, call, print_transaction, err);
}

static int show(const struct client *client, struct error *err)
{
    return call_one(client, "", (struct api_call){"GET"}, err);
}

static int commit(const struct client *client, struct error *err)
{
    return call_one(client, "/commit", (struct api_call){"POST"}, err);
}

static int roll_back(const struct client *client, struct error *err)
{
    return call_one(client, "/rollback", (struct api_call){"POST"}, err);
}

static int retry(const struct client *client, struct error *err)
{
    return call_one(client, "/retry", (struct api_call){"POST"}, err);
}

static int resolve(const struct client *client, struct error *err)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    struct bytes outcome = bytes_of(invocation_value(client->invocation, "--outcome"));
    struct bytes note = bytes_of(invocation_value(client->invocation, "--note"));
    struct bytes calls = bytes_of(invocation_value(client->invocation, "--calls"));

    json_append(&body, json_pack("{so so so}", "outcome", json_readable(outcome), "calls",
                                 json_readable(calls), "note", json_readable(note)));
    return call_one(client, "/resolve",
                    (struct api_call){"POST", NULL, "application/json", buffer_bytes(&body)}, err);
}

static const char wait_help[] = "Wait up to this long for the transaction to end";
static const struct command_option waiting[] = {{"--wait", "DURATION", wait_help}, {0}};

const struct command transactions_list_command = {
    .name = "transactions list",
    .summary = "List this pod's transactions",
    .details =
        "Stuck ones come first, then the other open ones, and the newest first in each state.",
    .options =
        (const struct command_option[]){
            {"--state", "STATE",
             "open, prepared, running, undoing, stuck, committed or rolled_back"},
            {"--limit", "COUNT", "List at most so many (default: 100)"},
            {"--cursor", "CURSOR", "Go on where an earlier list ended"},
            {0},
        },
    .work = list,
};

const struct command transactions_show_command = {
    .name = "transactions show",
    .operands = "ID",
    .summary = "Show a transaction, step by step",
    .details = "Each call with its attempts and its last error, and each step's result.",
    .options = waiting,
    .work = show,
};

const struct command transactions_commit_command = {
    .name = "transactions commit",
    .operands = "ID",
    .summary = "Commit a prepared transaction",
    .details = "It does what the application's own commit does.",
    .options = waiting,
    .work = commit,
};

const struct command transactions_rollback_command = {
    .name = "transactions rollback",
    .operands = "ID",
    .summary = "Roll back an undecided transaction",
    .details = "Every step that may have run is undone.",
    .options = waiting,
    .work = roll_back,
};

const struct command transactions_retry_command = {
    .name = "transactions retry",
    .operands = "ID",
    .summary = "Retry a transaction's failing calls now",
    .details = "For a participant that has been mended. They would be retried later anyway.",
    .options = waiting,
    .work = retry,
};

const struct command transactions_resolve_command = {
    .name = "transactions resolve",
    .operands = "ID",
    .summary = "Say that a stuck call's work was done by hand",
    .details = "The stuck calls count as done, and the transaction goes on from there.\n"
               "An undecided one needs --outcome; with rollback it is undone as usual.",
    .options =
        (const struct command_option[]){
            {"--outcome", "OUTCOME", "commit or rollback"},
            {"--calls", "LIST", "Refuse if any but these are stuck, as in 'cancel 01, cancel 02'"},
            {"--note", "TEXT", "Kept with the transaction: what was done, and why"},
            {"--wait", "DURATION", wait_help},
            {0},
        },
    .work = resolve,
};
