#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "sidecar/kafka/member.h"

enum {
    SEARCH_RETRY_MS = 500,
    /* Then the assignment itself may be what is wrong, as when its topic has been deleted. */
    SEARCHES_MAX = 6,
    LAST_COMMIT_MS = 5000
};

static struct member_topic *find_topic(struct kafka_consumer *consumer, const char *name)
{
    struct member_topic *last = consumer->fetch.last_topic;

    if (last != NULL && strcmp(last->name, name) == 0)
        return last;
    for (size_t i = 0; i < consumer->options.topics.count; i++)
        if (strcmp(consumer->topics[i].name, name) == 0)
            return consumer->fetch.last_topic = &consumer->topics[i];
    return NULL;
}

struct member_partition *group_find(struct kafka_consumer *consumer, const char *topic,
                                    int32_t number)
{
    const struct member_topic *found = find_topic(consumer, topic);

    if (found == NULL || number < 0 || (size_t)number >= found->partition_capacity)
        return NULL;
    return found->partitions[number];
}

static struct member_partition *add_partition(struct kafka_consumer *consumer,
                                              struct member_topic *topic, int32_t number,
                                              int64_t offset, struct bytes metadata)
{
    struct member_partition *partition = NEW(struct member_partition);
    size_t known = topic->partition_capacity;

    topic->partitions = memory_grow(topic->partitions, &topic->partition_capacity,
                                    (size_t)number + 1, sizeof *topic->partitions);
    for (size_t i = known; i < topic->partition_capacity; i++)
        topic->partitions[i] = NULL;
    *partition = (struct member_partition){.public = {topic->name, number},
                                           .consumer = consumer,
                                           .topic = topic,
                                           .next_offset = MAX(offset, 0),
                                           .start_is_guessed = offset < 0,
                                           .surveyed_end = -1};
    topic->partitions[number] = partition;
    list_append(&consumer->partitions, &partition->link);
    consumer->options.handlers->assigned(consumer->options.context, &partition->public,
                                         partition->next_offset, metadata);
    return partition;
}

static void remove_partition(struct member_partition *partition)
{
    struct kafka_consumer *consumer = partition->consumer;

    if (partition->state != PARTITION_RELEASED)
        consumer->options.handlers->lost(consumer->options.context, &partition->public);
    /* A pause would outlast the assignment. */
    fetch_set_pause(partition, PAUSE_FOR_USER | PAUSE_FOR_TURNS, false);
    fetch_end_trouble(partition);
    partition->topic->partitions[partition->public.number] = NULL;
    list_remove(&partition->link);
    buffer_free(&partition->commit_metadata);
    free(partition);
}

struct member_partition *group_restart_partition(struct member_partition *partition, int64_t offset)
{
    struct kafka_consumer *consumer = partition->consumer;
    struct member_topic *topic = partition->topic;
    int32_t number = partition->public.number;

    remove_partition(partition);
    partition = add_partition(consumer, topic, number, offset, BYTES(""));
    /* The old commit would skip records, once the log has grown back past it. */
    if (!partition->commit_wanted)
        kafka_partition_commit(&partition->public, offset, BYTES(""));
    return partition;
}

static void revoke_partition(struct member_partition *partition)
{
    const struct kafka_consumer_options *options = &partition->consumer->options;

    if (partition->state != PARTITION_FLOWING)
        return;
    partition->state = PARTITION_REVOKING;
    options->handlers->revoking(options->context, &partition->public);
}

void group_revoke_all(struct kafka_consumer *consumer)
{
    LIST_EACH (link, &consumer->partitions)
        revoke_partition(partition_at(link));
}

void group_lose_all(struct kafka_consumer *consumer)
{
    LIST_EACH (link, &consumer->partitions)
        remove_partition(partition_at(link));
}

void kafka_partition_release(struct kafka_partition *partition)
{
    struct member_partition *own = member_partition_of(partition);

    INVARIANT(own->state == PARTITION_REVOKING);
    own->state = PARTITION_RELEASED;
    own->released_ms = clock_steady_ms();
    timer_soon(own->consumer->step);
}

/* Tells librdkafka to start or to stop fetching the partitions, which lets the rebalance go on. */
static void answer(struct kafka_consumer *consumer, const partition_list *partitions, bool start)
{
    rd_kafka_t *kafka = consumer->client->kafka;
    rd_kafka_resp_err_t code;

    if (consumer->group.cooperative) {
        rd_kafka_error_t *error = start ? rd_kafka_incremental_assign(kafka, partitions)
                                        : rd_kafka_incremental_unassign(kafka, partitions);

        code = rd_kafka_error_code(error);
        rd_kafka_error_destroy(error);
        join_expect(consumer);
    } else {
        code = rd_kafka_assign(kafka, start ? partitions : NULL);
    }
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && consumer->phase == MEMBER_ACTIVE) {
        log_warning("subscription %s: joining anew after a failed rebalance: %s",
                    consumer->options.name, rd_kafka_err2str(code));
        member_restart(consumer);
    }
}

static void forget_assigning(struct kafka_consumer *consumer)
{
    release_partition_list(&consumer->group.assigning);
    consumer->group.search = NULL;
    consumer->group.failed_searches = 0;
    timer_stop(consumer->group.retry);
}

void group_abandon_rebalance(struct kafka_consumer *consumer)
{
    /* What is fetched for a partition that the user was never given is dropped. */
    if (consumer->group.assigning != NULL)
        answer(consumer, consumer->group.assigning, true);
    if (consumer->group.revoking != NULL)
        answer(consumer, consumer->group.revoking, false);
    forget_assigning(consumer);
    release_partition_list(&consumer->group.revoking);
}

static void start_partition(struct kafka_consumer *consumer,
                            const rd_kafka_topic_partition_t *start)
{
    struct member_topic *topic = find_topic(consumer, start->topic);
    struct member_partition *stale = group_find(consumer, start->topic, start->partition);
    rd_kafka_queue_t *queue =
        rd_kafka_queue_get_partition(consumer->client->kafka, start->topic, start->partition);

    rd_kafka_queue_forward(queue, consumer->client->records);
    rd_kafka_queue_destroy(queue);
    if (stale != NULL)
        remove_partition(stale);
    if (topic != NULL)
        add_partition(consumer, topic, start->partition, start->offset, kafka_metadata_of(start));
}

static void search_starts(void *context)
{
    struct kafka_consumer *consumer = context;

    consumer->group.search = start_search_begin(consumer, consumer->group.assigning);
}

void group_on_starts(struct kafka_consumer *consumer, partition_list *starts,
                     const struct error *err)
{
    CLEANUP(release_partition_list) partition_list *owned = starts;

    consumer->group.search = NULL;
    if (consumer->phase != MEMBER_ACTIVE)
        return;
    member_set_trouble(consumer, TROUBLE_GROUP, err != NULL ? err->message : NULL);
    if (err != NULL) {
        if (++consumer->group.failed_searches < SEARCHES_MAX)
            timer_start(consumer->group.retry, SEARCH_RETRY_MS);
        else
            member_restart(consumer);
        return;
    }
    for (int i = 0; i < owned->cnt; i++)
        start_partition(consumer, &owned->elems[i]);
    if (owned->cnt > 0)
        log_info("subscription %s: group %s assigned %d partition%s", consumer->options.name,
                 consumer->options.group, owned->cnt, owned->cnt == 1 ? "" : "s");
    forget_assigning(consumer);
    answer(consumer, owned, true);
}

static void on_assign(struct kafka_consumer *consumer, const partition_list *partitions)
{
    consumer->totals.rebalances++;
    consumer->group.joined = true;
    member_set_trouble(consumer, TROUBLE_COMMIT, NULL);
    consumer->group.assigning = rd_kafka_topic_partition_list_copy(partitions);
    if (partitions->cnt == 0)
        group_on_starts(consumer, rd_kafka_topic_partition_list_new(0), NULL);
    else if (consumer->phase == MEMBER_ACTIVE)
        search_starts(consumer);
}

static void on_revoke(struct kafka_consumer *consumer, const partition_list *partitions)
{
    bool is_lost = rd_kafka_assignment_lost(consumer->client->kafka);

    if (is_lost && !list_is_empty(&consumer->partitions))
        log_warning("subscription %s: group %s has gone on without this member, so its unfinished "
                    "messages will be delivered again",
                    consumer->options.name, consumer->options.group);
    consumer->group.revoking = rd_kafka_topic_partition_list_copy(partitions);
    for (int i = 0; i < partitions->cnt; i++) {
        struct member_partition *partition =
            group_find(consumer, partitions->elems[i].topic, partitions->elems[i].partition);

        if (partition != NULL && is_lost)
            remove_partition(partition);
        else if (partition != NULL)
            revoke_partition(partition);
    }
}

void group_on_rebalance(struct kafka_consumer *consumer, rd_kafka_event_t *event)
{
    const partition_list *partitions = rd_kafka_event_topic_partition_list(event);
    struct bytes protocol = bytes_of(rd_kafka_rebalance_protocol(consumer->client->kafka));

    /* librdkafka no longer waits for an answer to an earlier one. */
    forget_assigning(consumer);
    release_partition_list(&consumer->group.revoking);

    if (!bytes_equal(protocol, BYTES("NONE")))
        consumer->group.cooperative = bytes_equal(protocol, BYTES("COOPERATIVE"));
    commit_on_rebalance(consumer);
    if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        on_assign(consumer, partitions);
    else
        on_revoke(consumer, partitions);
    if (consumer->phase == MEMBER_CLOSING)
        group_abandon_rebalance(consumer);
}

static bool can_go(const struct member_partition *partition, uint64_t now_ms)
{
    if (partition->state != PARTITION_RELEASED)
        return false;
    if (!partition->commit_wanted && !partition->commit_in_flight)
        return true;
    if (now_ms < partition->released_ms + LAST_COMMIT_MS)
        return false;
    log_warning("subscription %s: the last commit of %s partition %d did not land, so its next "
                "owner may deliver some messages again",
                partition->consumer->options.name, partition->public.topic,
                partition->public.number);
    return true;
}

void group_step(struct kafka_consumer *consumer)
{
    uint64_t now_ms = clock_steady_ms();
    bool is_waiting = false;

    LIST_EACH (link, &consumer->partitions) {
        struct member_partition *partition = partition_at(link);

        if (can_go(partition, now_ms))
            remove_partition(partition);
        else if (partition->state != PARTITION_FLOWING)
            is_waiting = true;
    }
    if (consumer->group.revoking == NULL || is_waiting || consumer->phase != MEMBER_ACTIVE)
        return;
    answer(consumer, consumer->group.revoking, false);
    release_partition_list(&consumer->group.revoking);
    consumer->group.joined = !list_is_empty(&consumer->partitions);
}

void group_init(struct kafka_consumer *consumer)
{
    const struct texts *names = &consumer->options.topics;

    consumer->topics = memory_zeroed(names->count, sizeof *consumer->topics);
    for (size_t i = 0; i < names->count; i++)
        consumer->topics[i] = (struct member_topic){names->items[i], strlen(names->items[i])};
    list_init(&consumer->partitions);
    consumer->group.retry = timer_new(consumer->loop, search_starts, consumer);
}
