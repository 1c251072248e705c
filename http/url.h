/* URLs, taken apart by the parser that the client uses. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Each text is terminated, and owned by the struct. */
struct http_url {
    char *scheme; /* "http" or "https". */
    char *host;   /* An IPv4 address in its dotted form; an IPv6 one in brackets. */
    char *port;   /* The scheme's, if the URL names none. */
    char *path;   /* Without "." and ".." segments, and still percent-encoded. */
    char *query;  /* Or NULL. */
};

/* Refuses a URL with a login, a fragment, a zone, or anything but visible ASCII, since parsers
 * disagree on those. Errors do not quote it. Free `*out` after a failure too. */
int http_url_parse(struct bytes text, struct http_url *out, struct error *err);
void http_url_free(struct http_url *url);

/* Whether it is an http or https URL, which may have a login. Suits the `check` of a setting. */
int http_url_check(const char *name, const char *url, struct error *err);
