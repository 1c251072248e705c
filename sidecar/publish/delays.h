/* Delayed messages. They wait on disk, and join their topic's queue when due. Loop thread only. */
#pragma once

#include "sidecar/publish/relay.h"

struct delays;

struct delays *delays_open(struct store *store, struct relay *relay);

/* Returns the message's id, which it gets here unless it has one. */
struct id delays_add(struct delays *delays, struct store_batch *batch,
                     const struct message *message, int64_t due_ms);

/* Gives STATE_SCHEDULED or STATE_UNKNOWN. */
void delays_find(struct delays *delays, struct id id, standing_fn *done, void *context);

uint64_t delays_count(const struct delays *delays);
/* 0 if none waits. */
int64_t delays_next_ms(const struct delays *delays);
