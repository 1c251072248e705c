/* The console at /console: the files of page/, which call the API from the browser. */
#pragma once

#include "http/server.h"

void console_routes_add(struct http_server *server);
