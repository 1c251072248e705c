/* `outrider run` and `outrider dev`: where all the parts are put together. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>

#include "base/memory.h"
#include "sidecar/api/dead_letter_routes.h"
#include "sidecar/api/message_routes.h"
#include "sidecar/api/openapi.h"
#include "sidecar/api/publish_routes.h"
#include "sidecar/api/subscription_routes.h"
#include "sidecar/api/transaction_routes.h"
#include "sidecar/cli/process.h"
#include "sidecar/cli/publishing.h"
#include "sidecar/console/console.h"
#include "sidecar/kafka/mock.h"
#include "sidecar/mirror/mirror.h"

enum {
    ADMIN_TIMEOUT_MS = 5000,
    PROBE_CONNECTIONS_MAX = 128,
    OPEN_FOLDERS_MAX = 8
};

struct sidecar {
    struct config config;
    struct http_settings probe_settings;
    struct http_server *api;
    struct http_server *probes;
    struct publishing publishing;
    struct subscriptions *subscriptions;
    struct outbox *outbox;
    struct sink_maker mirrors;
    struct kafka_admin *admin;
    struct shutdown_parts to_stop;
    uv_timer_t trimming;
    struct shutdown *shutdown;
    struct kafka_mock *mock;
    char *throwaway_journal;
};

static int open_listeners(uv_loop_t *loop, struct sidecar *sidecar, struct error *err)
{
    const struct config *config = &sidecar->config;
    struct http_listener api = {.address = config->listen, .token = config->token};
    struct http_listener probes = {.address = config->ops_listen, .unguarded = true};

    sidecar->api = http_server_new(loop, &config->http, &api, err);
    if (sidecar->api == NULL)
        return error_wrap(err, "listen");
    sidecar->probe_settings = config->http;
    sidecar->probe_settings.max_connections = PROBE_CONNECTIONS_MAX;
    sidecar->probes = http_server_new(loop, &sidecar->probe_settings, &probes, err);
    return sidecar->probes != NULL ? 0 : error_wrap(err, "ops_listen");
}

static int start_consuming(uv_loop_t *loop, struct sidecar *sidecar, struct error *err)
{
    const struct publishing *publishing = &sidecar->publishing;
    struct subscriptions_parts parts = {
        .loop = loop,
        .app = sidecar->config.kafka.app,
        .kafka = &sidecar->config.kafka,
        .park = dead_letters_park(publishing->dead_letters),
        .mirrors = sidecar->mirrors,
    };

    sidecar->subscriptions = subscriptions_new(sidecar->config.subscriptions, &parts, err);
    if (sidecar->subscriptions == NULL)
        return -1;
    dead_letters_start(publishing->dead_letters, publishing->publisher, sidecar->subscriptions);
    return 0;
}

static struct outbox *start_outbox(uv_loop_t *loop, const struct sidecar *sidecar)
{
    struct outbox_parts parts = {
        .loop = loop,
        .kafka = &sidecar->config.kafka,
        .limits = &sidecar->config.limits,
        .park = dead_letters_park(sidecar->publishing.dead_letters),
    };

    return outbox_new(&sidecar->config.outbox, &parts);
}

static void keep_pace(void *store)
{
    store_keep_pace(store);
}

static struct ops *add_routes(struct sidecar *sidecar)
{
    const struct config *config = &sidecar->config;
    const struct publishing *publishing = &sidecar->publishing;
    struct message_route_parts message_parts = {
        .publisher = publishing->publisher,
        .admin = sidecar->admin,
        .subscriptions = sidecar->subscriptions,
        .letters = publishing->dead_letters,
    };
    struct ops_parts ops_parts = {
        .app = config->kafka.app,
        .quiesce_timeout_ms = config->shutdown.timeout_ms,
        .api = sidecar->api,
        .probes = sidecar->probes,
        .store = publishing->store,
        .writer = publishing->writer,
        .publisher = publishing->publisher,
        .subscriptions = sidecar->subscriptions,
        .dead_letters = publishing->dead_letters,
        .outbox = sidecar->outbox,
        .transactions = publishing->transactions,
    };

    http_server_watch(sidecar->api, keep_pace, publishing->store);
    publish_routes_add(sidecar->api, publishing->publisher, &config->limits);
    message_routes_add(sidecar->api, &message_parts);
    subscription_routes_add(sidecar->api, sidecar->subscriptions, &config->limits);
    dead_letter_routes_add(sidecar->api, publishing->dead_letters, &config->limits);
    transaction_routes_add(sidecar->api, publishing->transactions, &config->limits);
    openapi_routes_add(sidecar->api);
    console_routes_add(sidecar->api);
    return ops_routes_add(&ops_parts);
}

static void announce(const struct sidecar *sidecar)
{
    const struct config *config = &sidecar->config;

    log_info("Outrider %s for %s, with its journal in %s", OUTRIDER_VERSION, config->kafka.app,
             config->journal.path);
    if (config->journal.ephemeral)
        log_info(
            "journal.ephemeral is true: each publish waits for Kafka, and delays and "
            "transactions are refused; set it to false if the journal's volume outlives the pod");
    log_info("listening on %s", http_server_address(sidecar->api));
    log_info("health and metrics on %s", http_server_address(sidecar->probes));
}

/* Returns once a signal has stopped it. */
static int serve(struct sidecar *sidecar, struct error *err)
{
    uv_loop_t *loop = uv_default_loop();

    sidecar->mirrors = mirror_maker(loop, &sidecar->config.kafka);
    sidecar->shutdown = shutdown_new(loop, &sidecar->config.shutdown, &sidecar->to_stop);
    if (publishing_open(loop, &sidecar->config, &sidecar->publishing, err) < 0 ||
        open_listeners(loop, sidecar, err) < 0 || start_consuming(loop, sidecar, err) < 0)
        return -1;
    sidecar->admin = kafka_admin_new(loop, &sidecar->config.kafka, ADMIN_TIMEOUT_MS);
    sidecar->outbox = start_outbox(loop, sidecar);
    sidecar->to_stop = (struct shutdown_parts){
        .ops = add_routes(sidecar),
        .api = sidecar->api,
        .subscriptions = sidecar->subscriptions,
        .outbox = sidecar->outbox,
        .dead_letters = sidecar->publishing.dead_letters,
        .publisher = sidecar->publishing.publisher,
        .transactions = sidecar->publishing.transactions,
        .store = sidecar->publishing.store,
    };
    process_return_memory(loop, &sidecar->trimming);
    announce(sidecar);
    uv_run(loop, UV_RUN_DEFAULT);
    log_info("stopped");
    return 0;
}

static enum exit_status fail_to_start(const struct error *err)
{
    log_error("cannot start: %s", err->message);
    return EXIT_FAILED;
}

static enum exit_status run(const struct invocation *invocation)
{
    struct sidecar sidecar = {0};
    struct error err;

    if (config_load(invocation, CONFIG_FOR_KAFKA, &sidecar.config, &err) < 0)
        process_exit(command_fail(EXIT_MISUSED, &err));
    if (serve(&sidecar, &err) < 0)
        process_exit(fail_to_start(&err));
    process_exit(EXIT_DONE);
}

/* What is only tried out must not be copied into a real cluster. */
static int mock_far_clusters(struct groups subscriptions, struct error *err)
{
    struct subscription_settings *items = subscriptions.items;

    for (struct subscription_settings *item = items; item < items + subscriptions.count; item++) {
        if (!subscription_is_mirror(item))
            continue;
        if (kafka_mock_start(&item->mirror.kafka, err) == NULL)
            return -1;
        log_info("mirror %s copies to an in-memory broker of its own, on %s", item->name,
                 kafka_brokers(&item->mirror.kafka));
    }
    return 0;
}

static int prepare_dev(struct sidecar *sidecar, struct error *err)
{
    const char *folder = bytes_of(getenv("TMPDIR")).size > 0 ? getenv("TMPDIR") : "/tmp";
    CLEANUP(release_memory) char *path = text_format("%s/outrider-dev-XXXXXX", folder);

    sidecar->mock = kafka_mock_start(&sidecar->config.kafka, err);
    if (sidecar->mock == NULL || mock_far_clusters(sidecar->config.subscriptions, err) < 0)
        return -1;
    if (mkdtemp(path) == NULL)
        return error_set(err, ERROR_IO,
                         "cannot make a journal in %s: %s; TMPDIR chooses the folder", folder,
                         strerror(errno));
    sidecar->config.journal.path = sidecar->throwaway_journal = text_copy(path);
    log_info("in-memory Kafka broker at %s", kafka_brokers(&sidecar->config.kafka));
    log_warning("this is dev mode, where nothing lasts: the broker and the journal end with the "
                "process");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static enum exit_status dev(const struct invocation *invocation)
{
    struct sidecar sidecar = {0};
    enum exit_status status = EXIT_DONE;
    struct error err;

    if (config_load(invocation, CONFIG_FOR_DEV, &sidecar.config, &err) < 0)
        process_exit(command_fail(EXIT_MISUSED, &err));
    if (prepare_dev(&sidecar, &err) < 0 || serve(&sidecar, &err) < 0)
        status = fail_to_start(&err);
    if (sidecar.throwaway_journal != NULL &&
        nftw(sidecar.throwaway_journal, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS) != 0)
        log_warning("cannot remove %s: %s", sidecar.throwaway_journal, strerror(errno));
    process_exit(status);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run the sidecar",
    .details =
        "It needs the application's name and the brokers, and it starts and accepts\n"
        "messages while Kafka is down. SIGTERM or SIGINT stops it within shutdown.timeout.\n\n"
        "  OUTRIDER_APP=billing OUTRIDER_BROKERS=kafka:9092 outrider run",
    .takes_settings = true,
    .run = run,
};

const struct command dev_command = {
    .name = "dev",
    .summary = "Run the sidecar with an in-memory Kafka, to try things out",
    .details = "It needs no settings, and uses neither journal.path nor those under \"kafka\".\n"
               "Nothing lasts: the broker and the journal end with the process.",
    .takes_settings = true,
    .run = dev,
};
