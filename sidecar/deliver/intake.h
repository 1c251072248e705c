/* Decides when to fetch, so that memory stays within `window` and no partition starves. No I/O.
 *
 * With several partitions, the last eighth of the window is kept back. Once the rest has been
 * crowded for a second, that eighth is rationed: a partition is fetched only while it holds less
 * than an equal share of what is free. So stuck partitions leave room for those that flow. */
#pragma once

#include "base/common.h"

/* Zeroed but for `size_max` at first. */
struct intake {
    size_t size_max;
    bool crowded;
    bool rationing;
    uint64_t rationing_from_ms; /* Only if `crowded`. */
};

/* `size` is what the whole subscription holds. */
void intake_update(struct intake *intake, size_t size, size_t partition_count, uint64_t now_ms);

bool intake_has_room(const struct intake *intake, size_t size, size_t partition_count);

/* Whether a partition that holds `own_size` must wait. Since stopping one costs a refetch, a
 * partition that is `waiting` already goes on only well below the limit. */
bool intake_holds_back(const struct intake *intake, size_t size, size_t partition_count,
                       size_t own_size, bool waiting);
