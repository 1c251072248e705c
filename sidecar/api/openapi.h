/* GET /openapi.json: the files of openapi/, one for each part of the API, merged into one. */
#pragma once

#include "http/server.h"

void openapi_routes_add(struct http_server *server);
