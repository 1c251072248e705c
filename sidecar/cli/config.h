/* All of Outrider's settings, and where they come from. Only the commands see them together. */
#pragma once

#include "base/log.h"
#include "base/settings_loader.h"
#include "http/server.h"
#include "sidecar/cli/command.h"
#include "sidecar/cli/shutdown.h"
#include "sidecar/deadletter/dead_letters.h"
#include "sidecar/message/limits.h"
#include "sidecar/outbox/settings.h"
#include "sidecar/publish/publisher.h"
#include "sidecar/transaction/transactions.h"

struct config {
    struct kafka_settings kafka; /* With the application's name. */
    const char *site;
    const char *listen;
    const char *ops_listen;
    const char *token;
    struct store_settings journal;
    struct publisher_settings publish;
    struct dead_letter_settings dead_letters;
    struct groups subscriptions;
    struct outbox_settings outbox;
    struct transaction_settings transactions;
    struct shutdown_settings shutdown;
    struct message_limits limits;
    struct http_settings http;
    enum log_level log_level;
    enum log_format log_format;

    struct settings_loader *loader; /* Owns the texts and lists above. */
};

extern const struct setting_table config_setting_table;

/* What a command needs of the settings. Only the first needs the secrets under `kafka`. */
enum config_use {
    CONFIG_FOR_KAFKA,   /* The application's name and the brokers. */
    CONFIG_FOR_OFFLINE, /* The name alone. */
    CONFIG_FOR_DEV,     /* Nothing. The journal's path is not read. */
    CONFIG_FOR_SCHEMA,  /* Nothing, but it reads the outbox's URL. */
    CONFIG_FOR_CLIENT,  /* Nothing: it only calls a running sidecar. */
};

/* Reads the file, the environment and the arguments, and sets up the log as they say. The caller
 * frees `*out`, also after a failure. */
int config_load(const struct invocation *invocation, enum config_use use, struct config *out,
                struct error *err);
void config_free(struct config *config);
