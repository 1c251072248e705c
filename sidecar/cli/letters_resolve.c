/* `outrider dead-letters replay` and `discard`, of one letter or by filter. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/cli/letter_options.h"
#include "sidecar/cli/table.h"

enum {
    POLL_MS = 100
};

struct action {
    const char *verb;
    const char *past;
    const char *method; /* For one letter, with what follows its id in the path. */
    const char *suffix;
};

static const struct action replaying = {"replay", "replayed", "POST", "/replay"};
static const struct action discarding = {"discard", "discarded", "DELETE", ""};

static bool has(const struct client *client, const char *option)
{
    return invocation_value(client->invocation, option) != NULL;
}

/* Releases `answer`. */
static void print_json(json_t *answer)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    json_append(&text, answer);
    client_print_json(buffer_bytes(&text));
}

static int resolve_one(const struct client *client, const struct action *action, struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    const char *id = client->invocation->operands.items[0];

    if (letter_filters_add(client->invocation, NULL, &target) || has(client, "--all") ||
        has(client, "--dry-run") || has(client, "--rate"))
        return error_set(err, ERROR_INVALID,
                         "an ID goes without filters, --all, --dry-run and --rate");
    if (client_target(client, "/v1/dead-letters/", action->suffix, &target, err) < 0 ||
        client_call(client, (struct api_call){action->method, buffer_text(&target)}, &answer, err) <
            0)
        return -1;
    if (client->json && action == &replaying)
        client_print_json(buffer_bytes(&answer));
    else if (client->json)
        print_json(json_pack("{ss sb}", "id", id, "discarded", true));
    else if (action == &replaying)
        command_say("%s is being replayed, and stays listed until that succeeds", id);
    else
        command_say("%s is discarded", id);
    return 0;
}

static int confirm(const struct action *action, intmax_t count, struct error *err)
{
    char reply[16] = "";

    if (!isatty(STDIN_FILENO))
        return error_set(err, ERROR_INVALID, "this would %s %jd dead letters: add --yes to do it",
                         action->verb, count);
    fprintf(stderr, "Really %s %jd dead letters? [y/N] ", action->verb, count);
    struct bytes word =
        bytes_trim(bytes_of(fgets(reply, sizeof(reply), stdin) != NULL ? reply : ""));

    if (bytes_equal_any_case(word, BYTES("y")) || bytes_equal_any_case(word, BYTES("yes")))
        return 0;
    return error_set(err, ERROR_REFUSED, "nothing was %s", action->past);
}

/* Replaces `*job` until it has ended. */
static int follow(const struct client *client, json_t **job, struct error *err)
{
    const char *id = json_string_value(member_at(*job, "id"));
    CLEANUP(release_memory) char *target = text_format("/v1/dead-letters/jobs/%s", id);
    struct progress progress = {0};

    while (bytes_equal(json_bytes(member_at(*job, "state")), BYTES("running"))) {
        uv_sleep(POLL_MS);
        json_decref(*job);
        *job = client_ask(client, (struct api_call){"GET", target}, err);
        if (*job == NULL)
            return error_wrap(err, "lost sight of the job");
        progress_tell(&progress, "%jd of %jd done, %jd failed", member_number(*job, "done"),
                      member_number(*job, "matched"), member_number(*job, "failed"));
    }
    return 0;
}

static int judge(const json_t *job, struct error *err)
{
    const char *state = json_string_value(member_at(job, "state"));
    const char *why = json_string_value(member_at(job, "last_error"));
    intmax_t left = member_number(job, "matched") - member_number(job, "done");

    if (left == 0)
        return 0;
    return error_set(err, ERROR_REFUSED, "the job is %s, and did not resolve %jd%s%s", state, left,
                     why != NULL ? "; the last error: " : "", why != NULL ? why : "");
}

static int run_job(const struct client *client, const struct action *action, const char *target,
                   struct error *err)
{
    CLEANUP(release_json) json_t *job = client_ask(client, (struct api_call){"POST", target}, err);
    bool waits = !has(client, "--no-wait");

    if (job == NULL || (waits && follow(client, &job, err) < 0))
        return -1;
    if (client->json)
        print_json(json_incref(job));
    else if (waits)
        command_say("%jd of %jd %s, %jd failed, %jd skipped", member_number(job, "done"),
                    member_number(job, "matched"), action->past, member_number(job, "failed"),
                    member_number(job, "skipped"));
    else
        command_say("job %s began with %jd", json_string_value(member_at(job, "id")),
                    member_number(job, "matched"));
    return waits ? judge(job, err) : 0;
}

static int report_count(const struct client *client, const struct action *action, intmax_t matched)
{
    if (client->json)
        print_json(json_pack("{ss sb sI}", "action", action->verb, "dry_run", true, "matched",
                             (json_int_t)matched));
    else
        command_say("%jd dead letters match, and none was %s", matched, action->past);
    return 0;
}

/* A job ends at the newest letter counted, so none that comes meanwhile is taken unasked. */
static int resolve_many(const struct client *client, const struct action *action, struct error *err)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    int64_t newest_ms = 0;

    buffer_append(&target, BYTES("/v1/dead-letters?limit=1"));
    if (!letter_filters_add(client->invocation, NULL, &target) && !has(client, "--all"))
        return error_set(err, ERROR_INVALID, "say which to %s: an ID, a filter, or --all",
                         action->verb);
    CLEANUP(release_json)
    json_t *page = client_ask(client, (struct api_call){"GET", buffer_text(&target)}, err);
    const json_t *newest = json_array_get(member_at(page, "dead_letters"), 0);
    intmax_t matched = member_number(page, "total");

    if (page == NULL)
        return -1;
    if (has(client, "--dry-run") ||
        !time_parse(json_bytes(member_at(newest, "dead_at")), &newest_ms))
        return report_count(client, action, matched);
    if (!has(client, "--yes") && confirm(action, matched, err) < 0)
        return -1;
    target.size = 0;
    buffer_printf(&target, "/v1/dead-letters/%s", action->verb);
    letter_filters_add(client->invocation, time_format(newest_ms + 1).text, &target);
    target_add(&target, "rate", invocation_value(client->invocation, "--rate"));
    return run_job(client, action, buffer_text(&target), err);
}

static int resolve(const struct client *client, const struct action *action, struct error *err)
{
    return client->invocation->operands.count > 0 ? resolve_one(client, action, err)
                                                  : resolve_many(client, action, err);
}

static int replay(const struct client *client, struct error *err)
{
    return resolve(client, &replaying, err);
}

static int discard(const struct client *client, struct error *err)
{
    return resolve(client, &discarding, err);
}

static const struct command_option options[] = {
    LETTER_FILTER_OPTIONS,
    {"--all", NULL, "Every dead letter"},
    {"--dry-run", NULL, "Only count those that match"},
    {"--yes", NULL, "Do not ask to confirm the count; scripts need this"},
    {"--rate", "NUMBER", "At most this many letters a second"},
    {"--no-wait", NULL, "Start the job, and do not follow it"},
    {0},
};

const struct command letters_replay_command = {
    .name = "dead-letters replay",
    .operands = "[ID]",
    .summary = "Deliver dead letters again",
    .details =
        "Takes one ID, or filters. With filters it asks to confirm the count, follows the job\n"
        "and exits with 1 unless every letter succeeded. The job outlives this command.",
    .options = options,
    .work = replay,
};

const struct command letters_discard_command = {
    .name = "dead-letters discard",
    .operands = "[ID]",
    .summary = "Delete dead letters for good",
    .details =
        "Takes one ID, or filters. With filters it asks to confirm the count, and follows the\n"
        "job. The job outlives this command.",
    .options = options,
    .work = discard,
};
