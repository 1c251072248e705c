#include "sidecar/kafka/admin.h"

#include "base/hash.h"
#include "sidecar/kafka/errands.h"

enum {
    /* librdkafka ends a request at its timeout; this is how much longer to wait for that. */
    RESULT_GRACE_MS = 2000
};

struct kafka_admin {
    const struct kafka_settings *settings;
    struct kafka_errands *errands;
};

struct question {
    struct kafka_errand errand;
    const struct kafka_settings *settings;
    char *topic;
    char *group;
    int32_t number; /* The partition, or how many to create. */
    union {
        kafka_cluster_fn *cluster;
        kafka_topic_fn *topic;
        kafka_commit_fn *commit;
        kafka_members_fn *members;
        result_fn *result;
    } done;
    void *context;

    struct kafka_cluster cluster;
    struct kafka_topic description;
    struct kafka_commit commit;
    partition_list *commits; /* Holds the commit's metadata. */
    rd_kafka_event_t *reply;
    const struct rd_kafka_group_list *groups;
};

struct kafka_admin *kafka_admin_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                    uint64_t timeout_ms)
{
    const struct kafka_handle_options options = {.role = KAFKA_ROLE_ADMIN};
    struct kafka_admin *admin = NEW(struct kafka_admin);

    admin->settings = settings;
    admin->errands = kafka_errands_new(loop, settings, &options, timeout_ms);
    return admin;
}

static struct question *question_of(struct kafka_errand *errand)
{
    return CONTAINER_OF(errand, struct question, errand);
}

static void ask(struct kafka_admin *admin, struct question content)
{
    struct question *question = NEW(struct question);

    *question = content;
    question->settings = admin->settings;
    kafka_errands_send(admin->errands, &question->errand);
}

static void question_free(struct question *question)
{
    rd_kafka_event_destroy(question->reply);
    release_partition_list(&question->commits);
    free(question->topic);
    free(question->group);
    if (question->groups != NULL)
        rd_kafka_group_list_destroy(question->groups);
    free(question);
}

/* What each of librdkafka's admin calls needs. */
struct request {
    rd_kafka_t *client;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *replies;
};

static struct request request_begin(const struct kafka_query *query)
{
    struct request request = {.client = kafka_handle_client(query->handle)};

    request.options = rd_kafka_AdminOptions_new(request.client, RD_KAFKA_ADMIN_OP_ANY);
    request.replies = rd_kafka_queue_new(request.client);
    rd_kafka_AdminOptions_set_request_timeout(request.options, kafka_query_time_left_ms(query),
                                              NULL, 0);
    return request;
}

/* Waits for the reply, and leaves it in the question. */
static rd_kafka_resp_err_t request_end(struct request *request, const struct kafka_query *query,
                                       struct question *question)
{
    question->reply =
        rd_kafka_queue_poll(request->replies, kafka_query_time_left_ms(query) + RESULT_GRACE_MS);
    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->replies);
    return question->reply != NULL ? rd_kafka_event_error(question->reply)
                                   : RD_KAFKA_RESP_ERR__TIMED_OUT;
}

static int reach(struct kafka_errand *errand, struct kafka_query *query)
{
    struct kafka_cluster *cluster = &question_of(errand)->cluster;
    rd_kafka_t *client = kafka_handle_client(query->handle);
    const rd_kafka_metadata_t *metadata = kafka_query_metadata(query);

    if (metadata == NULL)
        return -1;
    cluster->brokers = (size_t)metadata->broker_cnt;
    for (size_t i = 0; i < cluster->brokers; i++) {
        const struct rd_kafka_metadata_broker *broker = &metadata->brokers[i];

        cluster->addresses +=
            XXH3_64bits_withSeed(broker->host, strlen(broker->host), (uint64_t)broker->port);
    }
    rd_kafka_metadata_destroy(metadata);

    char *id = rd_kafka_clusterid(client, kafka_query_time_left_ms(query));
    cluster->id = XXH3_64bits(id, bytes_of(id).size) % INT64_MAX + 1;
    rd_kafka_mem_free(client, id);
    return 0;
}

static void on_reached(struct kafka_errand *errand, const struct error *err)
{
    struct question *question = question_of(errand);

    question->done.cluster(question->context, err == NULL ? &question->cluster : NULL, err);
    question_free(question);
}

void kafka_admin_reach(struct kafka_admin *admin, kafka_cluster_fn *done, void *context)
{
    ask(admin,
        (struct question){.errand = {reach, on_reached}, .done.cluster = done, .context = context});
}

static void take_config_entry(struct kafka_topic *topic, const rd_kafka_ConfigEntry_t *entry)
{
    const char *name = rd_kafka_ConfigEntry_name(entry);
    const char *value = rd_kafka_ConfigEntry_value(entry);

    if (value == NULL)
        return;
    if (strcmp(name, "cleanup.policy") == 0) {
        topic->config_known = true;
        topic->compacts = strstr(value, "compact") != NULL;
        topic->deletes = strstr(value, "delete") != NULL;
    } else if (strcmp(name, "retention.ms") == 0) {
        topic->retention_ms = strtoll(value, NULL, 10);
    } else if (strcmp(name, "retention.bytes") == 0) {
        topic->retention_bytes = strtoll(value, NULL, 10);
    } else if (strcmp(name, "max.message.bytes") == 0) {
        topic->max_message_bytes = strtoll(value, NULL, 10);
    }
}

static int describe_config(struct question *question, struct kafka_query *query)
{
    rd_kafka_ConfigResource_t *wanted =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, question->topic);
    struct request request = request_begin(query);
    size_t count = 0;

    rd_kafka_DescribeConfigs(request.client, &wanted, 1, request.options, request.replies);
    rd_kafka_ConfigResource_destroy(wanted);
    rd_kafka_resp_err_t code = request_end(&request, query, question);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code,
                                (struct kafka_subject){"DescribeConfigs", question->topic});

    const rd_kafka_ConfigResource_t **resources = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(question->reply), &count);
    if (count == 0)
        return 0;
    /* A denied resource has no entries. */
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resources[0], &count);
    for (size_t i = 0; i < count; i++)
        take_config_entry(&question->description, entries[i]);
    return 0;
}

static int describe_topic(struct kafka_errand *errand, struct kafka_query *query)
{
    struct question *question = question_of(errand);
    struct kafka_topic *topic = &question->description;

    *topic = (struct kafka_topic){.retention_ms = -1, .retention_bytes = -1};
    topic->partitions = kafka_query_partitions(query, question->topic, "Describe");
    if (topic->partitions < 0)
        return -1;
    /* The in-memory broker has no settings to tell, and would not answer. */
    return question->settings->in_memory ? 0 : describe_config(question, query);
}

static void on_described(struct kafka_errand *errand, const struct error *err)
{
    struct question *question = question_of(errand);

    question->done.topic(question->context, err == NULL ? &question->description : NULL, err);
    question_free(question);
}

void kafka_admin_describe_topic(struct kafka_admin *admin, const char *topic, kafka_topic_fn *done,
                                void *context)
{
    ask(admin, (struct question){.errand = {describe_topic, on_described},
                                 .topic = text_copy(topic),
                                 .done.topic = done,
                                 .context = context});
}

static int check_creation(const struct question *question, struct kafka_query *query)
{
    size_t count = 0;
    const rd_kafka_topic_result_t **results = rd_kafka_CreateTopics_result_topics(
        rd_kafka_event_CreateTopics_result(question->reply), &count);
    rd_kafka_resp_err_t code =
        count == 1 ? rd_kafka_topic_result_error(results[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    const char *reason = count == 1 ? rd_kafka_topic_result_error_string(results[0]) : NULL;

    if (code == RD_KAFKA_RESP_ERR_NO_ERROR || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return 0;
    return error_set(&query->error, ERROR_REFUSED, "%s",
                     kafka_explain(question->settings, code, reason,
                                   (struct kafka_subject){"Create", question->topic})
                         .text);
}

static int create_topic(struct kafka_errand *errand, struct kafka_query *query)
{
    struct question *question = question_of(errand);
    const struct kafka_subject subject = {"Create", question->topic};

    /* The in-memory broker makes any topic that is asked about. */
    if (question->settings->in_memory)
        return kafka_query_partitions(query, question->topic, "Create");
    if (kafka_query_brokers(query) < 0)
        return -1;

    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(question->topic, question->number, -1, NULL, 0);
    if (topic == NULL)
        return kafka_query_fail(query, RD_KAFKA_RESP_ERR_INVALID_PARTITIONS, subject);
    struct request request = request_begin(query);

    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "compact");
    rd_kafka_AdminOptions_set_operation_timeout(request.options, kafka_query_time_left_ms(query),
                                                NULL, 0);
    rd_kafka_CreateTopics(request.client, &topic, 1, request.options, request.replies);
    rd_kafka_NewTopic_destroy(topic);
    rd_kafka_resp_err_t code = request_end(&request, query, question);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code, subject);
    return check_creation(question, query);
}

static void on_created(struct kafka_errand *errand, const struct error *err)
{
    struct question *question = question_of(errand);

    question->done.result(question->context, err);
    question_free(question);
}

void kafka_admin_create_compacted_topic(struct kafka_admin *admin, const char *topic,
                                        int32_t partitions, result_fn *done, void *context)
{
    ask(admin, (struct question){.errand = {create_topic, on_created},
                                 .topic = text_copy(topic),
                                 .number = partitions,
                                 .done.result = done,
                                 .context = context});
}

static int list_members(struct kafka_errand *errand, struct kafka_query *query)
{
    struct question *question = question_of(errand);

    if (kafka_query_brokers(query) < 0)
        return -1;
    rd_kafka_resp_err_t code =
        rd_kafka_list_groups(kafka_handle_client(query->handle), question->group, &question->groups,
                             kafka_query_time_left_ms(query));

    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code,
                                (struct kafka_subject){"Describe", NULL, question->group});
    return 0;
}

static void on_members_listed(struct kafka_errand *errand, const struct error *err)
{
    struct question *question = question_of(errand);
    const struct rd_kafka_group_info *group =
        err == NULL && question->groups->group_cnt > 0 ? question->groups->groups : NULL;
    size_t count = group != NULL ? (size_t)group->member_cnt : 0;
    CLEANUP(release_memory) const char **ids = memory_zeroed(count + 1, sizeof *ids);

    for (size_t i = 0; i < count; i++)
        ids[i] = group->members[i].member_id;
    question->done.members(question->context, (struct texts){ids, count}, err);
    question_free(question);
}

void kafka_admin_list_members(struct kafka_admin *admin, const char *group, kafka_members_fn *done,
                              void *context)
{
    ask(admin, (struct question){.errand = {list_members, on_members_listed},
                                 .group = text_copy(group),
                                 .done.members = done,
                                 .context = context});
}

/* A client hears that its group is denied only as an event, while it waits for a coordinator. */
static bool is_group_denied(rd_kafka_t *client)
{
    bool is_denied = false;

    for (rd_kafka_message_t *event; (event = rd_kafka_consumer_poll(client, 0)) != NULL;) {
        is_denied = is_denied || event->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        rd_kafka_message_destroy(event);
    }
    return is_denied;
}

/* Asks as a consumer that never subscribes. librdkafka's admin call for this leaks its request
 * whenever the coordinator cannot be found. */
static rd_kafka_resp_err_t ask_coordinator(struct kafka_query *query, partition_list *commits)
{
    rd_kafka_t *client = kafka_handle_client(query->handle);

    for (int wait_ms = KAFKA_FIRST_WAIT_MS;; wait_ms *= 2) {
        int left_ms = kafka_query_time_left_ms(query);
        rd_kafka_resp_err_t code = rd_kafka_committed(client, commits, MIN(wait_ms, left_ms));

        if (is_group_denied(client) && code != RD_KAFKA_RESP_ERR_NO_ERROR)
            return RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
        if (!kafka_error_is_silence(code) || wait_ms >= left_ms)
            return code;
    }
}

static int read_commit(struct kafka_errand *errand, struct kafka_query *query)
{
    struct question *question = question_of(errand);
    const struct kafka_subject subject = {"Describe", question->topic, question->group};

    if (kafka_query_brokers(query) < 0)
        return -1;
    question->commits = rd_kafka_topic_partition_list_new(1);
    const rd_kafka_topic_partition_t *found =
        rd_kafka_topic_partition_list_add(question->commits, question->topic, question->number);
    rd_kafka_resp_err_t code = ask_coordinator(query, question->commits);

    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return kafka_query_fail(query, code, subject);
    question->commit = (struct kafka_commit){MAX(found->offset, -1), kafka_metadata_of(found)};
    return kafka_query_check_partitions(query, question->commits, subject);
}

static void on_commit_read(struct kafka_errand *errand, const struct error *err)
{
    struct question *question = question_of(errand);

    question->done.commit(question->context, err == NULL ? &question->commit : NULL, err);
    question_free(question);
}

void kafka_admin_read_commit(struct kafka_admin *admin, const char *group, const char *topic,
                             int32_t partition, kafka_commit_fn *done, void *context)
{
    char *own_group = text_copy(group);

    ask(admin, (struct question){.errand = {read_commit, on_commit_read, own_group},
                                 .topic = text_copy(topic),
                                 .group = own_group,
                                 .number = partition,
                                 .done.commit = done,
                                 .context = context});
}
