#include "sidecar/deadletter/sweep.h"

static bool sweep_block(void *context, struct bytes key, struct bytes value)
{
    const struct sweep *sweep = context;
    struct letter_place first = catalog_place_unpack(&(struct unpacker){bytes_after(key, 1)});
    struct letter_matches matches;

    letter_block_match(value, sweep->filter, &matches);
    return matches.count == 0 || sweep->visit(sweep->context, first, &matches);
}

int sweep_blocks(struct letter_catalog *catalog, struct sweep sweep, struct error *err)
{
    CLEANUP(buffer_free) struct buffer lower = {0};
    const char upper = SECTION_BLOCK + 1;
    struct index_range range = {
        .lower = catalog_place_key(&lower, SECTION_BLOCK, catalog_block_of(sweep.from)),
        .upper = bytes_at(&upper, 1),
        .backwards = sweep.backwards,
    };

    return index_scan(catalog->index, range, sweep_block, &sweep, err);
}
