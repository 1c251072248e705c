#include "sidecar/api/openapi.h"

#include "base/embedded.h"

extern const struct embedded_file api_files[];

/* It is seldom asked for, so it takes no memory in between. */
static void on_document(void *context, struct http_request *request)
{
    json_t *document = json_object();

    (void)context;
    for (const struct embedded_file *file = api_files; file->name != NULL; file++) {
        CLEANUP(release_json)
        json_t *part =
            json_loadb(file->content.data, file->content.size, JSON_REJECT_DUPLICATES, NULL);

        INVARIANT(part != NULL);
        json_object_update_recursive(document, part);
    }
    json_object_set_new(json_object_get(document, "info"), "version",
                        json_string(OUTRIDER_VERSION));
    http_reply_json(request, 200, document);
}

void openapi_routes_add(struct http_server *server)
{
    static const struct http_route routes[] = {
        {"GET", "/openapi.json", on_document},
        {0},
    };

    http_server_route(server, routes, 0, NULL);
}
