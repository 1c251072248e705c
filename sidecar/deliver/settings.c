#include "sidecar/deliver/settings.h"

#include "base/memory.h"
#include "http/headers.h"
#include "http/url.h"
#include "sidecar/message/route.h"

#define AT(field) offsetof(struct subscription_settings, field)

/* A name goes into paths, metric labels and the default group, so it keeps to a topic's rules. */
static int check_name(const char *setting, const char *name, struct error *err)
{
    (void)setting;
    if (topic_check(bytes_of(name), err) < 0)
        return error_set(err, ERROR_INVALID,
                         "a name is 1 to %d letters, digits, dots, underscores and hyphens",
                         TOPIC_SIZE_MAX);
    return 0;
}

static int check_topic(const char *setting, const char *topic, struct error *err)
{
    (void)setting;
    return topic_check(bytes_of(topic), err);
}

static int check_printable(const char *setting, const char *text, struct error *err)
{
    (void)setting;
    if (text[0] == '\0' || !http_value_is_valid(bytes_of(text)))
        return error_set(err, ERROR_INVALID, "write printable ASCII, with no space at either end");
    return 0;
}

static int check_mirror(const struct subscription_settings *settings, struct error *err)
{
    if (!subscription_is_mirror(settings) && settings->mirror.site == NULL &&
        !settings->mirror.kafka.properties.has_blank)
        return 0;
    if (kafka_brokers(&settings->mirror.kafka) == NULL)
        return error_set(err, ERROR_INVALID,
                         "a mirror needs the far cluster's brokers in "
                         "mirror.kafka.bootstrap.servers");
    if (settings->push != NULL)
        return error_set(err, ERROR_INVALID,
                         "`mirror` stands in place of `push`: use two subscriptions for both");
    return 0;
}

static int check_subscription(const void *filled, struct error *err)
{
    const struct subscription_settings *settings = filled;
    struct texts topics = settings->topics;

    if (topics.count == 0)
        return error_set(err, ERROR_INVALID, "subscription %s needs at least one topic in `topics`",
                         settings->name);
    for (size_t i = 0; i < topics.count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(topics.items[i], topics.items[earlier]) == 0)
                return error_set(err, ERROR_INVALID, "subscription %s lists topic %s twice",
                                 settings->name, topics.items[i]);
    return check_mirror(settings, err);
}

static const char *const STARTS[] = {
    [START_EARLIEST] = "earliest", [START_LATEST] = "latest", NULL};
static const char *const ORDERS[] = {
    [ORDER_KEY] = "key", [ORDER_PARTITION] = "partition", [ORDER_NONE] = "none", NULL};

/* clang-format off */
static const struct setting ROWS[] = {
    {"name", SETTING_TEXT, AT(name), .required = true, .check = check_name,
     .help = "Names the subscription in paths, metrics and dead letters."},
    {"topics", SETTING_TEXTS, AT(topics), .required = true, .check = check_topic,
     .help = "The topics to consume."},
    {"push", SETTING_TEXT, AT(push), .check = http_url_check,
     .help = "The URL that each message is POSTed to. Leave it out to pull."},
    {"group", SETTING_TEXT, AT(group), .check = check_printable,
     .help = "The consumer group, by default <app>.<name>. Name an existing one to take it over."},
    {"start", SETTING_CHOICE, AT(start), "earliest", .choices = STARTS,
     .help = "Where a group that has no commit begins."},
    {"order", SETTING_CHOICE, AT(order), "key", .choices = ORDERS,
     .help = "Which messages are delivered one at a time, in order."},
    {"concurrency", SETTING_COUNT, AT(concurrency), "32", "1", "10000",
     .help = "Push calls in flight."},
    {"timeout", SETTING_DURATION, AT(timeout_ms), "30s", "1ms", "24h",
     .help = "How long a push call or a pull lease may last."},
    {"handover_timeout", SETTING_DURATION, AT(handover_timeout_ms), "10s", "0s", "1m",
     .help = "How long a rebalance waits for calls and leases in flight."},
    {"window", SETTING_SIZE, AT(window_size), "32MiB", "1KiB", "64GiB",
     .help = "The memory for unfinished messages."},
    {"breaker", SETTING_FLAG, AT(breaker), "true",
     .help = "Spend no attempts while the application fails as a whole."},
    {"paused", SETTING_FLAG, AT(paused), "false",
     .help = "Deliver nothing until the subscription is resumed."},
    {"content_type", SETTING_TEXT, AT(content_type), .check = check_printable,
     .help = "For a pushed message that has none. By default JSON if it is JSON, else octets."},
    {"retry.attempts", SETTING_COUNT, AT(retry.attempts), "8", "1", "1000000000",
     .help = "Failed calls before a message becomes a dead letter."},
    {"retry.delay", SETTING_DURATION, AT(retry.backoff.delay_ms), "5s", "0s", "7d",
     .help = "The wait after the first failure. Jitter takes up to a fifth off every wait."},
    {"retry.multiplier", SETTING_FACTOR, AT(retry.backoff.multiplier), "2", "1", "1000",
     .help = "Each further wait is this many times longer."},
    {"retry.max_delay", SETTING_DURATION, AT(retry.backoff.max_delay_ms), "5m", "0s", "7d",
     .help = "The longest wait between attempts."},
    {"retry.max_age", SETTING_DURATION, AT(retry.max_age_ms), "24h", "1ms", "365d",
     .help = "How long a message may keep failing or being deferred while others succeed."},
    {"filter.headers", SETTING_PROPERTIES, AT(filter.headers),
     .help = "Take only records that have all these headers, each with its value or one of a list."},
    {"filter.tombstones", SETTING_FLAG, AT(filter.tombstones), "true",
     .help = "Whether to take records with a null value."},
    {"mirror.kafka", SETTING_PROPERTIES, AT(mirror.kafka.properties), .check = kafka_property_check,
     .help = "In place of `push`: librdkafka's properties for the cluster to copy the topics to."},
    {"mirror.site", SETTING_TEXT, AT(mirror.site), .check = site_name_check,
     .help = "The far site's name. Without it, the far site is known by its cluster's id."},
    {0},
};
/* clang-format on */

const struct setting_table subscription_setting_table = {ROWS, sizeof(struct subscription_settings),
                                                         check_subscription};

char *subscription_group(const struct subscription_settings *settings, const char *app)
{
    return settings->group != NULL ? text_copy(settings->group)
                                   : text_format("%s.%s", app, settings->name);
}

static int check_pair(const struct subscription_settings *a, const struct subscription_settings *b,
                      const char *app, struct error *err)
{
    CLEANUP(release_memory) char *group_of_a = subscription_group(a, app);
    CLEANUP(release_memory) char *group_of_b = subscription_group(b, app);

    if (strcmp(a->name, b->name) == 0)
        return error_set(err, ERROR_INVALID, "two subscriptions are named %s: rename one", a->name);
    if (strcmp(group_of_a, group_of_b) == 0)
        return error_set(err, ERROR_INVALID,
                         "subscriptions %s and %s share the group %s, so each would miss messages: "
                         "give each a group of its own",
                         a->name, b->name, group_of_a);
    return 0;
}

int subscription_settings_check_all(struct groups all, const char *app, struct error *err)
{
    const struct subscription_settings *items = all.items;

    for (size_t i = 0; i < all.count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (check_pair(&items[earlier], &items[i], app, err) < 0)
                return -1;
    return 0;
}

int subscription_settings_place(struct groups all, const char *app, const char *site,
                                struct error *err)
{
    struct subscription_settings *items = all.items;

    for (struct subscription_settings *item = items; item < items + all.count; item++) {
        item->site = site;
        item->mirror.kafka.app = app;
        item->mirror.kafka.mirror = item->name;
        if (subscription_is_mirror(item) && site == NULL)
            return error_set(err, ERROR_INVALID,
                             "subscription %s is a mirror, so \"site\" must name this site, as in "
                             "\"site: east\"",
                             item->name);
        if (item->mirror.site != NULL && bytes_equal(bytes_of(item->mirror.site), bytes_of(site)))
            return error_set(err, ERROR_INVALID,
                             "subscription %s mirrors site %s to a site with the same name: give "
                             "each site its own",
                             item->name, site);
    }
    return 0;
}

int subscription_settings_check_mirrors(struct groups all, const struct kafka_settings *near,
                                        struct error *err)
{
    const struct subscription_settings *items = all.items;

    for (const struct subscription_settings *item = items; item < items + all.count; item++) {
        if (!subscription_is_mirror(item))
            continue;
        if (strcmp(kafka_brokers(&item->mirror.kafka), kafka_brokers(near)) == 0)
            return error_set(err, ERROR_INVALID,
                             "subscription %s would mirror a cluster into itself: point "
                             "mirror.kafka.bootstrap.servers at the other site",
                             item->name);
        if (kafka_settings_check(&item->mirror.kafka, err) < 0)
            return error_wrap(err, "subscriptions.%s.mirror.kafka", item->name);
    }
    return 0;
}
