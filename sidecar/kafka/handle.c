#include "sidecar/kafka/handle.h"

#include <ctype.h>
#include <pthread.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/worker.h"
#include "sidecar/kafka/property.h"

enum {
    REPEAT_ERROR_MS = 30000
};

struct kafka_handle {
    rd_kafka_t *client;
    const struct kafka_settings *settings;
    struct kafka_handle_options options;

    pthread_mutex_t lock; /* Guards the rest. */
    rd_kafka_resp_err_t last_code;
    struct kafka_words last_words;
    uint64_t last_logged_ms;
};

static const struct property common_defaults[] = {
    {"socket.nagle.disable", "true"},     {"socket.keepalive.enable", "true"},
    {"reconnect.backoff.max.ms", "2000"}, {"log.thread.name", "false"},
    {"enable.metrics.push", "false"},     {0},
};

/* A larger batch still comes, alone. */
static const struct property fetch_defaults[] = {
    {"fetch.max.bytes", "1048576"},
    {"max.partition.fetch.bytes", "524288"},
    {"message.max.bytes", "1000"}, /* Limits nothing here, but may not exceed fetch.max.bytes. */
    {"fetch.queue.backoff.ms", "10"},
    {"fetch.error.backoff.ms", "200"},
    {0},
};

static bool only_answers_questions(const struct kafka_handle *handle)
{
    return handle->options.role == KAFKA_ROLE_READER || handle->options.role == KAFKA_ROLE_ADMIN;
}

/* A client that only answers questions gives its errors to whoever asked. */
static enum log_level trouble_level(const struct kafka_handle *handle)
{
    return only_answers_questions(handle) ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING;
}

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    const struct kafka_handle *handle = rd_kafka_opaque(client);
    /* These come again as errors, or concern properties that Outrider chose. */
    bool is_noise = level > LOG_WARNING || strcmp(facility, "FAIL") == 0 ||
                    strcmp(facility, "FATAL") == 0 || strcmp(facility, "CONFWARN") == 0;

    log_write(is_noise ? LOG_LEVEL_DEBUG : trouble_level(handle), "librdkafka: %s: %s", facility,
              kafka_redact(handle->settings, text).text);
}

static bool shuts_out(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL;
}

/* Keeps the most telling reason in `words`, and says whether it is news. */
static bool remember(struct kafka_handle *handle, rd_kafka_resp_err_t code,
                     struct kafka_words *words)
{
    uint64_t now_ms = clock_steady_ms();
    bool is_news = false;

    pthread_mutex_lock(&handle->lock);
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && handle->last_code != 0) {
        *words = handle->last_words;
    } else {
        is_news = code != handle->last_code || now_ms - handle->last_logged_ms >= REPEAT_ERROR_MS;
        handle->last_code = code;
        handle->last_words = *words;
    }
    if (is_news)
        handle->last_logged_ms = now_ms;
    pthread_mutex_unlock(&handle->lock);
    return is_news;
}

rd_kafka_resp_err_t kafka_error_event_code(rd_kafka_event_t *event)
{
    return rd_kafka_event_error_is_fatal(event) ? RD_KAFKA_RESP_ERR__FATAL
                                                : rd_kafka_event_error(event);
}

void kafka_handle_report(struct kafka_handle *handle, rd_kafka_resp_err_t code, const char *reason)
{
    char fatal_reason[300];

    /* With TLS 1.3, a broker refuses a client's certificate only after the handshake. */
    if (code == RD_KAFKA_RESP_ERR__TRANSPORT && strstr(reason, "SSL alert") != NULL)
        code = RD_KAFKA_RESP_ERR__SSL;
    rd_kafka_resp_err_t cause = code;

    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        cause = rd_kafka_fatal_error(handle->client, fatal_reason, sizeof fatal_reason);
        reason = cause != RD_KAFKA_RESP_ERR_NO_ERROR ? fatal_reason : reason;
    }
    struct kafka_words words =
        kafka_explain(handle->settings, cause, reason, (struct kafka_subject){0});
    bool is_about_connection = kafka_error_is_silence(code) || shuts_out(code);

    if (!is_about_connection || remember(handle, code, &words))
        log_write(trouble_level(handle), "kafka: %s", words.text);
    if (handle->options.on_error != NULL)
        handle->options.on_error(handle->options.context, code, words.text);
}

static void on_error(rd_kafka_t *client, int code, const char *reason, void *opaque)
{
    (void)client;
    kafka_handle_report(opaque, code, reason);
}

struct kafka_words kafka_handle_explain(struct kafka_handle *handle, rd_kafka_resp_err_t code,
                                        struct kafka_subject subject)
{
    struct kafka_words words = kafka_explain(handle->settings, code, NULL, subject);

    pthread_mutex_lock(&handle->lock);
    if (kafka_error_is_silence(code) && handle->last_code != RD_KAFKA_RESP_ERR_NO_ERROR)
        words = handle->last_words;
    pthread_mutex_unlock(&handle->lock);
    return words;
}

bool kafka_handle_is_shut_out(struct kafka_handle *handle)
{
    /* Nobody else polls a client that only answers questions. */
    if (only_answers_questions(handle))
        rd_kafka_poll(handle->client, 0);

    pthread_mutex_lock(&handle->lock);
    bool is_shut_out = shuts_out(handle->last_code);
    pthread_mutex_unlock(&handle->lock);
    return is_shut_out;
}

void kafka_handle_note_answer(struct kafka_handle *handle)
{
    pthread_mutex_lock(&handle->lock);
    handle->last_code = RD_KAFKA_RESP_ERR_NO_ERROR;
    pthread_mutex_unlock(&handle->lock);
}

static void set_defaults(rd_kafka_conf_t *conf, const struct property *defaults)
{
    for (; defaults != NULL && defaults->name != NULL; defaults++) {
        rd_kafka_conf_res_t result =
            rd_kafka_conf_set(conf, defaults->name, defaults->value, NULL, 0);

        INVARIANT(result != RD_KAFKA_CONF_INVALID);
    }
}

static int set_property(rd_kafka_conf_t *conf, const struct property *property, struct error *err)
{
    CLEANUP(release_memory) char *value = text_copy(property->value);

    /* Of all the choices, this one alone is sensitive to case. */
    if (strcmp(kafka_property_canonical(property->name), "sasl.mechanism") == 0)
        for (char *letter = value; *letter != '\0'; letter++)
            *letter = (char)toupper((unsigned char)*letter);
    if (rd_kafka_conf_set(conf, property->name, value, NULL, 0) != RD_KAFKA_CONF_OK)
        return kafka_property_refuse(property->name, err);
    return 0;
}

static int set_properties(rd_kafka_conf_t *conf, const struct kafka_settings *settings,
                          const struct kafka_handle_options *options, struct error *err)
{
    const struct property identity[] = {
        {"client.id", settings->app != NULL ? settings->app : "outrider"}, {0}};

    set_defaults(conf, common_defaults);
    set_defaults(conf, identity);
    if (options->role != KAFKA_ROLE_PRODUCER)
        set_defaults(conf, fetch_defaults);
    set_defaults(conf, options->defaults);
    for (size_t i = 0; i < settings->properties.count; i++) {
        const struct property *property = &settings->properties.items[i];
        bool applies = settings->in_memory || kafka_property_applies(property->name, options->role);

        if (applies && set_property(conf, property, err) < 0)
            return -1;
    }
    for (const struct property *row = options->fixed; row != NULL && row->name != NULL; row++)
        if (set_property(conf, row, err) < 0)
            return -1;
    return 0;
}

static int start_client(struct kafka_handle *handle, rd_kafka_conf_t *conf, struct error *err)
{
    const struct kafka_handle_options *options = &handle->options;
    char reason[400];

    if (set_properties(conf, handle->settings, options, err) < 0)
        return -1;
    if (options->configure != NULL)
        options->configure(conf);
    /* Polling for events runs no callbacks, so librdkafka's own for tokens needs a thread. */
    bool makes_tokens = bytes_equal_any_case(
        bytes_of(kafka_property(handle->settings, "enable.sasl.oauthbearer.unsecure.jwt")),
        BYTES("true"));

    rd_kafka_conf_enable_sasl_queue(conf, makes_tokens);
    rd_kafka_conf_set_opaque(conf, handle);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    handle->client =
        rd_kafka_new(options->role == KAFKA_ROLE_PRODUCER ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER,
                     conf, reason, sizeof reason);
    if (handle->client == NULL)
        return error_set(err, ERROR_INVALID, "librdkafka refuses these Kafka properties: %s",
                         kafka_redact(handle->settings, reason).text);
    if (makes_tokens)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(handle->client));
    return 0;
}

struct kafka_handle *kafka_handle_new(const struct kafka_settings *settings,
                                      const struct kafka_handle_options *options, struct error *err)
{
    struct kafka_handle *handle = NEW(struct kafka_handle);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();

    *handle = (struct kafka_handle){
        .settings = settings, .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start_client(handle, conf, err) == 0)
        return handle;
    rd_kafka_conf_destroy(conf);
    free(handle);
    return NULL;
}

void kafka_handle_free(struct kafka_handle *handle)
{
    handle->options.on_error = NULL;
    rd_kafka_destroy_flags(handle->client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    free(handle);
}

static void free_on_worker(void *handle)
{
    kafka_handle_free(handle);
}

void kafka_handle_free_later(uv_loop_t *loop, struct kafka_handle *handle)
{
    worker_run_alone(loop, free_on_worker, NULL, handle);
}

rd_kafka_t *kafka_handle_client(const struct kafka_handle *handle)
{
    return handle->client;
}

size_t kafka_handle_number(const struct kafka_handle *handle, const char *property)
{
    char text[32] = "";
    size_t size = sizeof text;

    rd_kafka_conf_get(rd_kafka_conf(handle->client), property, text, &size);
    return strtoul(text, NULL, 10);
}

void *kafka_handle_context(void *opaque)
{
    const struct kafka_handle *handle = opaque;

    return handle->options.context;
}
