#include "sidecar/kafka/feed.h"

#include "sidecar/kafka/writer_parts.h"

/* Every topic may hold its share unless all together are past the hard limit. A topic that flows
 * may go on to its own limit while they are under the soft one. Topics in trouble count toward
 * neither, but see `seems_stalled`. */
#define TOPIC_SHARE (256 * KIB)
#define TOPIC_LIMIT (4 * MIB)
#define SOFT_LIMIT (6 * MIB)
#define HARD_LIMIT (10 * MIB)
#define FAILING_LIMIT (4 * MIB)

enum {
    RECORD_OVERHEAD = 600, /* What a send costs here and in librdkafka, beyond its bytes. */
    FLOWING_MS = 250,
};

struct kafka_feed {
    struct writer_topic *topic;
    done_fn *room_made;
    void *context;
    size_t held_size;
    size_t earned_size;  /* Grows with what was released, so a denied topic never loads much. */
    size_t counted_size; /* Its part of the writer's `held_size`. */
    uint64_t flowing_until_ms;
    bool awaits_topic;
    struct list starved_link;

    bool can_unload;
    size_t failing_size;       /* Its part of the writer's. */
    uint64_t failures_at_load; /* Its turn ends with the topic's next failure. */
    struct list failing_link;
};

static bool takes_turns(const struct kafka_feed *feed)
{
    return feed->can_unload && feed->topic->failures > 0;
}

static void call_next_turn(struct kafka_writer *writer)
{
    if (writer->failing_size >= FAILING_LIMIT || list_is_empty(&writer->failing_feeds))
        return;
    const struct kafka_feed *next =
        LIST_FIRST(&writer->failing_feeds, struct kafka_feed, failing_link);

    next->room_made(next->context);
}

/* It stays first in the line until it holds something, since that may take a read from disk. */
static bool has_turn(struct kafka_feed *feed)
{
    struct kafka_writer *writer = feed->topic->writer;

    if (feed->held_size > 0)
        return false;
    if (list_is_empty(&feed->failing_link))
        list_append(&writer->failing_feeds, &feed->failing_link);
    feed->failures_at_load = feed->topic->failures;
    return writer->failing_size < FAILING_LIMIT &&
           writer->failing_feeds.next == &feed->failing_link;
}

struct kafka_feed *kafka_feed_open(struct kafka_writer *writer, struct bytes topic,
                                   done_fn *room_made, void *context)
{
    struct kafka_feed *feed = NEW(struct kafka_feed);

    *feed = (struct kafka_feed){topic_obtain(writer, topic), room_made, context};
    list_init(&feed->starved_link);
    list_init(&feed->failing_link);
    INVARIANT(feed->topic->feed == NULL);
    feed->topic->feed = feed;
    return feed;
}

void kafka_feed_close(struct kafka_feed *feed)
{
    INVARIANT(feed->held_size == 0);
    feed->topic->feed = NULL;
    list_remove(&feed->starved_link);
    list_remove(&feed->failing_link);
    call_next_turn(feed->topic->writer);
    free(feed);
}

bool kafka_feed_must_unload(const struct kafka_feed *feed)
{
    return feed->failing_size > 0 && feed->topic->failures > feed->failures_at_load &&
           feed->topic->writer->failing_size >= FAILING_LIMIT;
}

bool kafka_feed_is_within_share(const struct kafka_feed *feed)
{
    return feed->held_size < TOPIC_SHARE;
}

/* A stall takes seconds to tell from a slow answer, and librdkafka gives nothing back meanwhile. So
 * while memory is short, a topic loads more only soon after Kafka took something of it. */
static bool seems_stalled(const struct kafka_feed *feed)
{
    const struct kafka_writer *writer = feed->topic->writer;

    return feed->held_size > 0 && writer->total_size >= SOFT_LIMIT &&
           uv_now(writer->loop) >= feed->flowing_until_ms;
}

bool kafka_feed_has_room(struct kafka_feed *feed)
{
    struct writer_topic *topic = feed->topic;
    struct kafka_writer *writer = topic->writer;

    if (topic->partition_count == 0) {
        if (!feed->awaits_topic)
            timer_soon(topic->timer);
        feed->awaits_topic = true;
        return false;
    }
    if (takes_turns(feed))
        return has_turn(feed);
    if (seems_stalled(feed))
        return false;
    if (!kafka_feed_is_within_share(feed))
        return topic->trouble == NULL && feed->held_size < feed->earned_size &&
               writer->held_size < SOFT_LIMIT;
    if (writer->held_size >= HARD_LIMIT && list_is_empty(&feed->starved_link))
        list_append(&writer->starved_feeds, &feed->starved_link);
    return writer->held_size < HARD_LIMIT;
}

static void recount_failing(struct kafka_feed *feed)
{
    struct kafka_writer *writer = feed->topic->writer;
    size_t failing_size = takes_turns(feed) ? feed->held_size : 0;

    if (failing_size == feed->failing_size && list_is_empty(&feed->failing_link))
        return;
    writer->failing_size = writer->failing_size - feed->failing_size + failing_size;
    feed->failing_size = failing_size;
    if (feed->held_size > 0 || !takes_turns(feed) || feed->topic->partition_count == 0)
        list_remove(&feed->failing_link);
    call_next_turn(writer);
}

static void recount(struct kafka_feed *feed)
{
    struct kafka_writer *writer = feed->topic->writer;
    size_t counted_size = feed->topic->trouble == NULL ? feed->held_size : 0;

    writer->held_size = writer->held_size - feed->counted_size + counted_size;
    feed->counted_size = counted_size;
    if (writer->held_size < HARD_LIMIT && !list_is_empty(&writer->starved_feeds))
        timer_soon(writer->feed_timer);
    recount_failing(feed);
}

void kafka_feed_allow_unloading(struct kafka_feed *feed, bool allowed)
{
    if (feed->can_unload == allowed)
        return;
    feed->can_unload = allowed;
    recount(feed);
}

void feed_wake_starved(void *context)
{
    struct kafka_writer *writer = context;

    while (writer->held_size < HARD_LIMIT && !list_is_empty(&writer->starved_feeds)) {
        struct kafka_feed *feed =
            LIST_FIRST(&writer->starved_feeds, struct kafka_feed, starved_link);

        list_remove(&feed->starved_link);
        feed->room_made(feed->context);
    }
}

void kafka_feed_hold(struct kafka_feed *feed, size_t size, size_t records)
{
    size += records * RECORD_OVERHEAD;
    feed->held_size += size;
    feed->topic->writer->total_size += size;
    recount(feed);
}

void kafka_feed_release(struct kafka_feed *feed, size_t size, size_t records)
{
    size += records * RECORD_OVERHEAD;
    feed->held_size -= size;
    feed->topic->writer->total_size -= size;
    feed->flowing_until_ms = uv_now(feed->topic->writer->loop) + FLOWING_MS;
    feed->earned_size = MIN(feed->earned_size + size, TOPIC_LIMIT);
    recount(feed);
}

bool feed_awaits_topic(const struct kafka_feed *feed)
{
    return feed != NULL && feed->awaits_topic;
}

void feed_on_topic_change(struct kafka_feed *feed)
{
    feed->failures_at_load = MIN(feed->failures_at_load, feed->topic->failures);
    recount(feed);
    if (feed->topic->partition_count > 0)
        feed->awaits_topic = false;
    if (feed->topic->partition_count > 0 || feed->can_unload)
        feed->room_made(feed->context);
}
