/* Decides when to fetch, so that memory stays within `window` and no partition starves. No I/O.
 *
 * With several partitions, the last eighth of the window is kept back. Once the rest has been
 * crowded for a second, that eighth is rationed: a partition is fetched only while it holds less
 * than is still free, or less than an equal share of that if it has finished nothing meanwhile. So
 * even many stuck partitions leave room for those that flow. */
#pragma once

#include "base/common.h"

/* Zeroed but for `size_max` at first. */
struct intake {
    size_t size_max;
    bool crowded;
    bool rationing;
    uint64_t rationing_from_ms; /* Only if `crowded`. */
};

/* What a partition holds, and when it last finished a message. */
struct intake_claim {
    size_t size;
    uint64_t finished_ms;
};

/* `size` is what the whole subscription holds. */
void intake_update(struct intake *intake, size_t size, size_t partition_count, uint64_t now_ms);

bool intake_has_room(const struct intake *intake, size_t size, size_t partition_count);

/* Whether a partition must wait. Since stopping one costs a refetch, a partition that is `waiting`
 * already goes on only well below the limit. */
bool intake_holds_back(const struct intake *intake, size_t size, size_t partition_count,
                       struct intake_claim claim, bool waiting);
