/* librdkafka says when something goes wrong, but not when it is over, and learns the ends of
 * partitions only by fetching. So while there is trouble or a pause, a worker asks Kafka. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/worker.h"
#include "sidecar/kafka/member.h"

enum {
    INTERVAL_MS = 1000,
    SURVEY_MS = 5000
};

struct finding {
    bool is_unusable; /* At first, as the last survey left it. */
    bool is_missing;
};

struct survey {
    struct kafka_consumer *consumer; /* The worker reads only its options. */
    struct member_client *client;
    struct kafka_query query;
    struct finding *findings; /* By topic; NULL if only the ends are wanted. */
    partition_list *ends;
    bool answered;
    char *topic_trouble;
};

/* A listing of all topics is the one answer that makes librdkafka review its subscription now. */
static void review_subscription(struct survey *survey)
{
    const rd_kafka_metadata_t *metadata = NULL;

    if (rd_kafka_metadata(survey->client->kafka, 1, NULL, &metadata, SURVEY_MS) == 0)
        rd_kafka_metadata_destroy(metadata);
}

static bool survey_topics(struct survey *survey)
{
    const struct texts *topics = &survey->consumer->options.topics;
    const struct error *error = &survey->query.error;
    bool has_gained = false;

    for (size_t i = 0; i < topics->count; i++) {
        survey->query.deadline_ms = clock_steady_ms() + SURVEY_MS;
        bool failed = kafka_query_partitions(&survey->query, topics->items[i], "Read") < 0;

        if (failed && error->kind == ERROR_UNAVAILABLE)
            return false;
        if (failed && survey->topic_trouble == NULL)
            survey->topic_trouble = text_copy(error->message);
        has_gained = has_gained || (survey->findings[i].is_unusable && !failed);
        survey->findings[i] = (struct finding){failed, failed && error->kind == ERROR_NOT_FOUND};
    }
    if (has_gained)
        review_subscription(survey);
    return true;
}

static void survey_on_worker(void *context)
{
    struct survey *survey = context;

    survey->answered = survey->findings == NULL || survey_topics(survey);
    if (survey->answered)
        kafka_query_edges(&survey->query, survey->ends, RD_KAFKA_OFFSET_END);
}

static void take_findings(struct kafka_consumer *consumer, const struct survey *survey)
{
    for (size_t i = 0; i < consumer->options.topics.count; i++) {
        consumer->topics[i].is_unusable = survey->findings[i].is_unusable;
        consumer->topics[i].was_missing |= survey->findings[i].is_missing;
    }
    member_set_trouble(consumer, TROUBLE_CONNECTION, NULL);
    member_set_trouble(consumer, TROUBLE_TOPIC, survey->topic_trouble);
}

static void take_ends(struct kafka_consumer *consumer, const partition_list *ends)
{
    for (int i = 0; i < ends->cnt; i++) {
        const rd_kafka_topic_partition_t *end = &ends->elems[i];
        struct member_partition *partition = group_find(consumer, end->topic, end->partition);

        if (partition != NULL && end->offset >= 0)
            partition->surveyed_end = end->offset;
    }
}

static bool is_needed(const struct kafka_consumer *consumer)
{
    return consumer->survey.topics_wanted || consumer->fetch.paused ||
           consumer->fetch.paused_partitions > 0;
}

static void on_surveyed(void *context)
{
    struct survey *survey = context;
    struct kafka_consumer *consumer = survey->consumer;

    consumer->survey.running = false;
    if (survey->client == consumer->client && survey->findings != NULL) {
        if (survey->answered)
            take_findings(consumer, survey);
        else
            member_set_trouble(consumer, TROUBLE_CONNECTION, survey->query.error.message);
        if (!survey->answered || survey->topic_trouble != NULL)
            consumer->survey.topics_wanted = true;
    }
    take_ends(consumer, survey->ends);
    if (is_needed(consumer))
        survey_ends_soon(consumer);
    release_partition_list(&survey->ends);
    member_client_release(survey->client);
    free(survey->findings);
    free(survey->topic_trouble);
    free(survey);
}

static void begin_survey(void *context)
{
    struct kafka_consumer *consumer = context;
    size_t topic_count = consumer->options.topics.count;

    if (consumer->survey.running || consumer->phase != MEMBER_ACTIVE || !is_needed(consumer))
        return;
    struct survey *survey = NEW(struct survey);

    *survey = (struct survey){
        .consumer = consumer,
        .client = member_client_hold(consumer->client),
        .query = {consumer->client->handle, clock_steady_ms() + SURVEY_MS},
        .ends = rd_kafka_topic_partition_list_new(0),
    };
    if (consumer->survey.topics_wanted) {
        survey->findings = memory_zeroed(topic_count, sizeof *survey->findings);
        for (size_t i = 0; i < topic_count; i++)
            survey->findings[i].is_unusable = consumer->topics[i].is_unusable;
    }
    LIST_EACH (link, &consumer->partitions) {
        const struct member_partition *own = partition_at(link);

        if (consumer->fetch.paused || own->pauses != 0)
            rd_kafka_topic_partition_list_add(survey->ends, own->public.topic, own->public.number);
    }
    consumer->survey.topics_wanted = false;
    consumer->survey.running = true;
    worker_run_alone(consumer->loop, survey_on_worker, on_surveyed, survey);
}

void survey_ends_soon(struct kafka_consumer *consumer)
{
    timer_start_by(consumer->survey.due, INTERVAL_MS);
}

void survey_topics_soon(struct kafka_consumer *consumer)
{
    consumer->survey.topics_wanted = true;
    timer_start_by(consumer->survey.due, INTERVAL_MS);
}

void survey_init(struct kafka_consumer *consumer)
{
    consumer->survey.due = timer_new(consumer->loop, begin_survey, consumer);
}
