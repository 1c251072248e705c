#include "sidecar/outbox/driver.h"

const struct driver *driver_for(const struct outbox_settings *settings, struct error *err)
{
    static const struct {
        const struct driver *driver;
        const char *database;
        const char *needs;
    } builds[] = {
        [OUTBOX_POSTGRESQL] =
            {
#ifdef OUTRIDER_POSTGRESQL
                .driver = &postgresql_driver,
#endif
                .database = "PostgreSQL",
                .needs = "libpq (libpq-dev) and -DOUTRIDER_POSTGRESQL=ON"},
        [OUTBOX_MYSQL] =
            {
#ifdef OUTRIDER_MYSQL
                .driver = &mariadb_driver,
#endif
                .database = "MySQL and MariaDB",
                .needs = "MariaDB Connector/C (libmariadb-dev) and -DOUTRIDER_MYSQL=ON"},
    };
    enum outbox_dialect dialect = outbox_dialect_of(settings);

    if (builds[dialect].driver == NULL)
        error_set(err, ERROR_INVALID, "this build has no driver for %s: build it again with %s",
                  builds[dialect].database, builds[dialect].needs);
    return builds[dialect].driver;
}

struct bytes driver_url_rest(const struct outbox_settings *settings)
{
    return bytes_trim(bytes_of(strstr(settings->url, "://") + 3));
}

bool driver_host_is_local(const char *host)
{
    return host == NULL || host[0] == '\0' || host[0] == '/' || strcmp(host, "localhost") == 0 ||
           strcmp(host, "127.0.0.1") == 0 || strcmp(host, "::1") == 0;
}

void driver_keep_number(void *context, const struct cell *cells)
{
    *(int64_t *)context = cells[0].number;
}
