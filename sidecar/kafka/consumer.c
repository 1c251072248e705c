#include "sidecar/kafka/consumer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/kafka/member.h"

enum {
    POLL_MS = 1000, /* The group evicts a member that does not poll. */
    REJOIN_MS = 1000,
    FINISH_MS = 30000,
    CLOSE_MS = 3000,
    CLOSE_UNJOINED_MS = 500
};

struct member_client *member_client_hold(struct member_client *client)
{
    client->holders++;
    return client;
}

void member_client_release(struct member_client *client)
{
    if (--client->holders > 0)
        return;
    rd_kafka_queue_destroy(client->records);
    rd_kafka_queue_destroy(client->events);
    kafka_handle_free_later(client->loop, client->handle);
    free(client);
}

static bool user_chose_protocol(const struct kafka_settings *settings)
{
    return bytes_equal_any_case(bytes_of(kafka_property(settings, "group.protocol")),
                                BYTES("consumer"));
}

/* A group whose members are all cooperative admits no eager one, and the other way round. */
static bool try_other_strategy(struct kafka_consumer *consumer)
{
    if (user_chose_protocol(consumer->settings) ||
        kafka_property(consumer->settings, "partition.assignment.strategy") != NULL)
        return false;
    if (consumer->phase == MEMBER_ACTIVE)
        consumer->prefers_cooperative = !consumer->prefers_cooperative;
    member_restart(consumer);
    return consumer->prefers_cooperative;
}

static void on_client_error(void *context, rd_kafka_resp_err_t code, const char *words)
{
    struct kafka_consumer *consumer = context;

    member_set_trouble(consumer, TROUBLE_CONNECTION, words);
    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        group_lose_all(consumer);
        member_restart(consumer);
    } else {
        survey_topics_soon(consumer);
    }
}

static void on_error_event(struct kafka_consumer *consumer, rd_kafka_event_t *event)
{
    rd_kafka_resp_err_t code = kafka_error_event_code(event);
    const char *reason = rd_kafka_event_error_string(event);
    const struct kafka_subject subject = {"Read", NULL, consumer->options.group};

    if (code == RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL && try_other_strategy(consumer))
        return;
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
        code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        survey_topics_soon(consumer); /* Which finds out what topic it is. */
    else if (code > RD_KAFKA_RESP_ERR_NO_ERROR && !consumer->group.joined)
        member_set_trouble(consumer, TROUBLE_GROUP,
                           kafka_explain(consumer->settings, code, reason, subject).text);
    else
        kafka_handle_report(consumer->client->handle, code, reason);
}

static void serve_events(struct kafka_consumer *consumer)
{
    rd_kafka_event_t *event = NULL;

    while ((event = rd_kafka_queue_poll(consumer->client->events, 0)) != NULL) {
        switch (rd_kafka_event_type(event)) {
        case RD_KAFKA_EVENT_REBALANCE:
            group_on_rebalance(consumer, event);
            break;
        case RD_KAFKA_EVENT_OFFSET_COMMIT:
            commit_on_result(consumer, event);
            break;
        case RD_KAFKA_EVENT_ERROR:
            on_error_event(consumer, event);
            break;
        default:
            break;
        }
        rd_kafka_event_destroy(event);
    }
}

static void configure(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR);
    join_watch(conf);
}

static struct kafka_handle *make_handle(struct kafka_consumer *consumer, struct error *err)
{
    const struct property defaults[] = {
        {"queued.min.messages", "5000"},
        {"queued.max.messages.kbytes", "2048"},
        {"topic.metadata.refresh.interval.ms", "10000"}, /* How soon a new partition is seen. */
        {"metadata.max.age.ms", "900000"},
        /* Under the newer group protocol the rest are the broker's to set, so the list ends. */
        {user_chose_protocol(consumer->settings) ? NULL : "session.timeout.ms", "20000"},
        {"heartbeat.interval.ms", "1000"},
        {"partition.assignment.strategy",
         consumer->prefers_cooperative ? "cooperative-sticky" : "range,roundrobin"},
        {0},
    };
    const struct property fixed[] = {
        {"group.id", consumer->options.group},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"enable.partition.eof", "true"},
        {"isolation.level", "read_committed"},
        {"auto.offset.reset", "earliest"},
        {0},
    };
    const struct kafka_handle_options options = {KAFKA_ROLE_CONSUMER, defaults,        fixed,
                                                 configure,           on_client_error, consumer};

    return kafka_handle_new(consumer->settings, &options, err);
}

static int subscribe(const struct kafka_consumer *consumer, rd_kafka_t *kafka, struct error *err)
{
    const struct texts *names = &consumer->options.topics;
    CLEANUP(release_partition_list) partition_list *topics = rd_kafka_topic_partition_list_new(1);

    for (size_t i = 0; i < names->count; i++)
        if (!rd_kafka_topic_partition_list_find(topics, names->items[i], RD_KAFKA_PARTITION_UA))
            rd_kafka_topic_partition_list_add(topics, names->items[i], RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(kafka);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(kafka, topics);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return error_set(err, ERROR_INVALID, "group \"%s\" cannot subscribe to these topics: %s",
                         consumer->options.group, rd_kafka_err2str(code));
    return 0;
}

static void step(void *context);

static int open_client(struct kafka_consumer *consumer, struct error *err)
{
    struct kafka_handle *handle = make_handle(consumer, err);

    if (handle == NULL)
        return -1;
    if (subscribe(consumer, kafka_handle_client(handle), err) < 0) {
        kafka_handle_free_later(consumer->loop, handle);
        return -1;
    }
    struct member_client *client = NEW(struct member_client);

    *client = (struct member_client){consumer->loop, handle, kafka_handle_client(handle)};
    client->events = rd_kafka_queue_get_consumer(client->kafka);
    client->records = rd_kafka_queue_new(client->kafka);
    client->queue_max.count = kafka_handle_number(handle, "queued.min.messages");
    client->queue_max.size = kafka_handle_number(handle, "queued.max.messages.kbytes") * 1000;
    client->events_watch = kafka_watch_new(consumer->loop, client->events, step, consumer);
    client->records_watch = kafka_watch_new(consumer->loop, client->records, fetch_serve, consumer);
    consumer->client = member_client_hold(client);
    consumer->phase = MEMBER_ACTIVE;
    consumer->survey.topics_wanted = true;
    timer_soon(consumer->survey.due);
    return 0;
}

static void drop_client(struct kafka_consumer *consumer)
{
    kafka_watch_free(consumer->client->events_watch);
    kafka_watch_free(consumer->client->records_watch);
    member_client_release(consumer->client);
    consumer->client = NULL;
    consumer->phase = MEMBER_CLOSED;
    consumer->group.joined = consumer->commit.in_flight = false;
    timer_stop(consumer->step);
    timer_start(consumer->deadline, consumer->leave.asked ? 0 : REJOIN_MS);
}

static void start_deadline(struct kafka_consumer *consumer, uint64_t delay_ms)
{
    uint64_t now_ms = clock_steady_ms();

    if (consumer->leave.asked)
        delay_ms = MIN(delay_ms, MAX(consumer->leave.deadline_ms, now_ms) - now_ms);
    timer_start(consumer->deadline, delay_ms);
}

static void begin_closing(struct kafka_consumer *consumer)
{
    bool is_heard = consumer->group.joined && consumer->troubles[TROUBLE_CONNECTION] == NULL;

    consumer->phase = MEMBER_CLOSING;
    group_abandon_rebalance(consumer);
    rd_kafka_error_t *error =
        rd_kafka_consumer_close_queue(consumer->client->kafka, consumer->client->events);
    if (error != NULL) {
        rd_kafka_error_destroy(error);
        drop_client(consumer);
        return;
    }
    start_deadline(consumer, is_heard ? CLOSE_MS : CLOSE_UNJOINED_MS);
}

static void step(void *context)
{
    struct kafka_consumer *consumer = context;

    if (consumer->client == NULL)
        return;
    timer_start(consumer->step, POLL_MS);
    serve_events(consumer);
    if (consumer->phase == MEMBER_FINISHING)
        group_revoke_all(consumer);
    group_step(consumer);
    if (consumer->phase == MEMBER_FINISHING && list_is_empty(&consumer->partitions))
        begin_closing(consumer);
    else if (consumer->phase == MEMBER_CLOSING && rd_kafka_consumer_closed(consumer->client->kafka))
        drop_client(consumer);
}

static void on_deadline(void *context)
{
    struct kafka_consumer *consumer = context;
    struct error err;

    if (consumer->phase == MEMBER_FINISHING) {
        group_lose_all(consumer);
        begin_closing(consumer);
    } else if (consumer->phase == MEMBER_CLOSING) {
        drop_client(consumer);
    } else if (consumer->leave.asked) {
        consumer->leave.done(consumer->leave.context);
    } else if (open_client(consumer, &err) < 0) {
        member_set_trouble(consumer, TROUBLE_GROUP, err.message);
        timer_start(consumer->deadline, REJOIN_MS);
    }
}

static void begin_finishing(struct kafka_consumer *consumer, uint64_t timeout_ms)
{
    consumer->phase = MEMBER_FINISHING;
    start_deadline(consumer, timeout_ms);
    timer_soon(consumer->step);
}

void member_restart(struct kafka_consumer *consumer)
{
    if (consumer->phase == MEMBER_ACTIVE)
        begin_finishing(consumer, FINISH_MS);
}

void kafka_consumer_leave(struct kafka_consumer *consumer, uint64_t timeout_ms, done_fn *done,
                          void *context)
{
    INVARIANT(!consumer->leave.asked);
    consumer->leave.asked = true;
    consumer->leave.deadline_ms = clock_steady_ms() + timeout_ms;
    consumer->leave.done = done;
    consumer->leave.context = context;
    if (consumer->phase == MEMBER_ACTIVE || consumer->phase == MEMBER_FINISHING)
        begin_finishing(consumer, timeout_ms);
    else
        start_deadline(consumer, consumer->phase == MEMBER_CLOSING ? CLOSE_UNJOINED_MS : 0);
}

static void consumer_free(struct kafka_consumer *consumer)
{
    struct timer *timers[] = {consumer->step,         consumer->deadline,
                              consumer->fetch.more,   consumer->group.retry,
                              consumer->commit.send,  consumer->survey.due,
                              consumer->turns.review, consumer->commit.lesson_end};

    for (size_t i = 0; i < COUNT_OF(timers); i++)
        timer_free(timers[i]);
    free(consumer->topics);
    free(consumer);
}

struct kafka_consumer *kafka_consumer_new(uv_loop_t *loop, const struct kafka_settings *settings,
                                          const struct kafka_consumer_options *options,
                                          struct error *err)
{
    struct kafka_consumer *consumer = NEW(struct kafka_consumer);

    *consumer = (struct kafka_consumer){.loop = loop, .settings = settings, .options = *options};
    consumer->step = timer_new(loop, step, consumer);
    consumer->deadline = timer_new(loop, on_deadline, consumer);
    consumer->fetch.more = timer_new(loop, fetch_serve, consumer);
    group_init(consumer);
    commit_init(consumer);
    survey_init(consumer);
    turns_init(consumer);
    if (open_client(consumer, err) == 0)
        return consumer;
    consumer_free(consumer);
    return NULL;
}
