/* Fetches whole letters from the dead-letter topic. Records that lie close together share a fetch,
 * and loads wait their turn so that memory stays bounded. Loop thread only; no callback runs from
 * within a call. */
#pragma once

#include "sidecar/deadletter/search.h"
#include "sidecar/kafka/reader.h"

struct letter_loader;

/* Takes `letter`, which is NULL after an error: ERROR_UNAVAILABLE if Kafka cannot be read,
 * ERROR_CONFLICT if the letter has just changed, and ERROR_REFUSED if it is damaged. */
typedef void letter_loaded_fn(void *context, struct letter *letter, const struct error *err);

struct letter_loader *letter_loader_new(uv_loop_t *loop, struct kafka_reader *reader);

/* `entry` must last until `done`. */
void letter_loader_load(struct letter_loader *loader, const struct letter_entry *entry,
                        letter_loaded_fn *done, void *context);
