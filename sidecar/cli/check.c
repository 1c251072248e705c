/* `outrider check`: the settings, and then whether Kafka has what they need. It changes nothing. */
#include "base/clock.h"
#include "base/memory.h"
#include "sidecar/cli/process.h"
#include "sidecar/cli/requirements.h"
#include "sidecar/kafka/admin.h"

struct check {
    struct config config;
    struct texts published;
    struct requirements requirements;
    struct kafka_admin *admin;
    struct kafka_admin **admins; /* All so far, since each lasts as long as the process. */
    size_t admin_count;
    struct kafka_cluster near;
    const struct subscription_settings *mirror; /* Whose far cluster `admin` asks, or NULL. */
    uint64_t timeout_ms;
    size_t current; /* The requirement that Kafka is being asked about. */
    size_t failures;
};

static void ask_next(struct check *check);

static void turn_to(struct check *check, const struct kafka_settings *cluster)
{
    check->admin = kafka_admin_new(uv_default_loop(), cluster, check->timeout_ms);
    check->admins =
        memory_resize(check->admins, check->admin_count + 1, sizeof(struct kafka_admin *));
    check->admins[check->admin_count++] = check->admin;
}

static void tell(const struct check *check, const char *verdict, const char *finding)
{
    CLEANUP(release_memory)
    char *what = requirement_describe(&check->requirements.items[check->current]);

    command_say("%-8s%s: %s", verdict, what, finding);
}

static void tell_failure(struct check *check, const char *finding)
{
    tell(check, "FAILED", finding);
    check->failures++;
}

static void judge_dead_letter_topic(struct check *check, const struct kafka_topic *topic)
{
    if (!topic->config_known)
        tell(check, "warning", "cannot tell whether dead letters expire: allow DescribeConfigs");
    else if (!kafka_topic_expires(topic))
        tell(check, "ok", "keeps its dead letters");
    else
        tell_failure(check, "dead letters would expire: set its cleanup.policy to compact");
}

static void on_topic(void *context, const struct kafka_topic *topic, const struct error *err)
{
    struct check *check = context;
    bool is_for_letters =
        check->requirements.items[check->current].kind == REQUIRE_DEAD_LETTER_TOPIC;

    if (err != NULL && err->kind == ERROR_NOT_FOUND && is_for_letters) {
        tell(check, "warning", "does not exist yet; the sidecar creates it if it is allowed to");
    } else if (err != NULL) {
        tell_failure(check, err->message);
    } else if (is_for_letters) {
        judge_dead_letter_topic(check, topic);
    } else {
        CLEANUP(release_memory)
        char *finding =
            text_format("%d partition%s", topic->partitions, topic->partitions == 1 ? "" : "s");

        tell(check, "ok", finding);
    }
    check->current++;
    ask_next(check);
}

static void on_commit(void *context, const struct kafka_commit *commit, const struct error *err)
{
    struct check *check = context;

    (void)commit;
    if (err != NULL)
        tell_failure(check, err->message);
    else
        tell(check, "ok", "its offsets can be read");
    check->current++;
    ask_next(check);
}

static void on_far_reached(void *context, const struct kafka_cluster *cluster,
                           const struct error *err)
{
    struct check *check = context;
    const char *verdict = "ok";
    const char *finding = "connected";

    if (err != NULL ||
        (cluster->id == check->near.id && cluster->addresses == check->near.addresses)) {
        verdict = "FAILED";
        finding = err != NULL ? err->message : "it is the cluster that the mirror reads from";
        check->failures++;
        check->current += check->mirror->topics.count;
    } else if (cluster->id == check->near.id) {
        verdict = "warning";
        finding = "it has the near cluster's id, and is refused if it proves to be that cluster";
    }
    command_say("%-8sfar cluster of %s at %s: %s", verdict, check->mirror->name,
                kafka_brokers(&check->mirror->mirror.kafka), finding);
    ask_next(check);
}

static void ask_next(struct check *check)
{
    if (check->current == check->requirements.count)
        process_exit(check->failures == 0 ? EXIT_DONE : EXIT_FAILED);
    const struct requirement *item = &check->requirements.items[check->current];

    if (item->mirror != check->mirror) {
        check->mirror = item->mirror;
        turn_to(check, &item->mirror->mirror.kafka);
        kafka_admin_reach(check->admin, on_far_reached, check);
    } else if (item->kind == REQUIRE_GROUP) {
        kafka_admin_read_commit(check->admin, item->name, item->topic, 0, on_commit, check);
    } else {
        kafka_admin_describe_topic(check->admin, item->name, on_topic, check);
    }
}

static void on_reached(void *context, const struct kafka_cluster *cluster, const struct error *err)
{
    struct check *check = context;
    const char *brokers = kafka_brokers(&check->config.kafka);

    if (err != NULL) {
        command_say("FAILED  Kafka at %s: %s", brokers, err->message);
        process_exit(EXIT_FAILED);
    }
    command_say("ok      Kafka at %s: connected, %zu broker%s", brokers, cluster->brokers,
                cluster->brokers == 1 ? "" : "s");
    check->near = *cluster;
    ask_next(check);
}

static void check_outbox(struct check *check)
{
    const struct outbox_settings *outbox = &check->config.outbox;
    bool is_polled = false;
    struct error err;

    if (outbox_check(outbox, &is_polled, &err) < 0) {
        command_say("FAILED  outbox table %s: %s", outbox->table, err.message);
        check->failures++;
    } else if (is_polled && outbox_dialect_of(outbox) == OUTBOX_POSTGRESQL) {
        command_say("warning outbox table %s: it lacks the trigger that \"outrider outbox schema\" "
                    "prints, so it is polled",
                    outbox->table);
    } else {
        command_say("ok      outbox table %s: can be read and deleted from", outbox->table);
    }
}

static int read_published(const struct invocation *invocation, struct texts *out, struct error *err)
{
    out->items = memory_zeroed(invocation->options.count + 1, sizeof(*out->items));
    for (size_t i = 0; i < invocation->options.count; i++) {
        const struct property *option = &invocation->options.items[i];

        if (strcmp(option->name, "--topic") != 0)
            continue;
        if (topic_check(bytes_of(option->value), err) < 0)
            return error_wrap(err, "--topic");
        out->items[out->count++] = option->value;
    }
    return 0;
}

static enum exit_status run(const struct invocation *invocation)
{
    bool offline = invocation_value(invocation, "--requirements") != NULL;
    enum config_use use = offline ? CONFIG_FOR_OFFLINE : CONFIG_FOR_KAFKA;
    struct check check = {.timeout_ms = 10 * SECOND_MS};
    struct error err;

    if (config_load(invocation, use, &check.config, &err) < 0 ||
        invocation_duration(invocation, "--timeout", &check.timeout_ms, &err) < 0 ||
        read_published(invocation, &check.published, &err) < 0)
        process_exit(command_fail(EXIT_MISUSED, &err));
    check.requirements = requirements_gather(&check.config, check.published);
    if (offline) {
        requirements_print(&check.requirements);
        process_exit(EXIT_DONE);
    }
    command_say("ok      settings of %s", check.config.kafka.app);
    if (check.config.outbox.url != NULL)
        check_outbox(&check);
    turn_to(&check, &check.config.kafka);
    kafka_admin_reach(check.admin, on_reached, &check);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    process_exit(EXIT_FAILED);
}

const struct command check_command = {
    .name = "check",
    .summary = "Check the settings, the outbox table, and Kafka: login, topics and groups",
    .details = "It changes nothing in Kafka, so it sees that a topic or a group may be described,\n"
               "but not that it may be read or written. It exits with 2 for a wrong setting, and\n"
               "with 1 if Kafka or the database lacks something.",
    .takes_settings = true,
    .options =
        (const struct command_option[]){
            {"--requirements", NULL, "Print, offline, the topics, groups and ACLs to ask for"},
            {"--topic", "NAME", "A topic that the application publishes to; may be repeated"},
            {"--timeout", "DURATION", "How long Kafka may take over each question (default: 10s)"},
            {0},
        },
    .run = run,
};
