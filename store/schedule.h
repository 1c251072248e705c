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

/* From now on its time starts at the wall time and then runs steadily, so a wait keeps its length
 * when the wall clock jumps. Due times are then in that time, which schedule_now_ms tells. */
void schedule_ignore_clock_jumps(struct schedule *schedule);
int64_t schedule_now_ms(const struct schedule *schedule);

/* While it is held, records stay on disk although they are due. A page under way still fires. */
void schedule_hold(struct schedule *schedule, bool held);

/* Copies `record`. */
void schedule_add(struct store_batch *batch, struct schedule *schedule, int64_t due_wall_ms,
                  struct bytes record);

uint64_t schedule_count(const struct schedule *schedule);
/* When the first record is due; 0 if there is none. */
int64_t schedule_next_wall_ms(const struct schedule *schedule);
