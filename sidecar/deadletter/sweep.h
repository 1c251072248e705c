/* One pass over the catalog's blocks, which is how every filter is answered. Private to the files
 * that search the catalog, and under its rules. */
#pragma once

#include "sidecar/deadletter/catalog_layout.h"

/* Sees the matches of the block that begins at `first`, and returns whether to go on. */
typedef bool matches_fn(void *context, struct letter_place first,
                        const struct letter_matches *matches);

struct sweep {
    const struct letter_filter *filter;
    struct letter_place from; /* Blocks before its own are left out. */
    bool backwards;
    matches_fn *visit; /* Sees only blocks that have a match. */
    void *context;
};

int sweep_blocks(struct letter_catalog *catalog, struct sweep sweep, struct error *err);
