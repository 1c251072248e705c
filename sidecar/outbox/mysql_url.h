/* mysql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE&…, which MariaDB Connector/C cannot read by
 * itself. Errors never quote the URL. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum tls_mode {
    TLS_PREFERRED,
    TLS_DISABLED,
    TLS_VERIFY_IDENTITY,
};

/* Texts are decoded, and NULL where the URL has none. */
struct mysql_url {
    char *user;
    char *password;
    char *host;
    char *database;
    char *socket;
    char *ca;
    char *certificate;
    char *key;
    unsigned port;
    enum tls_mode tls;
    bool names_tls_mode;
};

/* `rest` follows the "://". `*out` must be zeroed, and freed even after a failure. */
int mysql_url_parse(struct bytes rest, struct mysql_url *out, struct error *err);
void mysql_url_free(struct mysql_url *url);
