/* What the relay (relay.c) and the look-ups in it (relay_lookup.c) share. Loop thread only. */
#pragma once

#include "sidecar/kafka/feed.h"
#include "sidecar/publish/pace.h"
#include "sidecar/publish/relay.h"

struct relay {
    struct relay_parts parts;
    uint64_t origin;
    struct lane *lanes;
    struct pace pace;
    struct buffer record; /* Reused for each append. */
};

/* One topic's part of the relay. It lasts while the topic is in use. */
struct lane {
    struct relay *relay;
    UT_hash_handle hh;
    struct flight_route route;
    struct id id; /* The origin and tag of the ids that it issues. */
    struct kafka_feed *feed;
    struct timer *idle_timer;
    bool used; /* Since the idle timer started. */
    struct list flights;
    size_t flights_size;
    uint64_t gather_until_ms;
    uint64_t taken_until; /* Serials below it have been in a flight. */
    uint64_t abandoned_until;
    char name[];
};

/* NULL if the topic is not in use. */
static inline struct lane *relay_lane(const struct relay *relay, struct bytes topic)
{
    struct lane *lane = NULL;

    HASH_FIND(hh, relay->lanes, topic.data, topic.size, lane);
    return lane;
}
