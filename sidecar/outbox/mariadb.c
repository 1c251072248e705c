/* The driver for MariaDB and MySQL, on MariaDB Connector/C. */
#include <inttypes.h>
#include <mysql.h>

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

static int connect_to(MYSQL *connection, const struct outbox_settings *settings,
                      const struct mysql_url *url, struct error *err)
{
    const char *password = settings->password != NULL ? settings->password : url->password;
    /* Left to itself, the library takes "localhost" for its default socket, whatever the port. */
    unsigned protocol =
        url->socket == NULL && url->host != NULL ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;

    mysql_options(connection, MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(connection, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){CONNECT_TIMEOUT_SECONDS});
    mysql_options(connection, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    mysql_options(connection, MYSQL_SET_CHARSET_NAME, "utf8mb4");
    if (url->tls != TLS_DISABLED)
        mysql_ssl_set(connection, url->key, url->certificate, url->ca, NULL, NULL);
    mysql_options(connection, MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
                  &(my_bool){(my_bool)(url->tls == TLS_VERIFY_IDENTITY)});
    if (mysql_real_connect(connection, url->socket == NULL ? url->host : NULL, url->user, password,
                           url->database, url->port, url->socket, 0) == NULL)
        return fail(connection, err);
    return 0;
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

    self->connection = mysql_init(NULL);
    INVARIANT(self->connection != NULL);
    self->session = (struct session){
        .phrases = phrases,
        .from = text_format("%s t FORCE INDEX (PRIMARY)", table),
        .delete_from = text_format("DELETE t FROM %s t FORCE INDEX (PRIMARY)", table),
        .identity = strchr(settings->table, '.') != NULL
                        ? text_copy(settings->table)
                        : text_format("%s.%s", url.database, settings->table),
    };
    if (connect_to(self->connection, settings, &url, err) < 0 ||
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

/* A dirty read also counts the rows of open transactions. It comes second, so that a commit between
 * the two makes them differ. */
static int is_settled(struct session *session, int64_t after, int64_t last, struct error *err)
{
    CLEANUP(release_memory)
    char *count = text_format("SELECT COUNT(*) FROM %s WHERE id > %" PRId64 " AND id <= %" PRId64,
                              session->from, after, last);
    int64_t committed = 0;
    int64_t all = 0;

    if (query(session, count, driver_keep_number, &committed, err) < 0 ||
        query(session, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", NULL, NULL, err) < 0 ||
        query(session, count, driver_keep_number, &all, err) < 0)
        return -1;
    return committed == all;
}

const struct driver mariadb_driver = {
    check_url, open_session, close_session, query, quote, try_lock, .is_settled = is_settled,
};
