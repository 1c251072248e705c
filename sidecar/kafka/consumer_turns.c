/* Whenever its queue has been full, librdkafka starts again at the first partition, so a backlog
 * there would keep the others waiting for good. Partitions that have had a turn therefore rest
 * until the others have had theirs. Resting throws fetched records away, so turns are long. */
#include "sidecar/kafka/member.h"

enum {
    REVIEW_MS = 250,
    TURN_MS = 1000,
    TURN_QUEUES = 2,
    FETCHED_AHEAD_QUEUES = 4, /* The queue, the fetch that overfills it, and a margin. */
};

struct demand {
    size_t backlog; /* Records of the partitions that are being fetched. */
    size_t takers;  /* Partitions that got some in this turn. */
    bool some_wait;
};

static struct demand measure_demand(struct kafka_consumer *consumer)
{
    struct demand demand = {0};

    LIST_EACH (link, &consumer->partitions) {
        const struct member_partition *partition = partition_at(link);
        int64_t backlog = kafka_partition_end(&partition->public) - partition->next_offset;

        demand.takers += partition->taken_size > 0;
        if (backlog > 0 && partition->state == PARTITION_FLOWING && partition->pauses == 0) {
            demand.backlog += (size_t)backlog;
            demand.some_wait |= !partition->had_turn;
        }
    }
    return demand;
}

static void begin_turn(struct kafka_consumer *consumer, bool some_rest)
{
    LIST_EACH (link, &consumer->partitions)
        partition_at(link)->taken_size = 0;
    consumer->turns.some_rest = some_rest;
    consumer->turns.began_ms = uv_now(consumer->loop);
    consumer->turns.taken = (struct haul){0};
}

static void begin_round(struct kafka_consumer *consumer)
{
    LIST_EACH (link, &consumer->partitions) {
        partition_at(link)->had_turn = false;
        fetch_set_pause(partition_at(link), PAUSE_FOR_TURNS, false);
    }
    begin_turn(consumer, false);
}

static void end_turn(struct kafka_consumer *consumer)
{
    struct demand demand = measure_demand(consumer);

    if (!demand.some_wait) {
        begin_round(consumer);
        return;
    }
    /* Those that took little are in nobody's way, and go on. */
    LIST_EACH (link, &consumer->partitions)
        if (2 * demand.takers * partition_at(link)->taken_size > consumer->turns.taken.size)
            fetch_set_pause(partition_at(link), PAUSE_FOR_TURNS, true);
    begin_turn(consumer, true);
}

/* A fetch that finds nothing holds up the next for `fetch.wait.max.ms`, so it must not come to one.
 */
static void end_rest_in_time(struct kafka_consumer *consumer)
{
    struct demand demand = measure_demand(consumer);
    struct haul taken = consumer->turns.taken;
    struct haul left = {demand.backlog, demand.backlog * (taken.size / taken.count)};

    if (!demand.some_wait && !haul_fills(left, consumer->client, FETCHED_AHEAD_QUEUES))
        begin_round(consumer);
}

static void review(void *context)
{
    struct kafka_consumer *consumer = context;
    struct haul recent = consumer->turns.taken_recently;

    consumer->turns.taken_recently = (struct haul){0};
    if (consumer->phase != MEMBER_ACTIVE)
        return;
    /* Those whose turn it is may have nothing to give, as when their broker is down. */
    bool runs_dry = !consumer->fetch.paused && !haul_fills(recent, consumer->client, 1) &&
                    rd_kafka_queue_length(consumer->client->records) == 0;

    if (runs_dry)
        begin_round(consumer);
    else if (haul_fills(consumer->turns.taken, consumer->client, TURN_QUEUES) &&
             uv_now(consumer->loop) - consumer->turns.began_ms >= TURN_MS)
        end_turn(consumer);
    if (consumer->turns.some_rest)
        timer_start(consumer->turns.review, REVIEW_MS);
}

void turns_note(struct member_partition *partition, size_t size)
{
    struct kafka_consumer *consumer = partition->consumer;

    partition->had_turn = true;
    partition->taken_size += size + 1; /* An empty record counts too. */
    if (consumer->turns.taken_recently.count == 0)
        timer_start_by(consumer->turns.review, REVIEW_MS);
    haul_add(&consumer->turns.taken, size);
    haul_add(&consumer->turns.taken_recently, size);
    haul_add(&consumer->turns.unchecked, size);
    if (consumer->turns.some_rest && haul_fills(consumer->turns.unchecked, consumer->client, 1)) {
        consumer->turns.unchecked = (struct haul){0};
        end_rest_in_time(consumer);
    }
}

void turns_init(struct kafka_consumer *consumer)
{
    consumer->turns.review = timer_new(consumer->loop, review, consumer);
}
