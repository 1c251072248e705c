#include "sidecar/deadletter/topic.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timer.h"

enum {
    ADMIN_TIMEOUT_MS = 10000,
    FRESH_FOR_MS = 1000,
    RETRY_WHILE_WANTED_MS = 1000,
    RECHECK_MS = 300000,
};

static const struct backoff RETRIES = {.delay_ms = 50, .multiplier = 2, .max_delay_ms = 10000};

struct letter_topic {
    const char *name;
    done_fn *on_fit;
    void *context;
    struct kafka_admin *admin;
    struct timer *timer;
    bool checking;
    bool wanted; /* A letter waits for it. */
    bool expires;
    bool warned; /* That it cannot be checked. */
    uint64_t failures;
    uint64_t fit_until_ms;
    size_t size_max;
    char *trouble;
};

static void check_again_later(struct letter_topic *topic)
{
    uint64_t delay_ms = backoff_delay_ms(&RETRIES, ++topic->failures, 0);

    topic->checking = false;
    topic->fit_until_ms = 0;
    timer_start(topic->timer, topic->wanted ? MIN(delay_ms, RETRY_WHILE_WANTED_MS) : delay_ms);
}

static void found_unfit(struct letter_topic *topic, const struct error *why)
{
    /* Others already report an outage. */
    enum log_level level = why->kind == ERROR_UNAVAILABLE ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR;

    if (topic->trouble == NULL || strcmp(topic->trouble, why->message) != 0)
        log_write(level, "dead letters cannot be stored, so failed messages will wait: %s",
                  why->message);
    text_replace(&topic->trouble, why->message);
    check_again_later(topic);
}

static void found_fit(struct letter_topic *topic, const struct kafka_topic *found)
{
    if (topic->trouble != NULL)
        log_info("the dead-letter topic %s is ready", topic->name);
    text_replace(&topic->trouble, NULL);
    topic->checking = topic->wanted = false;
    topic->failures = 0;
    topic->fit_until_ms = clock_steady_ms() + FRESH_FOR_MS;
    topic->size_max = found->config_known && found->max_message_bytes > 0
                          ? (size_t)found->max_message_bytes
                          : SIZE_MAX;
    timer_start(topic->timer, RECHECK_MS);
    topic->on_fit(topic->context);
}

static void on_created(void *context, const struct error *err)
{
    struct letter_topic *topic = context;

    if (err == NULL) {
        check_again_later(topic);
        return;
    }
    struct error why = *err;

    error_wrap(&why,
               "the dead-letter topic %s is missing and cannot be created; have it made with "
               "cleanup.policy=compact",
               topic->name);
    found_unfit(topic, &why);
}

/* Holding letters back would save none: their messages expire in their own topics too. */
static void report_expiry(struct letter_topic *topic, const struct kafka_topic *found)
{
    if (kafka_topic_expires(found) && !topic->expires)
        log_error("the dead-letter topic %s would expire its records: set its cleanup.policy to "
                  "compact",
                  topic->name);
    if (!found->config_known && !topic->warned)
        log_warning("the dead-letter topic %s cannot be checked without the DescribeConfigs ACL; "
                    "it should have cleanup.policy=compact",
                    topic->name);
    topic->expires = kafka_topic_expires(found);
    topic->warned |= !found->config_known;
}

static void on_described(void *context, const struct kafka_topic *found, const struct error *err)
{
    struct letter_topic *topic = context;
    struct error why;

    if (err != NULL && err->kind == ERROR_NOT_FOUND) {
        kafka_admin_create_compacted_topic(topic->admin, topic->name, 1, on_created, topic);
    } else if (err != NULL) {
        why = *err;
        error_wrap(&why, "the dead-letter topic %s", topic->name);
        found_unfit(topic, &why);
    } else {
        report_expiry(topic, found);
        found_fit(topic, found);
    }
}

void letter_topic_check(struct letter_topic *topic)
{
    if (topic->checking)
        return;
    topic->checking = true;
    topic->fit_until_ms = 0;
    timer_stop(topic->timer);
    kafka_admin_describe_topic(topic->admin, topic->name, on_described, topic);
}

static void on_timer(void *context)
{
    letter_topic_check(context);
}

struct letter_topic *letter_topic_new(uv_loop_t *loop, const struct kafka_settings *kafka,
                                      const char *name, done_fn *on_fit, void *context)
{
    struct letter_topic *topic = NEW(struct letter_topic);

    *topic = (struct letter_topic){
        .name = name,
        .warned = kafka->in_memory, /* Where nothing lasts anyway. */
        .on_fit = on_fit,
        .context = context,
        .admin = kafka_admin_new(loop, kafka, ADMIN_TIMEOUT_MS),
        .timer = timer_new(loop, on_timer, topic),
    };
    return topic;
}

bool letter_topic_admit(struct letter_topic *topic)
{
    if (clock_steady_ms() < topic->fit_until_ms)
        return true;
    if (!topic->wanted)
        letter_topic_check(topic);
    topic->wanted = true;
    return false;
}

const char *letter_topic_trouble(const struct letter_topic *topic)
{
    return topic->trouble;
}

bool letter_topic_expires(const struct letter_topic *topic)
{
    return topic->expires;
}

size_t letter_topic_size_max(const struct letter_topic *topic)
{
    return topic->size_max;
}
