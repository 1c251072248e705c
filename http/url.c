#include "http/url.h"

#include <curl/curl.h>

#include "base/memory.h"

static char *take_part(CURLU *parsed, CURLUPart part)
{
    char *text = NULL;

    curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    return text;
}

static bool has_part(CURLU *parsed, CURLUPart part)
{
    char *text = take_part(parsed, part);
    bool found = text != NULL;

    curl_free(text);
    return found;
}

static void release_parsed(CURLU **parsed)
{
    curl_url_cleanup(*parsed);
}

static int check_scheme(struct bytes text, const char *example_path, struct error *err)
{
    if (!bytes_start_with_any_case(text, BYTES("http://")) &&
        !bytes_start_with_any_case(text, BYTES("https://")))
        return error_set(err, ERROR_INVALID,
                         "a URL starts with http:// or https://, as in http://127.0.0.1:8080%s",
                         example_path);
    return 0;
}

static int parse(CURLU *parsed, const char *text, struct error *err)
{
    CURLUcode status = curl_url_set(parsed, CURLUPART_URL, text, 0);

    /* It is not quoted, since it may hold a password. */
    if (status != CURLUE_OK)
        return error_set(err, ERROR_INVALID, "the URL is not valid: %s", curl_url_strerror(status));
    return 0;
}

static int check_characters(struct bytes text, struct error *err)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];

        if (byte <= ' ' || byte > '~' || byte == '\\' || byte == '#')
            return error_set(err, ERROR_INVALID,
                             "the URL has a space, a backslash, a \"#\" or a character that is not "
                             "ASCII: percent-encode it");
    }
    return 0;
}

int http_url_parse(struct bytes text, struct http_url *out, struct error *err)
{
    *out = (struct http_url){0};
    if (check_scheme(text, "/stock", err) < 0 || check_characters(text, err) < 0)
        return -1;
    CLEANUP(release_memory) char *terminated = bytes_to_text(text);
    CLEANUP(release_parsed) CURLU *parsed = curl_url();

    if (parse(parsed, terminated, err) < 0)
        return -1;
    if (has_part(parsed, CURLUPART_USER) || has_part(parsed, CURLUPART_PASSWORD) ||
        has_part(parsed, CURLUPART_ZONEID))
        return error_set(err, ERROR_INVALID,
                         "the URL has a login or a zone: leave it out, and send a login as an "
                         "Authorization header");
    *out = (struct http_url){take_part(parsed, CURLUPART_SCHEME), take_part(parsed, CURLUPART_HOST),
                             take_part(parsed, CURLUPART_PORT), take_part(parsed, CURLUPART_PATH),
                             take_part(parsed, CURLUPART_QUERY)};
    INVARIANT(out->scheme != NULL && out->host != NULL && out->port != NULL && out->path != NULL);
    return 0;
}

void http_url_free(struct http_url *url)
{
    curl_free(url->scheme);
    curl_free(url->host);
    curl_free(url->port);
    curl_free(url->path);
    curl_free(url->query);
    *url = (struct http_url){0};
}

int http_url_check(const char *name, const char *url, struct error *err)
{
    CLEANUP(release_parsed) CURLU *parsed = curl_url();

    (void)name;
    return check_scheme(bytes_of(url), "/orders", err) < 0 ? -1 : parse(parsed, url, err);
}
