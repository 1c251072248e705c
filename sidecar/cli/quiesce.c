/* `outrider quiesce`: tells the running sidecar to stop consuming. */
#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/cli/api_call.h"

static enum exit_status run(const struct invocation *invocation)
{
    CLEANUP(config_free) struct config config = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct error err;

    if (config_load(invocation, CONFIG_FOR_CLIENT, &config, &err) < 0)
        return command_fail(EXIT_MISUSED, &err);
    uint64_t timeout_ms = config.shutdown.timeout_ms;
    if (invocation_duration(invocation, "--timeout", &timeout_ms, &err) < 0)
        return command_fail(EXIT_MISUSED, &err);

    CLEANUP(release_memory)
    char *target = text_format("/v1/quiesce?timeout=%jums", (uintmax_t)timeout_ms);
    struct api_call call = {"POST", target, .timeout_ms = timeout_ms + 5 * SECOND_MS};
    if (api_call(&config, &call, &answer, &err) < 0)
        return command_fail(exit_status_of(&err), &err);
    command_say("quiesced: nothing more is delivered, and publishing stays open");
    return EXIT_DONE;
}

const struct command quiesce_command = {
    .name = "quiesce",
    .summary = "Make the running sidecar stop consuming, as a preStop hook",
    .details =
        "The sidecar finishes its calls in flight, commits, and leaves its groups until its\n"
        "next start. Publishing stays open. The settings \"listen\" and \"token\" say how to\n"
        "reach it.",
    .takes_settings = true,
    .options =
        (const struct command_option[]){
            {"--timeout", "DURATION",
             "Cut the calls still in flight after this long (default: shutdown.timeout)"},
            {0},
        },
    .run = run,
};
