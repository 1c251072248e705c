#include "sidecar/deliver/intake.h"

#include "base/clock.h"

static size_t shared_size(const struct intake *intake)
{
    return intake->size_max / 8 * 7;
}

void intake_update(struct intake *intake, size_t size, size_t partition_count, uint64_t now_ms)
{
    if (partition_count < 2 || size < intake->size_max / 4 * 3) {
        intake->crowded = false;
    } else if (!intake->crowded && size >= shared_size(intake)) {
        intake->crowded = true;
        intake->rationing_from_ms = now_ms + SECOND_MS;
    }
    intake->rationing = intake->crowded && now_ms >= intake->rationing_from_ms;
}

bool intake_has_room(const struct intake *intake, size_t size, size_t partition_count)
{
    return size <
           (partition_count < 2 || intake->rationing ? intake->size_max : shared_size(intake));
}

bool intake_holds_back(const struct intake *intake, size_t size, size_t partition_count,
                       struct intake_claim claim, bool waiting)
{
    size_t free_size = intake->size_max - MIN(size, intake->size_max);
    bool flows = claim.finished_ms + SECOND_MS > intake->rationing_from_ms;
    size_t share = flows ? free_size : free_size / MAX(partition_count, 1);

    return intake->rationing && claim.size > (waiting ? share / 2 : share);
}
