/* Durable deadlines: records that wait on disk until a wall time, and cost no memory meanwhile. */
#pragma once

#include "base/bytes.h"
#include "store/store.h"

struct schedule;

/* Gets each record when it is due, by due time and then in the order added. The record is deleted
 * by `batch`, so what the callback adds to it happens exactly once. The schedule commits it. */
typedef void schedule_due_fn(void *context, struct store_batch *batch, struct bytes record);

/* Lasts as long as the store. Its records count against the quota. */
struct schedule *schedule_open(struct store *store, const char *name, schedule_due_fn *due,
                               void *context);

/* Copies `record`. */
void schedule_add(struct store_batch *batch, struct schedule *schedule, int64_t due_wall_ms,
                  struct bytes record);

uint64_t schedule_count(const struct schedule *schedule);
/* When the first record is due; 0 if there is none. */
int64_t schedule_next_wall_ms(const struct schedule *schedule);
