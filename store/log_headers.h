/* Keeps noise in a write-ahead log from hanging RocksDB.
 *
 * A power loss can leave noise where a record's header should be. If its type happens to be that of
 * a recycled log, RocksDB takes the rest of the log for stale or, when told to read around
 * damage, reads that header for ever. The journal recycles no logs, so such a header is always
 * damage. */
#pragma once

#include "base/error.h"

/* Gives each such header in the closed database at `path` an ordinary type, so that its checksum
 * exposes it like any other damage. Blocks, and changes nothing in a sound log. */
int log_headers_defuse(const char *path, struct error *err);
