#include "sidecar/cli/config.h"

#include <stdlib.h>

#include "http/address.h"
#include "sidecar/deliver/settings.h"
#include "sidecar/message/route.h"

enum {
    APP_SIZE_MAX = 120
};

/* The name becomes part of a topic's and of the groups'. */
static int check_app(const char *name, const char *value, struct error *err)
{
    (void)name;
    if (strlen(value) > APP_SIZE_MAX || topic_check(bytes_of(value), err) < 0)
        return error_set(err, ERROR_INVALID,
                         "\"%.64s\" is not a name: use up to %d letters, digits, \".\", \"_\" and "
                         "\"-\"",
                         value, APP_SIZE_MAX);
    return 0;
}

static int check_token(const char *name, const char *value, struct error *err)
{
    (void)name;
    if (!http_value_is_valid(bytes_of(value)))
        return error_set(err, ERROR_INVALID, "it must be one line of printable ASCII");
    return 0;
}

static const struct setting rows[] = {
    {"app", SETTING_TEXT, offsetof(struct config, kafka.app), .check = check_app,
     .help = "The application's name, the same in all of its pods. Required, except by `dev`."},
    {"site", SETTING_TEXT, offsetof(struct config, site), .check = site_name_check,
     .help = "Where clusters are mirrored, the name of the one under `kafka`."},
    {"listen", SETTING_TEXT, offsetof(struct config, listen), "127.0.0.1:7600",
     .check = http_address_check,
     .help = "Where the API listens: `HOST:PORT` or `unix:PATH`. Off loopback it needs `token`."},
    {"ops_listen", SETTING_TEXT, offsetof(struct config, ops_listen), "127.0.0.1:7601",
     .check = http_address_check, .help = "Where the probes and the metrics are served."},
    {"token", SETTING_SECRET, offsetof(struct config, token), .check = check_token,
     .help = "If set, every call of the API needs `Authorization: Bearer TOKEN`."},
    {"kafka", SETTING_PROPERTIES, offsetof(struct config, kafka.properties),
     .check = kafka_property_check,
     .help = "librdkafka's properties, of which `bootstrap.servers` is required. One that would "
             "break a guarantee is refused."},
    {"journal", SETTING_GROUP, offsetof(struct config, journal), .table = &store_setting_table},
    {"publish", SETTING_GROUP, offsetof(struct config, publish), .table = &publisher_setting_table},
    {"subscriptions", SETTING_GROUPS, offsetof(struct config, subscriptions),
     .table = &subscription_setting_table},
    {"dead_letters", SETTING_GROUP, offsetof(struct config, dead_letters),
     .table = &dead_letter_setting_table},
    {"outbox", SETTING_GROUP, offsetof(struct config, outbox), .table = &outbox_setting_table},
    {"transactions", SETTING_GROUP, offsetof(struct config, transactions),
     .table = &transaction_setting_table},
    {"shutdown", SETTING_GROUP, offsetof(struct config, shutdown),
     .table = &shutdown_setting_table},
    {"limits", SETTING_GROUP, offsetof(struct config, limits),
     .table = &message_limits_setting_table},
    {"http", SETTING_GROUP, offsetof(struct config, http), .table = &http_setting_table},
    {"log.level", SETTING_CHOICE, offsetof(struct config, log_level), "info",
     .choices = (const char *const[]){"debug", "info", "warning", "error", NULL},
     .help = "The least important events that are logged."},
    {"log.format", SETTING_CHOICE, offsetof(struct config, log_format), "text",
     .choices = (const char *const[]){"text", "json", NULL},
     .help = "Either way, an event is one line on standard error."},
    {0},
};

const struct setting_table config_setting_table = {rows, sizeof(struct config)};

/* Manifests often set a variable to nothing where they mean to leave it out. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value != NULL && value[0] != '\0' ? value : NULL;
}

static void add_variable(struct settings_loader *loader, const char *name, const char *setting)
{
    if (variable(name) != NULL)
        settings_add_value(loader, name, setting, variable(name));
}

/* A container's disk is taken to die with it, until a setting says otherwise. */
static void add_defaults(struct settings_loader *loader, enum config_use use)
{
    const char *of_image = "OUTRIDER_DEFAULT_EPHEMERAL";

    if (use == CONFIG_FOR_DEV) {
        settings_add_default(loader, "the default", "app", "dev");
        return;
    }
    if (variable("KUBERNETES_SERVICE_HOST") != NULL)
        settings_add_default(loader, "the default", "journal.ephemeral", "true");
    if (variable(of_image) != NULL)
        settings_add_default(loader, of_image, "journal.ephemeral", variable(of_image));
}

static int add_file(struct settings_loader *loader, const struct invocation *invocation,
                    struct error *err)
{
    const char *path = NULL;

    for (size_t i = 0; i < invocation->options.count; i++) {
        if (strcmp(invocation->options.items[i].name, "--config") != 0)
            continue;
        if (path != NULL)
            return error_set(err, ERROR_INVALID, "give --config once, and add to it with --set");
        path = invocation->options.items[i].value;
    }
    if (path == NULL)
        path = variable("OUTRIDER_CONFIG");
    return path != NULL ? settings_add_file(loader, path, err) : 0;
}

static int add_sources(struct settings_loader *loader, const struct invocation *invocation,
                       enum config_use use, struct error *err)
{
    add_defaults(loader, use);
    if (add_file(loader, invocation, err) < 0)
        return -1;
    add_variable(loader, "OUTRIDER_APP", "app");
    if (variable("OUTRIDER_BROKERS") != NULL)
        settings_forget(loader, "kafka.metadata.broker.list"); /* Its other name. */
    add_variable(loader, "OUTRIDER_BROKERS", "kafka.bootstrap.servers");
    for (size_t i = 0; i < invocation->options.count; i++) {
        const struct property *option = &invocation->options.items[i];

        if (strcmp(option->name, "--set") == 0 &&
            settings_add_assignment(loader, option->value, err) < 0)
            return -1;
    }
    /* So a production file serves where its passwords are not at hand. */
    if (use != CONFIG_FOR_KAFKA)
        settings_leave_unread(loader, "kafka");
    if (use == CONFIG_FOR_OFFLINE || use == CONFIG_FOR_CLIENT)
        settings_forget(loader, "outbox.url");
    if (use != CONFIG_FOR_KAFKA && use != CONFIG_FOR_DEV)
        settings_forget(loader, "outbox.password");
    if (use == CONFIG_FOR_DEV)
        settings_forget(loader, "journal.path");
    return 0;
}

static int check_listeners(const struct config *config, struct error *err)
{
    struct http_address address;

    if (http_address_parse(config->listen, &address, err) < 0)
        return -1;
    if (config->token == NULL && !http_address_is_local(&address))
        return error_set(
            err, ERROR_INVALID,
            "listen: %s is open to the network, so it needs a token: set \"token\", or "
            "listen on 127.0.0.1",
            config->listen);
    return 0;
}

/* Dev mode would move a real database's rows to a broker that forgets them. */
static int check_outbox(struct outbox_settings *outbox, enum config_use use, struct error *err)
{
    bool is_local = false;

    if (outbox->url == NULL || (use != CONFIG_FOR_KAFKA && use != CONFIG_FOR_DEV))
        return 0;
    if (outbox_settings_check(outbox, &is_local, err) < 0)
        return -1;
    if (use == CONFIG_FOR_DEV && !is_local) {
        log_warning("the outbox is off: dev mode relays only from a database on this machine");
        outbox->url = NULL;
    }
    return 0;
}

static int check_together(const struct config *config, enum config_use use, struct error *err)
{
    if (use == CONFIG_FOR_CLIENT || use == CONFIG_FOR_SCHEMA)
        return 0;
    if (config->kafka.app == NULL)
        return error_set(err, ERROR_INVALID,
                         "\"app\" is missing: name the application in the settings file, in "
                         "OUTRIDER_APP, or with --set app=NAME");
    if (subscription_settings_check_all(config->subscriptions, config->kafka.app, err) < 0 ||
        subscription_settings_place(config->subscriptions, config->kafka.app, config->site, err) <
            0 ||
        check_listeners(config, err) < 0)
        return -1;
    if (use != CONFIG_FOR_KAFKA)
        return 0;
    if (bytes_trim(bytes_of(kafka_brokers(&config->kafka))).size == 0)
        return error_set(err, ERROR_INVALID,
                         "no brokers are set: put them in kafka.bootstrap.servers or in "
                         "OUTRIDER_BROKERS, or try \"outrider dev\", which needs none");
    if (kafka_settings_check(&config->kafka, err) < 0)
        return -1;
    return subscription_settings_check_mirrors(config->subscriptions, &config->kafka, err);
}

int config_load(const struct invocation *invocation, enum config_use use, struct config *out,
                struct error *err)
{
    struct settings_loader *loader = settings_loader_new();
    bool filled = add_sources(loader, invocation, use, err) == 0 &&
                  settings_fill(loader, &config_setting_table, out, err) == 0;

    out->loader = loader;
    if (!filled)
        return -1;
    log_configure(out->log_level, out->log_format);
    return check_together(out, use, err) < 0 ? -1 : check_outbox(&out->outbox, use, err);
}

void config_free(struct config *config)
{
    if (config->loader != NULL)
        settings_loader_free(config->loader);
}
