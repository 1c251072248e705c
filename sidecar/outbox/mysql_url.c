#include "sidecar/outbox/mysql_url.h"

#include "base/memory.h"
#include "http/percent.h"

static int decode(struct bytes text, char **out, struct error *err)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};

    if (text.size == 0)
        return 0;
    if (!percent_decode(&decoded, text))
        return error_set(err, ERROR_INVALID, "a \"%%\" in it must be written as %%25");
    text_replace(out, buffer_text(&decoded));
    return 0;
}

static int read_address(struct bytes address, struct mysql_url *out, struct error *err)
{
    struct bytes host;
    uint64_t port = 0;

    if (bytes_start_with(address, BYTES("["))) {
        host = bytes_after(bytes_split(&address, ']'), 1);
        bytes_split(&address, ':');
    } else {
        host = bytes_split(&address, ':');
    }
    if (address.size > 0 && !bytes_to_number(address, UINT16_MAX, &port))
        return error_set(err, ERROR_INVALID, "its port must be a number up to 65535");
    out->port = (unsigned)port;
    return decode(host, &out->host, err);
}

static int read_tls_mode(struct bytes value, struct mysql_url *out, struct error *err)
{
    static const char *const names[] = {[TLS_PREFERRED] = "preferred",
                                        [TLS_DISABLED] = "disabled",
                                        [TLS_VERIFY_IDENTITY] = "verify_identity"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (bytes_equal_any_case(value, bytes_of(names[i]))) {
            out->tls = (enum tls_mode)i;
            out->names_tls_mode = true;
            return 0;
        }
    }
    return error_set(err, ERROR_INVALID, "ssl-mode must be verify_identity, preferred or disabled");
}

static int read_parameter(struct bytes value, struct mysql_url *out, struct error *err)
{
    struct bytes name = bytes_split(&value, '=');
    const struct {
        const char *name;
        char **text;
    } texts[] = {{"socket", &out->socket},
                 {"ssl-ca", &out->ca},
                 {"ssl-cert", &out->certificate},
                 {"ssl-key", &out->key}};

    if (bytes_equal_any_case(name, BYTES("ssl-mode")))
        return read_tls_mode(value, out, err);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (bytes_equal_any_case(name, bytes_of(texts[i].name)))
            return decode(value, texts[i].text, err);
    return error_set(err, ERROR_INVALID,
                     "its parameters can be socket, ssl-mode, ssl-ca, ssl-cert and ssl-key");
}

int mysql_url_parse(struct bytes rest, struct mysql_url *out, struct error *err)
{
    struct bytes path = bytes_split(&rest, '?');
    struct bytes address = bytes_split(&path, '/');

    if (bytes_contain(address, BYTES("@"))) {
        struct bytes login = bytes_split(&address, '@');
        struct bytes user = bytes_split(&login, ':');

        if (decode(user, &out->user, err) < 0 || decode(login, &out->password, err) < 0)
            return -1;
    }
    if (read_address(address, out, err) < 0 || decode(path, &out->database, err) < 0)
        return -1;
    if (out->database == NULL)
        return error_set(err, ERROR_INVALID,
                         "it names no database: write mysql://USER:PASSWORD@HOST:PORT/DATABASE");
    while (rest.size > 0)
        if (read_parameter(bytes_split(&rest, '&'), out, err) < 0)
            return -1;
    /* Whoever names an authority wants the server checked against it. */
    if (out->ca != NULL && !out->names_tls_mode)
        out->tls = TLS_VERIFY_IDENTITY;
    return 0;
}

void mysql_url_free(struct mysql_url *url)
{
    char *texts[] = {url->user,   url->password, url->host,        url->database,
                     url->socket, url->ca,       url->certificate, url->key};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}
