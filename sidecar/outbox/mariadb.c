/* The driver for MariaDB and MySQL, on MariaDB Connector/C. */
#include <errmsg.h>
#include <inttypes.h>
#include <mysql.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/outbox/driver.h"
#include "sidecar/outbox/mysql_url.h"
#include "sidecar/outbox/schema.h"

struct mariadb {
    struct session session;
    MYSQL *connection;
};

static const struct phrases phrases = {
    .topic = "CAST(CONVERT(COALESCE(LEFT(topic, 250), '') USING utf8mb4) AS BINARY)",
    .key = "message_key",
    .payload = "payload",
    .headers = "headers",
    .created_us = "GREATEST(COALESCE(TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', "
                  "created_at), 0), 0)",
    .length = "CHAR_LENGTH",
    .ids_begin = "id IN (",
    .ids_end = ")",
};

static struct mariadb *own(struct session *session)
{
    return CONTAINER_OF(session, struct mariadb, session);
}

static int check_url(const struct outbox_settings *settings, bool *is_local, struct error *err)
{
    CLEANUP(mysql_url_free) struct mysql_url url = {0};

    if (mysql_url_parse(driver_url_rest(settings), &url, err) < 0)
        return -1;
    *is_local = driver_host_is_local(url.host);
    return 0;
}

static int fail(MYSQL *connection, struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "%s", mysql_error(connection));
}

static void give_rows(MYSQL_RES *result, cells_fn *each, void *context)
{
    const MYSQL_FIELD *fields = mysql_fetch_fields(result);
    unsigned columns = mysql_num_fields(result);
    struct cell cells[COLUMNS_MAX];

    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;) {
        const unsigned long *sizes = mysql_fetch_lengths(result);

        for (unsigned i = 0; i < columns; i++) {
            bool is_number = row[i] != NULL && IS_NUM(fields[i].type);

            cells[i] = (struct cell){bytes_at(row[i], sizes[i]),
                                     is_number ? strtoll(row[i], NULL, 10) : 0, is_number};
        }
        each(context, cells);
    }
}

static int query(struct session *session, const char *sql, cells_fn *each, void *context,
                 struct error *err)
{
    MYSQL *connection = own(session)->connection;

    if (mysql_query(connection, sql) != 0)
        return fail(connection, err);
    MYSQL_RES *result = mysql_use_result(connection);

    if (result != NULL && each != NULL)
        give_rows(result, each, context);
    mysql_free_result(result);
    return mysql_errno(connection) == 0 ? 0 : fail(connection, err);
}

/* `only_plugin` may be NULL, which allows every way of logging in. */
static int log_in(struct mariadb *self, const struct mysql_url *url, const char *only_plugin,
                  struct error *err)
{
    /* Left to itself, the library takes "localhost" for its default socket, whatever the port. */
    unsigned protocol =
        url->socket == NULL && url->host != NULL ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;

    mysql_close(self->connection);
    MYSQL *connection = self->connection = mysql_init(NULL);

    INVARIANT(connection != NULL);
    if (only_plugin != NULL)
        mysql_options(connection, MARIADB_OPT_RESTRICTED_AUTH, only_plugin);
    mysql_options(connection, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(connection, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){CONNECT_TIMEOUT_SECONDS});
    mysql_options(connection, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    mysql_options(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (url->tls != TLS_DISABLED)
        mysql_ssl_set(connection, url->key, url->certificate, url->ca, NULL, NULL);
    mysql_options(connection, MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
                  &(my_bool){(my_bool)(url->tls == TLS_VERIFY_IDENTITY)});
    if (mysql_real_connect(connection, url->socket == NULL ? url->host : NULL, url->user,
                           url->password, url->database, url->port, url->socket, 0) != NULL)
        return 0;
    if (url->tls != TLS_VERIFY_IDENTITY || mysql_errno(connection) != CR_SSL_CONNECTION_ERROR)
        return fail(connection, err);
    /* The library's words for a wrong name or authority mention neither. */
    return error_set(
        err, ERROR_UNAVAILABLE,
        "%s (the server needs a certificate for the host name \"%s\" from %s)",
        mysql_error(connection), url->socket == NULL && url->host != NULL ? url->host : "localhost",
        url->ca != NULL ? "the authority in ssl-ca" : "an authority that this system trusts");
}

/* Asked for TLS that the server lacks, the library takes the connection for a safe one, and sends
 * the password of a SHA-2 login in clear text, which MySQL then refuses. So such a login is broken
 * off at first, to learn what the server offers. That is not repeated while the server refuses the
 * login, since it would block a host that kept breaking off. */
static int log_in_preferring_tls(struct mariadb *self, struct mysql_url *url, struct error *err)
{
    static atomic_ulong offered; /* The server's capabilities, or 0 if they are to be learned. */

    if (offered == 0) {
        if (log_in(self, url, "mysql_native_password", err) == 0)
            return 0;
        if (mysql_errno(self->connection) != CR_PLUGIN_NOT_ALLOWED)
            return -1;
        offered = self->connection->server_capabilities;
    }
    if ((offered & CLIENT_SSL) == 0)
        url->tls = TLS_DISABLED;
    int status = log_in(self, url, NULL, err);

    offered = status < 0 ? self->connection->server_capabilities : 0;
    return status;
}

static int connect_to(struct mariadb *self, const struct outbox_settings *settings,
                      struct mysql_url *url, struct error *err)
{
    if (settings->password != NULL)
        text_replace(&url->password, settings->password);
    return url->tls == TLS_PREFERRED ? log_in_preferring_tls(self, url, err)
                                     : log_in(self, url, NULL, err);
}

/* MariaDB would turn a long list of ids into a join, and a DELETE that scans the table waits for
 * every open transaction that has added a row. */
static int configure(struct session *session, uint64_t timeout_ms, struct error *err)
{
    uint64_t seconds = (timeout_ms + SECOND_MS - 1) / SECOND_MS;
    CLEANUP(release_memory)
    char *sql =
        text_format("SET wait_timeout = %" PRIu64 ", net_read_timeout = %" PRIu64
                    ", net_write_timeout = %" PRIu64
                    ", autocommit = 1, completion_type = 0, time_zone = '+00:00', sql_mode = ''"
                    " /*M!100318 , in_predicate_conversion_threshold = 0 */",
                    seconds, seconds, seconds);

    if (query(session, sql, NULL, NULL, err) < 0)
        return -1;
    return query(session, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", NULL, NULL,
                 err);
}

static void close_session(struct session *session)
{
    mysql_close(own(session)->connection);
    free(session->from);
    free(session->delete_from);
    free(session->identity);
    free(own(session));
}

static struct session *open_session(const struct outbox_settings *settings, struct error *err)
{
    CLEANUP(release_memory) char *table = outbox_quote_table(OUTBOX_MYSQL, settings->table);
    CLEANUP(mysql_url_free) struct mysql_url url = {0};

    if (mysql_url_parse(driver_url_rest(settings), &url, err) < 0)
        return NULL;
    struct mariadb *self = NEW(struct mariadb);

    self->session = (struct session){
        .phrases = phrases,
        .from = text_format("%s t FORCE INDEX (PRIMARY)", table),
        .delete_from = text_format("DELETE t FROM %s t FORCE INDEX (PRIMARY)", table),
        .identity = strchr(settings->table, '.') != NULL
                        ? text_copy(settings->table)
                        : text_format("%s.%s", url.database, settings->table),
    };
    if (connect_to(self, settings, &url, err) < 0 ||
        configure(&self->session, settings->lock_timeout_ms, err) < 0) {
        close_session(&self->session);
        return NULL;
    }
    self->session.socket = mysql_get_socket(self->connection);
    return &self->session;
}

static void quote(struct session *session, struct buffer *sql, struct bytes text)
{
    (void)session;
    buffer_append(sql, BYTES("x'"));
    char *room = buffer_reserve(sql, 2 * text.size + 1);

    sql->size += mysql_hex_string(room, text.data, text.size);
    buffer_append_byte(sql, '\'');
}

static int try_lock(struct session *session, int64_t lock, struct error *err)
{
    CLEANUP(release_memory)
    char *sql = text_format("SELECT GET_LOCK('outrider:%" PRId64 "', 0)", lock);
    int64_t won = 0;

    return query(session, sql, driver_keep_number, &won, err) < 0 ? -1 : (int)won;
}

/* A dirty read also sees the rows of open transactions. It comes second, so that a commit between
 * the two makes them differ. In a mere count, an open delete would cancel out an open insert. */
static int is_settled(struct session *session, int64_t after, int64_t last, struct error *err)
{
    CLEANUP(release_memory)
    char *checksum =
        text_format("SELECT SUM(CRC32(id)) FROM %s WHERE id > %" PRId64 " AND id <= %" PRId64,
                    session->from, after, last);
    int64_t committed = 0;
    int64_t all = 0;

    if (query(session, checksum, driver_keep_number, &committed, err) < 0 ||
        query(session, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", NULL, NULL, err) < 0 ||
        query(session, checksum, driver_keep_number, &all, err) < 0)
        return -1;
    return committed == all;
}

const struct driver mariadb_driver = {
    check_url, open_session, close_session, query, quote, try_lock, .is_settled = is_settled,
};
