#include "sidecar/deadletter/bookmark.h"

#include <xxhash.h>

#include "base/memory.h"

struct letter_anchor letter_anchor_of(const struct message *record, int64_t offset)
{
    uint64_t seed = (uint64_t)record->timestamp_ms * 31 + record->value.size;

    return (struct letter_anchor){
        .place = {record->partition, offset},
        .fingerprint = XXH3_64bits_withSeed(record->key.data, record->key.size, seed) | 1,
    };
}

void letter_bookmark_free(struct letter_bookmark *bookmark)
{
    free(bookmark->partitions);
    *bookmark = (struct letter_bookmark){0};
}

static struct partition_mark *mark_of(struct letter_bookmark *bookmark, int32_t partition)
{
    while (bookmark->count <= (size_t)partition) {
        bookmark->partitions =
            memory_resize(bookmark->partitions, bookmark->count + 1, sizeof(struct partition_mark));
        bookmark->partitions[bookmark->count++] = (struct partition_mark){0};
    }
    return &bookmark->partitions[partition];
}

int64_t letter_bookmark_position(const struct letter_bookmark *bookmark, int32_t partition)
{
    return (size_t)partition < bookmark->count ? bookmark->partitions[partition].next_offset : 0;
}

bool letter_bookmark_see_bounds(struct letter_bookmark *bookmark, int32_t partition,
                                int64_t first_offset, int64_t end_offset)
{
    struct partition_mark *mark = mark_of(bookmark, partition);

    mark->end_offset = end_offset;
    if (mark->next_offset == 0) {
        mark->first_offset = first_offset;
        mark->harmless_gaps_until = end_offset;
    }
    return first_offset == mark->first_offset && end_offset >= mark->next_offset;
}

bool letter_bookmark_skip_to(struct letter_bookmark *bookmark, struct letter_place place)
{
    struct partition_mark *mark = mark_of(bookmark, place.partition);
    bool sound = place.offset <= MAX(mark->next_offset, mark->harmless_gaps_until);

    mark->next_offset = MAX(mark->next_offset, place.offset);
    return sound;
}

bool letter_bookmark_see_record(struct letter_bookmark *bookmark, struct letter_place place)
{
    bool sound = letter_bookmark_skip_to(bookmark, place);

    mark_of(bookmark, place.partition)->next_offset = place.offset + 1;
    return sound;
}

void letter_bookmark_interrupt(struct letter_bookmark *bookmark)
{
    for (size_t i = 0; i < bookmark->count; i++)
        bookmark->partitions[i].harmless_gaps_until = 0;
}

struct letter_progress letter_bookmark_progress(const struct letter_bookmark *bookmark)
{
    struct letter_progress progress = {0};

    for (size_t i = 0; i < bookmark->count; i++) {
        const struct partition_mark *mark = &bookmark->partitions[i];
        int64_t next = MAX(mark->next_offset, mark->first_offset);

        progress.read += (uint64_t)(next - mark->first_offset);
        progress.total += (uint64_t)(MAX(mark->end_offset, next) - mark->first_offset);
    }
    return progress;
}

void letter_bookmark_pack(struct buffer *out, const struct letter_bookmark *bookmark,
                          const char *topic)
{
    pack_bytes(out, bytes_of(topic));
    pack_signed(out, bookmark->anchor.place.partition);
    pack_signed(out, bookmark->anchor.place.offset);
    pack_number(out, bookmark->anchor.fingerprint);
    for (size_t i = 0; i < bookmark->count; i++) {
        pack_signed(out, bookmark->partitions[i].first_offset);
        pack_signed(out, bookmark->partitions[i].next_offset);
    }
}

bool letter_bookmark_unpack(struct bytes packed, const char *topic, struct letter_bookmark *out)
{
    struct unpacker in = {packed};

    if (!bytes_equal(unpack_bytes(&in), bytes_of(topic)))
        return false;
    out->anchor.place.partition = (int32_t)unpack_signed(&in);
    out->anchor.place.offset = unpack_signed(&in);
    out->anchor.fingerprint = unpack_number(&in);
    for (int32_t partition = 0; in.rest.size > 0; partition++) {
        struct partition_mark *mark = mark_of(out, partition);

        mark->first_offset = unpack_signed(&in);
        mark->next_offset = unpack_signed(&in);
    }
    return !in.failed;
}
