/* Saves what can be read of a damaged database. Blocks, for as long as it takes to copy it. */
#pragma once

#include "store/database.h"

struct salvage_paths {
    const char *damaged; /* Closed. It is left as it is. */
    const char *target;  /* Replaced by the new database, which is closed and durable on return. */
    const char *scratch; /* Removed on return. */
};

int salvage(struct salvage_paths paths, struct database_options options, struct error *err);
