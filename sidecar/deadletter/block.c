#include "sidecar/deadletter/block.h"

void letter_block_load(struct letter_block *block, struct bytes stored)
{
    struct unpacker in = {stored};

    buffer_append(&block->rows, unpack_bytes(&in));
    buffer_append(&block->groups, in.rest);
}

void letter_block_store(const struct letter_block *block, struct buffer *out)
{
    pack_bytes(out, buffer_bytes(&block->rows));
    buffer_append(out, buffer_bytes(&block->groups));
}

void letter_block_free(struct letter_block *block)
{
    buffer_free(&block->rows);
    buffer_free(&block->groups);
}

/* Groups are never taken out. An offset holds one record for good, so they cannot outnumber the
 * slots. */
static uint16_t find_or_add_group(struct letter_block *block, const struct letter_summary *summary)
{
    CLEANUP(buffer_free) struct buffer group = {0};
    struct unpacker in = {buffer_bytes(&block->groups)};
    uint16_t number = 0;

    letter_group_pack(&group, summary);
    for (; in.rest.size > 0; number++)
        if (bytes_equal(unpack_bytes(&in), buffer_bytes(&group)))
            return number;
    pack_bytes(&block->groups, buffer_bytes(&group));
    return number;
}

static struct letter_row *rows_of(const struct letter_block *block)
{
    return (struct letter_row *)block->rows.data;
}

static size_t row_count(const struct letter_block *block)
{
    return block->rows.size / sizeof(struct letter_row);
}

/* How many rows have a lower slot. New letters come last, so it looks from the end. */
static size_t rows_before(const struct letter_block *block, uint16_t slot)
{
    size_t count = row_count(block);

    while (count > 0 && rows_of(block)[count - 1].slot >= slot)
        count--;
    return count;
}

void letter_block_remove(struct letter_block *block, uint16_t slot)
{
    struct letter_row *rows = rows_of(block);
    size_t at = rows_before(block, slot);

    if (at == row_count(block) || rows[at].slot != slot)
        return;
    block->rows.size -= sizeof(*rows);
    memmove(&rows[at], &rows[at + 1], (row_count(block) - at) * sizeof(*rows));
}

void letter_block_put(struct letter_block *block, uint16_t slot,
                      const struct letter_summary *summary)
{
    letter_block_remove(block, slot);
    buffer_reserve(&block->rows, sizeof(struct letter_row));
    struct letter_row *rows = rows_of(block);
    size_t at = rows_before(block, slot);

    memmove(&rows[at + 1], &rows[at], (row_count(block) - at) * sizeof(*rows));
    rows[at] = (struct letter_row){summary->dead_at_ms, summary->key_hash, slot,
                                   find_or_add_group(block, summary)};
    block->rows.size += sizeof(*rows);
}

void letter_block_match(struct bytes stored, const struct letter_filter *filter,
                        struct letter_matches *out)
{
    struct unpacker in = {stored};
    struct bytes packed_rows = unpack_bytes(&in);
    const struct letter_row *rows = (const struct letter_row *)packed_rows.data;
    size_t count = MIN(packed_rows.size / sizeof(*rows), LETTER_BLOCK_SLOTS);
    bool passes[LETTER_BLOCK_SLOTS];
    size_t groups = 0;

    for (; in.rest.size > 0 && groups < LETTER_BLOCK_SLOTS; groups++) {
        out->groups[groups] = unpack_bytes(&in);
        passes[groups] = letter_filter_passes_group(filter, out->groups[groups]);
    }
    out->count = 0;
    for (size_t i = 0; i < count; i++)
        if (rows[i].group < groups && passes[rows[i].group] &&
            letter_filter_passes_letter(filter, rows[i].key_hash, rows[i].dead_at_ms))
            out->rows[out->count++] = rows[i];
}
