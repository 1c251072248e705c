#include "sidecar/outbox/settings.h"

#include "sidecar/outbox/driver.h"

enum {
    NAME_SIZE_MAX = 63 /* PostgreSQL would cut a longer one without a word. */
};

static const struct {
    const char *name;
    enum outbox_dialect dialect;
} schemes[] = {
    {"postgresql", OUTBOX_POSTGRESQL}, {"postgres", OUTBOX_POSTGRESQL}, {"mysql", OUTBOX_MYSQL},
    {"mariadb", OUTBOX_MYSQL},         {"mysql2", OUTBOX_MYSQL},        {"trilogy", OUTBOX_MYSQL},
};

bool outbox_dialect_parse(struct bytes name, enum outbox_dialect *out)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (bytes_equal_any_case(name, bytes_of(schemes[i].name))) {
            *out = schemes[i].dialect;
            return true;
        }
    }
    return false;
}

const char *outbox_dialect_name(enum outbox_dialect dialect)
{
    return dialect == OUTBOX_POSTGRESQL ? "postgresql" : "mysql";
}

static bool read_scheme(const char *url, enum outbox_dialect *out)
{
    struct bytes rest = bytes_trim(bytes_of(url));

    return outbox_dialect_parse(bytes_split(&rest, ':'), out) &&
           bytes_start_with(rest, BYTES("//"));
}

enum outbox_dialect outbox_dialect_of(const struct outbox_settings *settings)
{
    enum outbox_dialect dialect = OUTBOX_POSTGRESQL;

    read_scheme(settings->url, &dialect);
    return dialect;
}

static int check_url(const char *name, const char *url, struct error *err)
{
    enum outbox_dialect dialect;

    (void)name;
    if (!read_scheme(url, &dialect))
        return error_set(err, ERROR_INVALID, "it must start with postgresql:// or mysql://");
    const char *address = strstr(url, "//") + 2;
    const char *last_at = strrchr(address, '@');

    /* Part of the password would be taken for a host or a database, which errors name. */
    if (last_at != NULL && address + strcspn(address, "@/?") != last_at)
        return error_set(
            err, ERROR_INVALID,
            "it is unclear where the password ends: write \"@\" as %%40, \"/\" as %%2F "
            "and \"?\" as %%3F, or put the password in outbox.password");
    return 0;
}

static int check_table(const char *name, const char *table, struct error *err)
{
    struct bytes rest = bytes_of(table);

    (void)name;
    for (int part = 1; !bytes_is_null(rest); part++) {
        size_t size = bytes_split(&rest, '.').size;

        if (part > 2 || size == 0 || size > NAME_SIZE_MAX)
            return error_set(err, ERROR_INVALID,
                             "write TABLE or SCHEMA.TABLE, without quotes, each name of 1 to %d "
                             "bytes",
                             NAME_SIZE_MAX);
    }
    return 0;
}

static const struct setting rows[] = {
    {"url", SETTING_SECRET, offsetof(struct outbox_settings, url), .check = check_url,
     .help = "The database whose outbox table is relayed: `postgresql://…` or `mysql://…`."},
    {"password", SETTING_SECRET, offsetof(struct outbox_settings, password),
     .help = "Replaces the URL's password, and needs no percent-encoding."},
    {"table", SETTING_TEXT, offsetof(struct outbox_settings, table), "outbox", .check = check_table,
     .help = "`TABLE` or `SCHEMA.TABLE`, exactly as the database spells it."},
    {"poll_interval", SETTING_DURATION, offsetof(struct outbox_settings, poll_interval_ms), "50ms",
     "1ms", "1m", .help = "How often the relay looks for rows, unless a trigger tells it of them."},
    {"lock_timeout", SETTING_DURATION, offsetof(struct outbox_settings, lock_timeout_ms), "5s",
     "1s", "5m", .help = "How long a relay that is frozen or cut off keeps the lock."},
    {"max_row_size", SETTING_SIZE, offsetof(struct outbox_settings, max_row_size), "8MiB", "1KiB",
     "512MiB",
     .help = "A larger row is never loaded whole: it becomes dead letters of 2 MiB each."},
    {0},
};

const struct setting_table outbox_setting_table = {rows, sizeof(struct outbox_settings)};

int outbox_settings_check(const struct outbox_settings *settings, bool *is_local, struct error *err)
{
    const struct driver *driver = driver_for(settings, err);

    if (driver == NULL || driver->check_url(settings, is_local, err) < 0)
        return error_wrap(err, "outbox.url");
    return 0;
}
