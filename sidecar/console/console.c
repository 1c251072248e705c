#include "sidecar/console/console.h"

#include "base/embedded.h"

extern const struct embedded_file console_files[];

/* Nothing inline, nothing from elsewhere, and no way for a string to become markup. */
static const char POLICY[] = "default-src 'none'; script-src 'self'; style-src 'self'; "
                             "img-src 'self'; connect-src 'self'; base-uri 'none'; "
                             "form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'; trusted-types 'none'";

static const char *content_type_of(const char *name)
{
    const char *extension = strrchr(name, '.');

    if (strcmp(extension, ".js") == 0)
        return "text/javascript; charset=utf-8";
    if (strcmp(extension, ".css") == 0)
        return "text/css; charset=utf-8";
    return strcmp(extension, ".svg") == 0 ? "image/svg+xml" : "text/html; charset=utf-8";
}

static void serve(struct http_request *request, struct bytes name)
{
    const struct embedded_file *file = console_files;
    struct error err;

    while (file->name != NULL && !bytes_equal(name, bytes_of(file->name)))
        file++;
    if (file->name == NULL) {
        error_set(&err, ERROR_NOT_FOUND, "the console has no such file: open /console");
        http_reply_problem(request, &err, NULL);
        return;
    }
    http_add_header(request, "Content-Security-Policy", bytes_of(POLICY));
    http_add_header(request, "X-Content-Type-Options", BYTES("nosniff"));
    http_add_header(request, "Cache-Control", BYTES("no-cache"));
    http_reply_bytes(request, 200, content_type_of(file->name), file->content);
}

static void on_page(void *context, struct http_request *request)
{
    (void)context;
    serve(request, BYTES("index.html"));
}

static void on_file(void *context, struct http_request *request)
{
    (void)context;
    serve(request, http_path_value(request, "file"));
}

static void on_trailing_slash(void *context, struct http_request *request)
{
    (void)context;
    http_add_header(request, "Location", BYTES("../console"));
    http_reply_empty(request, 308);
}

void console_routes_add(struct http_server *server)
{
    /* A browser cannot send the token for a page. These files hold no data, and ask for it. */
    static const struct http_route routes[] = {
        {"GET", "/console", on_page, .needs_no_token = true},
        {"GET", "/console/", on_trailing_slash, .needs_no_token = true},
        {"GET", "/console/{file}", on_file, .needs_no_token = true},
        {0},
    };

    http_server_route(server, routes, 0, NULL);
}
