#include "sidecar/outbox/table.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/pack.h"

enum {
    RANGE_MIN = 32
};

void listing_free(struct listing *listing)
{
    buffer_free(&listing->skipped);
    buffer_free(&listing->topics);
    free(listing->stubs);
    *listing = (struct listing){0};
}

void selection_add(struct selection *selection, const struct stub *stub)
{
    if (selection->ids.size == 0) {
        selection->first = stub->id;
    } else {
        selection->has_gaps = selection->has_gaps || stub->id - 1 != selection->last;
        buffer_append_byte(&selection->ids, ',');
    }
    selection->last = stub->id;
    buffer_append_number(&selection->ids, stub->id);
    selection->newest_us = MAX(selection->newest_us, stub->created_us);
}

void selection_free(struct selection *selection)
{
    buffer_free(&selection->ids);
}

static int run(struct outbox_table *table, struct buffer *sql, cells_fn *each, void *context,
               struct error *err)
{
    int status = table->driver->query(table->session, buffer_text(sql), each, context, err);

    buffer_free(sql);
    return status;
}

/* A range is much cheaper than a list. Its last row goes by itself, because InnoDB locks the row
 * that ends a range, and the one beyond may belong to an open transaction. */
static int run_on(struct outbox_table *table, const char *statement,
                  const struct selection *selection, cells_fn *each, void *context,
                  struct error *err)
{
    const struct phrases *phrases = &table->session->phrases;
    CLEANUP(release_memory)
    char *start = text_format("%s WHERE %s <= %" PRId64 " AND", statement, phrases->created_us,
                              selection->newest_us);
    struct buffer sql = {0};

    if (selection->ids.size == 0)
        return 0;
    if (selection->has_gaps || selection->last - selection->first < RANGE_MIN) {
        buffer_printf(&sql, "%s %s%.*s%s", start, phrases->ids_begin, BYTES_PRINTF(selection->ids),
                      phrases->ids_end);
        return run(table, &sql, each, context, err);
    }
    buffer_printf(&sql, "%s id >= %" PRId64 " AND id < %" PRId64, start, selection->first,
                  selection->last);
    if (run(table, &sql, each, context, err) < 0)
        return -1;
    buffer_printf(&sql, "%s id = %" PRId64, start, selection->last);
    return run(table, &sql, each, context, err);
}

int outbox_table_load(struct outbox_table *table, const struct selection *selection, cells_fn *each,
                      void *context, struct error *err)
{
    const struct phrases *phrases = &table->session->phrases;
    CLEANUP(release_memory)
    char *statement =
        text_format("SELECT id, %s, %s, %s, %s FROM %s", phrases->key, phrases->payload,
                    phrases->headers, phrases->topic, table->session->from);

    return run_on(table, statement, selection, each, context, err);
}

/* Appends a call of `function` for each of the three columns that make a row's size. */
static void measure(struct buffer *sql, const struct phrases *phrases, const char *function,
                    const char *separator)
{
    const char *const columns[] = {phrases->key, phrases->payload, phrases->headers};

    for (size_t i = 0; i < COUNT_OF(columns); i++)
        buffer_printf(sql, "%sCOALESCE(%s(%s), 0)", i > 0 ? separator : "", function, columns[i]);
}

int outbox_table_load_part(struct outbox_table *table, const struct stub *stub, uint64_t offset,
                           uint64_t size, cells_fn *each, void *context, struct error *err)
{
    const struct phrases *phrases = &table->session->phrases;
    CLEANUP(release_memory) char *span = text_format("%" PRIu64 ", %" PRIu64, offset + 1, size);
    struct buffer sql = {0};

    buffer_append(&sql, BYTES("SELECT GREATEST("));
    measure(&sql, phrases, phrases->length, ", ");
    buffer_printf(&sql, "), SUBSTR(%s, %s), SUBSTR(%s, %s), SUBSTR(%s, %s), %s FROM %s WHERE ",
                  phrases->key, span, phrases->payload, span, phrases->headers, span,
                  phrases->topic, table->session->from);
    measure(&sql, phrases, "OCTET_LENGTH", " + ");
    buffer_printf(&sql, " = %" PRIu64 " AND %s = %" PRId64 " AND id = %" PRId64, stub->size,
                  phrases->created_us, stub->created_us, stub->id);
    return run(table, &sql, each, context, err);
}

int outbox_table_delete(struct outbox_table *table, const struct selection *selection,
                        struct error *err)
{
    return run_on(table, table->session->delete_from, selection, NULL, NULL, err);
}

struct lister {
    struct listing *listing;
    size_t capacity;
    bool has_odd_id;
};

static void add_stub(void *context, const struct cell *cells)
{
    struct lister *lister = context;
    struct listing *listing = lister->listing;

    lister->has_odd_id = lister->has_odd_id || !cells[0].is_number;
    listing->stubs =
        memory_grow(listing->stubs, &lister->capacity, listing->count + 1, sizeof(struct stub));
    listing->stubs[listing->count++] =
        (struct stub){cells[0].number, cells[1].number, (uint64_t)cells[2].number};
    pack_bytes(&listing->topics, cells[3].bytes);
}

static void leave_out(struct outbox_table *table, struct buffer *sql, struct bytes topics)
{
    struct unpacker in = {topics};

    buffer_printf(sql, " AND %s NOT IN (", table->session->phrases.topic);
    while (in.rest.size > 0) {
        table->driver->quote(table->session, sql, unpack_bytes(&in));
        buffer_append_byte(sql, in.rest.size > 0 ? ',' : ')');
    }
}

int outbox_table_list(struct outbox_table *table, struct listing *listing, struct error *err)
{
    const struct phrases *phrases = &table->session->phrases;
    struct lister lister = {listing};
    struct buffer sql = {0};

    buffer_printf(&sql, "SELECT id, %s, ", phrases->created_us);
    measure(&sql, phrases, "OCTET_LENGTH", " + ");
    buffer_printf(&sql, ", %s FROM %s WHERE id > %" PRId64, phrases->topic, table->session->from,
                  listing->after);
    if (listing->skipped.size > 0)
        leave_out(table, &sql, buffer_bytes(&listing->skipped));
    buffer_printf(&sql, " ORDER BY id LIMIT %zu", listing->limit);
    if (run(table, &sql, add_stub, &lister, err) < 0)
        return -1;
    if (lister.has_odd_id)
        return error_set(err, ERROR_INVALID, "the column id must be a bigint that counts up");
    return 0;
}

int outbox_table_mark(struct outbox_table *table, int64_t *last, struct error *err)
{
    struct buffer sql = {0};

    buffer_printf(&sql, "SELECT id FROM %s WHERE id > %" PRId64 " ORDER BY id DESC LIMIT 1",
                  table->session->from, *last);
    if (run(table, &sql, driver_keep_number, last, err) < 0)
        return -1;
    return table->driver->mark != NULL ? table->driver->mark(table->session, err) : 0;
}

int outbox_table_try_lock(struct outbox_table *table, struct error *err)
{
    return table->driver->try_lock(table->session, (int64_t)(table->identity >> 1), err);
}

int outbox_table_execute(struct outbox_table *table, const char *sql, struct error *err)
{
    return table->driver->query(table->session, sql, NULL, NULL, err);
}

/* So that a call to a server that has vanished ends. A Unix socket needs none of these. */
static void watch_peer(int socket, uint64_t timeout_ms)
{
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){2}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){(int)timeout_ms}, sizeof(int));
}

/* A relay that could read but not delete, as on a replica, would send the same rows for ever. */
static int rehearse(struct outbox_table *table, struct error *err)
{
    CLEANUP(listing_free) struct listing nothing = {.after = INT64_MAX};
    struct buffer sql = {0};

    if (outbox_table_list(table, &nothing, err) < 0)
        return -1;
    buffer_printf(&sql, "%s WHERE 1 = 0", table->session->delete_from);
    return run(table, &sql, NULL, NULL, err);
}

struct outbox_table *outbox_table_open(const struct outbox_settings *settings, struct error *err)
{
    const struct driver *driver = driver_for(settings, err);
    struct session *session = driver != NULL ? driver->open(settings, err) : NULL;

    if (session == NULL)
        return NULL;
    struct outbox_table *table = NEW(struct outbox_table);

    *table = (struct outbox_table){driver, session,
                                   XXH3_64bits(session->identity, strlen(session->identity))};
    watch_peer(session->socket, settings->lock_timeout_ms);
    if (rehearse(table, err) == 0)
        return table;
    outbox_table_close(table);
    return NULL;
}

void outbox_table_close(struct outbox_table *table)
{
    if (table != NULL)
        table->driver->close(table->session);
    free(table);
}
