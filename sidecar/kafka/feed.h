/* The writer's memory budgets. A sender that has a backlog feeds a topic through one of
 * these: it loads more only while there is room, and says how much it holds. A topic in trouble
 * uses up no other topic's room. Loop thread only. */
#pragma once

#include "sidecar/kafka/writer.h"

struct kafka_feed;

/* At most one for a topic. */
struct kafka_feed *kafka_feed_open(struct kafka_writer *writer, struct bytes topic,
                                   done_fn *room_made, void *context);
/* It must hold nothing. */
void kafka_feed_close(struct kafka_feed *feed);

/* After a no, ask again when `room_made` is called, and after a release. */
bool kafka_feed_has_room(struct kafka_feed *feed);

/* For a sender that can drop what it holds and load it again. Topics that Kafka turns away then
 * share one budget, and take turns at it. Such a sender asks for room only if it has more. */
void kafka_feed_allow_unloading(struct kafka_feed *feed, bool allowed);
/* Whether to withdraw and release all that it holds. Ask when `room_made` is called. */
bool kafka_feed_must_unload(const struct kafka_feed *feed);

/* Whether it holds less than any topic may, whatever the state of the topic. */
bool kafka_feed_is_within_share(const struct kafka_feed *feed);

/* `size` is in bytes, to which the feed adds what `records` sends cost. */
void kafka_feed_hold(struct kafka_feed *feed, size_t size, size_t records);
void kafka_feed_release(struct kafka_feed *feed, size_t size, size_t records);
