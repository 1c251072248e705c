/* The settings under `outbox`. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/settings.h"

struct outbox_settings {
    const char *url; /* NULL if there is no outbox. */
    const char *password;
    const char *table;
    uint64_t poll_interval_ms;
    uint64_t lock_timeout_ms;
    uint64_t max_row_size;
};

extern const struct setting_table outbox_setting_table;

enum outbox_dialect {
    OUTBOX_POSTGRESQL,
    OUTBOX_MYSQL,
};

/* `name` is a URL's scheme, in any of its usual spellings. */
bool outbox_dialect_parse(struct bytes name, enum outbox_dialect *out);
const char *outbox_dialect_name(enum outbox_dialect dialect);

/* The URL must be set. */
enum outbox_dialect outbox_dialect_of(const struct outbox_settings *settings);

/* Checks, without using the network, that this build has the driver and that the driver can read
 * the URL. Says whether the database is on this machine. */
int outbox_settings_check(const struct outbox_settings *settings, bool *is_local,
                          struct error *err);
