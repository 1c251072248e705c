/* The driver for PostgreSQL 14 and later, on libpq. */
#include <inttypes.h>
#include <libpq-fe.h>

#include "base/log.h"
#include "base/memory.h"
#include "sidecar/outbox/driver.h"
#include "sidecar/outbox/schema.h"

/* From the server's catalog, where they never change. */
enum {
    TYPE_BYTEA = 17,
    TYPE_BIGINT = 20,
    TYPE_INTEGER = 23,
};

enum {
    BINARY_RESULTS = 1
};

struct postgresql {
    struct session session;
    PGconn *connection;
    Oid table;
    char *writers; /* The transactions of the mark, as an array. */
};

static struct postgresql *own(struct session *session)
{
    return CONTAINER_OF(session, struct postgresql, session);
}

static void release_result(PGresult **result)
{
    PQclear(*result);
}

static char *uri_of(const struct outbox_settings *settings)
{
    return text_format("postgresql://%.*s", BYTES_PRINTF(driver_url_rest(settings)));
}

static int check_url(const struct outbox_settings *settings, bool *is_local, struct error *err)
{
    CLEANUP(release_memory) char *uri = uri_of(settings);
    PQconninfoOption *options = PQconninfoParse(uri, NULL); /* Its errors quote the password. */

    if (options == NULL)
        return error_set(err, ERROR_INVALID,
                         "libpq cannot read it: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
                         ", with \"%%\" as %%25 and only libpq's parameters after a \"?\"");
    *is_local = driver_host_is_local(getenv("PGHOST"));
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
        if (bytes_start_with(bytes_of(option->keyword), BYTES("host")))
            *is_local = *is_local && driver_host_is_local(option->val);
    PQconninfoFree(options);
    return 0;
}

/* libpq gives a line for each address that it tried, and any of them may be the one that matters.
 * Indented lines are hints. */
static int fail(const struct postgresql *self, const PGresult *result, struct error *err)
{
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    struct bytes lines = bytes_of(primary != NULL ? primary : PQerrorMessage(self->connection));
    CLEANUP(buffer_free) struct buffer causes = {0};

    while (lines.size > 0) {
        struct bytes line = bytes_split(&lines, '\n');

        if (line.size > 0 && line.data[0] != '\t')
            buffer_printf(&causes, "%s%.*s", causes.size > 0 ? "; " : "", BYTES_PRINTF(line));
    }
    return error_set(err, ERROR_UNAVAILABLE, "%s", buffer_text(&causes));
}

static struct cell cell_at(const PGresult *result, int row, int column)
{
    struct cell cell = {0};
    Oid type = PQftype(result, column);

    if (PQgetisnull(result, row, column))
        return cell;
    cell.bytes =
        bytes_at(PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column));
    cell.is_number = type == TYPE_BIGINT || type == TYPE_INTEGER;
    if (cell.is_number) {
        uint64_t number = (cell.bytes.data[0] & 0x80) != 0 ? UINT64_MAX : 0;

        for (size_t i = 0; i < cell.bytes.size; i++)
            number = number << 8 | (uint8_t)cell.bytes.data[i];
        cell.number = (int64_t)number;
    }
    return cell;
}

static PGresult *execute(struct postgresql *self, const char *sql, const char *argument,
                         struct error *err)
{
    PGresult *result = PQexecParams(self->connection, sql, argument != NULL, NULL, &argument, NULL,
                                    NULL, BINARY_RESULTS);

    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    fail(self, result, err);
    PQclear(result);
    return NULL;
}

static int query(struct session *session, const char *sql, cells_fn *each, void *context,
                 struct error *err)
{
    CLEANUP(release_result) PGresult *result = execute(own(session), sql, NULL, err);
    struct cell cells[COLUMNS_MAX];

    if (result == NULL)
        return -1;
    for (int row = 0; each != NULL && row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++)
            cells[column] = cell_at(result, row, column);
        each(context, cells);
    }
    return 0;
}

static void log_notice(void *context, const char *message)
{
    (void)context;
    log_debug("outbox: PostgreSQL says: %s", message);
}

static int connect_to(struct postgresql *self, const struct outbox_settings *settings,
                      struct error *err)
{
    CLEANUP(release_memory) char *uri = uri_of(settings);
    CLEANUP(release_memory) char *timeout = text_format("%d", CONNECT_TIMEOUT_SECONDS);
    /* The URL overrides what comes before it. */
    const char *const names[] = {"connect_timeout", "fallback_application_name", "dbname",
                                 "password",        "client_encoding",           NULL};
    const char *const values[] = {timeout, "outrider", uri, settings->password, "UTF8", NULL};

    self->connection = PQconnectdbParams(names, values, true);
    if (PQstatus(self->connection) != CONNECTION_OK)
        return fail(self, NULL, err);
    if (PQserverVersion(self->connection) < 140000)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the outbox needs PostgreSQL 14 or later, which can take the lock from a "
                         "frozen relay");
    PQsetNoticeProcessor(self->connection, log_notice, NULL);
    self->session.socket = PQsocket(self->connection);
    return 0;
}

/* The statistics of a table that is nearly always empty would have it scanned whole. A delete need
 * not wait for the disk, since one that a crash undoes only causes a resend. A database without an
 * encoding would fail a whole query for one row that is not UTF-8. */
static int configure(struct postgresql *self, uint64_t timeout_ms, struct error *err)
{
    CLEANUP(release_memory) char *timeout = text_format("%" PRIu64, timeout_ms);
    CLEANUP(release_result)
    PGresult *result = execute(
        self,
        "SELECT set_config(name, value, false) FROM (VALUES ('idle_session_timeout', $1::text), "
        "('idle_in_transaction_session_timeout', $1), "
        "('tcp_user_timeout', $1), ('enable_seqscan', 'off'), ('enable_sort', 'off'), "
        "('enable_bitmapscan', 'off'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0'), "
        "('synchronous_commit', 'off'), ('default_transaction_isolation', 'read committed'), "
        "('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' "
        "ELSE 'UTF8' END)) AS settings (name, value)",
        timeout, err);

    return result != NULL ? 0 : -1;
}

static int identify(struct postgresql *self, const char *table, struct error *err)
{
    CLEANUP(release_result)
    PGresult *result =
        execute(self,
                "SELECT c.oid::int8, concat_ws('.', current_database(), nspname, relname), "
                "(SELECT count(*) FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = "
                "c.oid AND tgenabled <> 'D' AND strpos(prosrc, '" OUTBOX_CHANNEL "') > 0) "
                "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
                "WHERE c.oid = $1::text::regclass",
                table, err);

    if (result == NULL)
        return -1;
    self->table = (Oid)cell_at(result, 0, 0).number;
    self->session.identity = bytes_to_text(cell_at(result, 0, 1).bytes);
    self->session.announces_rows = cell_at(result, 0, 2).number > 0;
    return 0;
}

static int choose_phrases(struct postgresql *self, struct error *err)
{
    CLEANUP(release_memory)
    char *sql = text_format("SELECT message_key, payload FROM %s LIMIT 0", self->session.from);
    CLEANUP(release_result) PGresult *result = execute(self, sql, NULL, err);

    if (result == NULL)
        return -1;
    self->session.phrases = (struct phrases){
        .topic = "coalesce(left(topic::text, 250), '')",
        .key = PQftype(result, 0) == TYPE_BYTEA ? "message_key" : "message_key::text",
        .payload = PQftype(result, 1) == TYPE_BYTEA ? "payload" : "payload::text",
        .headers = "headers::text",
        .created_us = "(least(greatest(date_part('epoch', created_at), 0), 9e9) * 1e6)::int8",
        .length = "length",
        .ids_begin = "id = ANY ('{",
        .ids_end = "}'::int8[])",
    };
    return 0;
}

static void close_session(struct session *session)
{
    PQfinish(own(session)->connection);
    free(own(session)->writers);
    free(session->from);
    free(session->delete_from);
    free(session->identity);
    free(own(session));
}

static struct session *open_session(const struct outbox_settings *settings, struct error *err)
{
    CLEANUP(release_memory) char *table = outbox_quote_table(OUTBOX_POSTGRESQL, settings->table);
    struct postgresql *self = NEW(struct postgresql);

    self->session.from = text_format("%s t", table);
    self->session.delete_from = text_format("DELETE FROM %s t", table);
    if (connect_to(self, settings, err) == 0 &&
        configure(self, settings->lock_timeout_ms, err) == 0 && identify(self, table, err) == 0 &&
        choose_phrases(self, err) == 0)
        return &self->session;
    close_session(&self->session);
    return NULL;
}

static void quote(struct session *session, struct buffer *sql, struct bytes text)
{
    buffer_append_byte(sql, '\'');
    char *room = buffer_reserve(sql, 2 * text.size + 1);

    sql->size += PQescapeStringConn(own(session)->connection, room, text.data, text.size, NULL);
    buffer_append_byte(sql, '\'');
}

static int try_lock(struct session *session, int64_t lock, struct error *err)
{
    CLEANUP(release_memory)
    char *sql = text_format("SELECT pg_try_advisory_lock(%" PRId64 ")::int", lock);
    int64_t won = 0;

    if (query(session, sql, driver_keep_number, &won, err) < 0 ||
        (won && query(session, "LISTEN " OUTBOX_CHANNEL, NULL, NULL, err) < 0))
        return -1;
    return (int)won;
}

static bool take_news(struct session *session)
{
    bool any = false;

    for (PGnotify *news; (news = PQnotifies(own(session)->connection)) != NULL; any = true)
        PQfreemem(news);
    return any;
}

/* An INSERT takes this lock before it takes an id, and keeps it until its rows are visible. */
static PGresult *ask_about_writers(struct postgresql *self, const char *what, const char *condition,
                                   const char *argument, struct error *err)
{
    CLEANUP(release_memory)
    char *sql = text_format(
        "SELECT %s FROM pg_locks WHERE relation = %u AND mode = 'RowExclusiveLock' AND database = "
        "(SELECT oid FROM pg_database WHERE datname = current_database()) AND (%s)",
        what, self->table, condition);

    return execute(self, sql, argument, err);
}

static int mark(struct session *session, struct error *err)
{
    struct postgresql *self = own(session);
    CLEANUP(release_result)
    PGresult *result = ask_about_writers(
        self, "coalesce(array_agg(virtualtransaction), '{}')::text", "true", NULL, err);

    if (result == NULL)
        return -1;
    text_replace(&self->writers, PQgetvalue(result, 0, 0));
    return 0;
}

static int is_settled(struct session *session, int64_t after, int64_t last, struct error *err)
{
    struct postgresql *self = own(session);
    /* A transaction that is prepared for a two-phase commit has no process, and a new name. */
    CLEANUP(release_result)
    PGresult *result = ask_about_writers(
        self, "count(*)", "pid IS NULL OR virtualtransaction = ANY ($1)", self->writers, err);

    (void)after;
    (void)last;
    return result != NULL ? cell_at(result, 0, 0).number == 0 : -1;
}

const struct driver postgresql_driver = {
    check_url, open_session, close_session, query, quote, try_lock, take_news, mark, is_settled,
};
