#include "sidecar/kafka/property.h"

#include <stdio.h>
#include <strings.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "base/settings_hint.h"

static const struct {
    const char *alias;
    const char *name;
} aliases[] = {
    {"metadata.broker.list", "bootstrap.servers"},
    {"max.in.flight.requests.per.connection", "max.in.flight"},
    {"sasl.mechanisms", "sasl.mechanism"},
    {"fetch.message.max.bytes", "max.partition.fetch.bytes"},
    {"queue.buffering.max.ms", "linger.ms"},
    {"message.send.max.retries", "retries"},
    {"compression.codec", "compression.type"},
    {"request.required.acks", "acks"},
    {"delivery.timeout.ms", "message.timeout.ms"},
    {"auto.commit.enable", "enable.auto.commit"},
};

/* A property that the promises rest on. Restating the value that Outrider uses is harmless. */
struct reserved {
    const char *name;
    const char *reason;
    const char *harmless[2];
};

static const char resends_reason[] = "a resend could otherwise repeat or reorder records";
static const char outage_reason[] = "records must wait out an outage of any length";
static const char budget_reason[] = "Outrider bounds the producer's memory itself, topic by topic";
static const char commit_reason[] = "an offset is committed only once its message is acked";
static const char version_reason[] = "Outrider needs the protocol versions that the broker offers";

static const struct reserved reserved[] = {
    {"acks", "a record is safe only once all in-sync replicas have it", {"all", "-1"}},
    {"enable.idempotence", resends_reason, {"true"}},
    {"enable.gapless.guarantee", resends_reason},
    {"queuing.strategy", resends_reason, {"fifo"}},
    {"retries", outage_reason},
    {"message.timeout.ms", outage_reason},
    {"partitioner", "a key must go to the partition that the Java client would choose"},
    {"transactional.id", "Outrider's producer is not transactional, and could send nothing"},
    {"delivery.report.only.error", "a record leaves the journal on its confirmation", {"false"}},
    {"queue.buffering.max.messages", budget_reason},
    {"queue.buffering.max.kbytes", budget_reason},
    {"message.max.bytes", "it would refuse accepted messages; set limits.message_size"},
    {"group.id", "each subscription has its own group; set `group` there"},
    {"group.protocol.type", "the group must be one that other consumers can join", {"consumer"}},
    {"auto.offset.reset", "it could skip records; set `start` on the subscription"},
    {"enable.auto.commit", commit_reason, {"false"}},
    {"enable.auto.offset.store", commit_reason, {"false"}},
    {"offset.store.method", "acks must live in Kafka, so that any pod can vanish", {"broker"}},
    {"isolation.level", "aborted records must never be delivered", {"read_committed"}},
    {"enable.partition.eof", "commits could not move past transaction markers", {"true"}},
    {"api.version.request", version_reason, {"true"}},
    {"topic.blacklist", "records for those topics would wait for ever"},
    {"test.mock.num.brokers", "records would be confirmed by no real broker; use `outrider dev`"},
    {"statistics.interval.ms", "nothing reads those statistics; see /metrics", {"0"}},
    {"enabled_events", "Outrider relies on the events that it chooses"},
    {"log.queue", "librdkafka's log goes to Outrider's", {"false"}},
    {"internal.termination.signal", "Outrider handles signals itself", {"0"}},
};

/* These three hold the beginnings of names. */
static const char *const for_producers[] = {
    "acks",
    "batch.",
    "compression.",
    "enable.idempotence",
    "linger.ms",
    "message.",
    "max.in.flight",
    "request.timeout.ms",
    "queue.buffering.",
    "queuing.",
    "sticky.",
    "transaction.",
    "delivery.",
    NULL,
};
static const char *const for_consumers[] = {
    "auto.commit.",         "check.crcs",     "coordinator.", "enable.auto.",
    "enable.partition.eof", "fetch.",         "group.",       "heartbeat.",
    "isolation.",           "max.partition.", "max.poll.",    "offset.store.",
    "partition.",           "queued.",        "session.",     NULL,
};
static const char *const for_both[] = {"allow.auto.create.topics", NULL};

static bool starts_with_any(const char *name, const char *const *beginnings)
{
    for (; *beginnings != NULL; beginnings++)
        if (strncmp(name, *beginnings, strlen(*beginnings)) == 0)
            return true;
    return false;
}

const char *kafka_property_canonical(const char *name)
{
    static const char *const not_prefixed[] = {"topic.metadata.", "topic.blacklist", NULL};

    /* librdkafka also takes each topic property with "topic." before it. */
    if (strncmp(name, "topic.", strlen("topic.")) == 0 && !starts_with_any(name, not_prefixed))
        name += strlen("topic.");
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(name, aliases[i].alias) == 0)
            return aliases[i].name;
    return name;
}

bool kafka_property_applies(const char *name, enum kafka_role role)
{
    name = kafka_property_canonical(name);
    if (starts_with_any(name, for_producers))
        return role == KAFKA_ROLE_PRODUCER;
    if (starts_with_any(name, for_consumers))
        return role == KAFKA_ROLE_CONSUMER;
    if (starts_with_any(name, for_both))
        return role == KAFKA_ROLE_PRODUCER || role == KAFKA_ROLE_CONSUMER;
    return true;
}

bool kafka_property_is_secret(const char *name)
{
    static const char *const marks[] = {"password", "secret", "passphrase",
                                        "key.pem",  "jaas",   "oauthbearer.config"};

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strcasestr(name, marks[i]) != NULL)
            return true;
    return false;
}

static int check_reserved(const struct reserved *row, const char *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(row->harmless) && row->harmless[i] != NULL; i++)
        if (strcasecmp(value, row->harmless[i]) == 0)
            return 0;
    if (row->harmless[0] != NULL)
        return error_set(err, ERROR_INVALID, "%s can only be %s: %s", row->name, row->harmless[0],
                         row->reason);
    return error_set(err, ERROR_INVALID, "%s cannot be set: %s", row->name, row->reason);
}

static int check_promises(const char *name, const char *value, struct error *err)
{
    uint64_t number = 0;

    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i].name) == 0)
            return check_reserved(&reserved[i], value, err);
    if (strcmp(name, "max.in.flight") == 0 && !bytes_to_number(bytes_of(value), 5, &number))
        return error_set(err, ERROR_INVALID, "max.in.flight can only be 1 to 5: %s",
                         resends_reason);
    return 0;
}

/* librdkafka reads "5s" as 5 and "1MB" as 1, without a word. */
static bool is_number_with_unit(const char *name, const char *value)
{
    static const char *const endings[] = {".ms", "bytes", ".size", ".messages"};
    const char *rest = value + strspn(value, "-.0123456789");
    size_t size = strlen(name);

    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (size > strlen(endings[i]) && strcmp(name + size - strlen(endings[i]), endings[i]) == 0)
            return *rest != '\0';
    return false;
}

/* librdkafka lists its properties only as a table for people, each row beginning with a name. */
static int refuse_unknown(const char *name, struct error *err)
{
    struct hint hint = {.typed = name};
    CLEANUP(release_memory) char *table = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&table, &size);

    INVARIANT(stream != NULL);
    rd_kafka_conf_properties_show(stream);
    fclose(stream);
    for (char *rest = table; rest != NULL;) {
        char *row = strsep(&rest, "\n");

        if (*row >= 'a' && *row <= 'z')
            hint_offer(&hint, strsep(&row, " |"));
    }
    return error_set(err, ERROR_INVALID,
                     "librdkafka %s has no property \"%s\"; the nearest is \"%s\"",
                     kafka_library_version(), name, hint.nearest);
}

int kafka_property_refuse(const char *name, struct error *err)
{
    return error_set(err, ERROR_INVALID, "librdkafka %s does not take %s, or not this value",
                     kafka_library_version(), name);
}

int kafka_property_check(const char *name, const char *value, struct error *err)
{
    char reason[300];

    if (check_promises(kafka_property_canonical(name), value, err) < 0)
        return -1;

    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, reason, sizeof reason);
    rd_kafka_conf_destroy(conf);

    if (result == RD_KAFKA_CONF_UNKNOWN)
        return refuse_unknown(name, err);
    if (result != RD_KAFKA_CONF_OK && strstr(name, "jaas") != NULL)
        return error_set(err, ERROR_INVALID,
                         "%s is for Java clients: set sasl.username and sasl.password", name);
    if (result != RD_KAFKA_CONF_OK && kafka_property_is_secret(name))
        return kafka_property_refuse(name, err);
    if (result != RD_KAFKA_CONF_OK)
        return error_set(err, ERROR_INVALID, "%s", reason);
    if (is_number_with_unit(name, value))
        return error_set(err, ERROR_INVALID, "%s takes a whole number without a unit, not \"%s\"",
                         name, value);
    return 0;
}
