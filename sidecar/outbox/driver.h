/* What differs between databases: one driver for each client library. Private to this folder.
 * Calls block, and a session serves one thread at a time. After any failure it must be closed. */
#pragma once

#include "base/buffer.h"
#include "sidecar/outbox/settings.h"

enum {
    COLUMNS_MAX = 5,
    CONNECT_TIMEOUT_SECONDS = 5
};

struct cell {
    struct bytes bytes; /* Null for NULL. */
    int64_t number;
    bool is_number;
};

/* The cells last only for the call. */
typedef void cells_fn(void *context, const struct cell *cells);

/* Pieces of SQL. Those for columns give bytes as they are to be sent, whatever their type. */
struct phrases {
    /* Never NULL, compared byte for byte, and cut just past the longest valid name. */
    const char *topic;
    const char *key;
    const char *payload;
    const char *headers;
    const char *created_us; /* A whole number from 0, never NULL. */
    const char *length;     /* The function that measures a column as SUBSTR counts. */
    const char *ids_begin;  /* Around ids with commas between them. */
    const char *ids_end;
};

/* A driver's own struct starts with this. */
struct session {
    struct phrases phrases;
    /* Owned by the driver. The first two name the table, as `t`, to be read by its primary key. */
    char *from;
    char *delete_from;
    char *identity; /* The table's full name, however the settings spell it. */
    int socket;
    bool announces_rows; /* The socket becomes readable when rows were committed. */
};

struct driver {
    int (*check_url)(const struct outbox_settings *settings, bool *is_local, struct error *err);
    /* The server ends a session that is silent for `lock_timeout`, and that frees its lock. */
    struct session *(*open)(const struct outbox_settings *settings, struct error *err);
    void (*close)(struct session *session);
    /* `each` may be NULL. */
    int (*query)(struct session *session, const char *sql, cells_fn *each, void *context,
                 struct error *err);
    /* Appends a literal to compare with `phrases.topic`. */
    void (*quote)(struct session *session, struct buffer *sql, struct bytes text);
    /* Returns 1 if the session now holds the lock, and 0 if another does. */
    int (*try_lock)(struct session *session, int64_t lock, struct error *err);
    /* Whether rows were announced since the last call. NULL if they never are. */
    bool (*take_news)(struct session *session);
    /* Notes which transactions may be inserting now. NULL if `is_settled` needs no such note. */
    int (*mark)(struct session *session, struct error *err);
    /* Returns 1 if no open transaction can add a row with an id above `after` and up to `last`,
     * which had been given out by the time of the mark, and otherwise 0. */
    int (*is_settled)(struct session *session, int64_t after, int64_t last, struct error *err);
};

extern const struct driver postgresql_driver;
extern const struct driver mariadb_driver;

/* Fails if the build left it out. */
const struct driver *driver_for(const struct outbox_settings *settings, struct error *err);

/* What follows the "://" of the URL. */
struct bytes driver_url_rest(const struct outbox_settings *settings);

/* Takes a socket's path, and NULL for the default, too. */
bool driver_host_is_local(const char *host);

/* A row function that keeps the first cell's number in the int64_t at `context`. */
void driver_keep_number(void *context, const struct cell *cells);
