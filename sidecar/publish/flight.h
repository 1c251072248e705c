/* A chunk of the journal on its way to Kafka, and the fate of each message in it. Loop thread only.
 */
#pragma once

#include "sidecar/kafka/writer.h"
#include "sidecar/publish/ledger.h"
#include "sidecar/publish/siding.h"
#include "sidecar/publish/watch.h"
#include "store/queue.h"

/* What a topic's flights work with. It lasts until they are released. */
struct flight_route {
    struct bytes topic;
    struct queue *queue;
    struct store *store;
    struct kafka_writer *writer;
    struct ledger *ledger;
    struct watches *watches;
    struct siding *siding;
    struct timer *landed; /* Poked when flight_release may have become possible. */
    bool unloading;       /* What is withdrawn is not abandoned, but will be sent again. */
};

struct flight {
    struct list link; /* For its owner. */
    const struct flight_route *route;
    struct watches *watches; /* The route's, which may be gone before a release is synced. */
    struct chunk *chunk;
    size_t open; /* Messages that Kafka has neither confirmed nor refused. */
    bool is_partly_published;
    bool is_recalled; /* Some were withdrawn while unloading, so it is never released. */
    struct passenger *passengers;
};

/* Takes `chunk`, and sends its messages. Those before `abandoned_until` are refused instead. */
struct flight *flight_launch(const struct flight_route *route, struct chunk *chunk,
                             uint64_t abandoned_until);

/* Deletes the chunk from the journal, moves its refused messages to the siding and frees the
 * flight, unless a message is still open. Only the oldest flight may be released, so that a resend
 * after a crash runs on to the newest message. */
bool flight_release(struct flight *flight);

/* Frees a flight that has no open message, and leaves its chunk in the journal. */
void flight_discard(struct flight *flight);

/* False if the flight does not hold that message. */
bool flight_find(const struct flight *flight, struct place place, struct standing *out);

/* Finds a message in a chunk that has not taken off. */
bool chunk_holds(const struct chunk *chunk, struct place place);
