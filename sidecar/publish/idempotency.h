/* Idempotency keys. Requests with one key take turns, and each learns whether it is the first.
 * Loop thread only; no callback runs from within a call. */
#pragma once

#include "sidecar/message/id.h"
#include "sidecar/message/publication.h"
#include "store/store.h"

struct idempotency;

/* One request's turn at its key. */
struct claim;

struct idempotency *idempotency_open(struct store *store, const char *app, uint64_t window_ms);

/* `serials` is NULL for the first request. For a repeat it has the first's place in the journal for
 * each message. Other content under the same key is ERROR_REFUSED. */
typedef void claim_fn(void *context, const uint64_t *serials, const struct error *err);

/* A single message's key counts within its topic, and a batch's among all batches. */
struct claim *claim_begin(struct idempotency *keys, const struct publication *publication,
                          bool is_batch, claim_fn *granted, void *context);

/* The id of message number `index`: the same on every pod. Needs the publication still. */
struct id claim_id(const struct claim *claim, size_t index);

void claim_write(const struct claim *claim, struct store_batch *batch, const uint64_t *serials);
void claim_erase(const struct claim *claim, struct store_batch *batch);

/* After it was granted. Lets the next request have its turn. Takes NULL too. */
void claim_end(struct claim *claim);
