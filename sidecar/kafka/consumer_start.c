#include "base/clock.h"
#include "base/memory.h"
#include "base/worker.h"
#include "sidecar/kafka/member.h"

enum {
    SEARCH_MS = 10000,
    FIRST_OFFSETS_MS = 2000
};

struct start_search {
    struct kafka_consumer *consumer; /* The worker reads only its options. */
    struct member_client *client;
    struct kafka_query query;
    partition_list *starts;
    bool *was_missing; /* By topic. */
    bool failed;
};

static struct kafka_subject subject_of(const struct start_search *search)
{
    return (struct kafka_subject){"Read", NULL, search->consumer->options.group};
}

/* Fills in offsets and metadata. Returns how many of the partitions have a commit, or -1. */
static int read_commits(struct start_search *search, partition_list *partitions)
{
    struct kafka_query *query = &search->query;
    rd_kafka_resp_err_t code =
        rd_kafka_committed(search->client->kafka, partitions, kafka_query_time_left_ms(query));
    int count = 0;

    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code, subject_of(search));
    if (kafka_query_check_partitions(query, partitions, subject_of(search)) < 0)
        return -1;
    for (int i = 0; i < partitions->cnt; i++)
        count += partitions->elems[i].offset >= 0;
    return count;
}

/* Adds where "latest" lies in each partition of a topic, unless the topic cannot be used. */
static int add_latest(struct start_search *search, size_t place, partition_list *pins)
{
    const char *topic = search->consumer->options.topics.items[place];
    int count = kafka_query_partitions(&search->query, topic, "Read");

    if (count < 0)
        return search->query.error.kind == ERROR_UNAVAILABLE ? -1 : 0;
    CLEANUP(release_partition_list) partition_list *ends = rd_kafka_topic_partition_list_new(count);
    int64_t edge = search->was_missing[place] ? RD_KAFKA_OFFSET_BEGINNING : RD_KAFKA_OFFSET_END;

    rd_kafka_topic_partition_list_add_range(ends, topic, 0, count - 1);
    if (kafka_query_edges(&search->query, ends, edge) < 0)
        return -1;
    for (int i = 0; i < ends->cnt; i++)
        rd_kafka_topic_partition_list_add(pins, topic, ends->elems[i].partition)->offset =
            ends->elems[i].offset;
    return 0;
}

/* Commits the end of every partition of the subscription, also of those that other members own, so
 * that from then on a partition without a commit is a new one. The ends are read before the
 * commits: so if two members both find none, both read their ends before anything was delivered. */
static int pin_latest(struct start_search *search)
{
    CLEANUP(release_partition_list) partition_list *pins = rd_kafka_topic_partition_list_new(0);

    for (size_t i = 0; i < search->consumer->options.topics.count; i++)
        if (add_latest(search, i, pins) < 0)
            return -1;
    if (pins->cnt == 0)
        return -1; /* With the last topic's error. */

    CLEANUP(release_partition_list) partition_list *all = rd_kafka_topic_partition_list_copy(pins);
    int committed = read_commits(search, all);

    if (committed != 0)
        return committed;
    rd_kafka_resp_err_t code = rd_kafka_commit(search->client->kafka, pins, 0);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(&search->query, code, subject_of(search));
    return 0;
}

/* Knowing the first offset only makes the backlog exact, so no partition without a leader is
 * allowed to hold up the others. */
static void start_the_rest_at_their_first(struct start_search *search)
{
    CLEANUP(release_partition_list) partition_list *firsts = rd_kafka_topic_partition_list_new(0);
    partition_list *starts = search->starts;

    for (int i = 0; i < starts->cnt; i++) {
        if (starts->elems[i].offset < 0) {
            starts->elems[i].offset = RD_KAFKA_OFFSET_BEGINNING;
            rd_kafka_topic_partition_list_add(firsts, starts->elems[i].topic,
                                              starts->elems[i].partition);
        }
    }
    search->query.deadline_ms = clock_steady_ms() + FIRST_OFFSETS_MS;
    if (kafka_query_edges(&search->query, firsts, RD_KAFKA_OFFSET_BEGINNING) < 0)
        return;
    for (int i = 0; i < firsts->cnt; i++)
        rd_kafka_topic_partition_list_set_offset(
            starts, firsts->elems[i].topic, firsts->elems[i].partition, firsts->elems[i].offset);
}

static void search_on_worker(void *context)
{
    struct start_search *search = context;
    int committed = read_commits(search, search->starts);

    if (committed == 0 && search->consumer->options.start_at_latest)
        committed = pin_latest(search) < 0 ? -1 : read_commits(search, search->starts);
    search->failed = committed < 0;
    if (!search->failed)
        start_the_rest_at_their_first(search);
}

static void on_searched(void *context)
{
    struct start_search *search = context;
    bool is_awaited = search->consumer->group.search == search;

    if (!is_awaited || search->failed)
        release_partition_list(&search->starts);
    if (is_awaited)
        group_on_starts(search->consumer, search->starts,
                        search->failed ? &search->query.error : NULL);
    member_client_release(search->client);
    free(search->was_missing);
    free(search);
}

struct start_search *start_search_begin(struct kafka_consumer *consumer,
                                        const partition_list *partitions)
{
    struct start_search *search = NEW(struct start_search);
    size_t topic_count = consumer->options.topics.count;

    *search = (struct start_search){
        .consumer = consumer,
        .client = member_client_hold(consumer->client),
        .query = {consumer->client->handle, clock_steady_ms() + SEARCH_MS},
        .starts = rd_kafka_topic_partition_list_copy(partitions),
        .was_missing = memory_zeroed(topic_count, sizeof(bool)),
    };
    for (size_t i = 0; i < topic_count; i++)
        search->was_missing[i] = consumer->topics[i].was_missing;
    worker_run_alone(consumer->loop, search_on_worker, on_searched, search);
    return search;
}
