#include "sidecar/kafka/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"

enum {
    SCRAM_MENDED_VERSION = 0x02060100,
    /* Blanking a shorter secret wherever its letters occur would spell it out. */
    SECRET_SIZE_MIN = 4
};

static struct kafka_words say(const char *format, ...) PRINTF_LIKE(1, 2);

static struct kafka_words say(const char *format, ...)
{
    struct kafka_words words;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

/* The size of the secret that `text` begins with, or 0. */
static size_t secret_at(const struct kafka_settings *settings, struct bytes text)
{
    for (size_t i = 0; i < settings->properties.count; i++) {
        const struct property *property = &settings->properties.items[i];
        struct bytes value = bytes_of(property->value);

        if (value.size >= SECRET_SIZE_MIN && bytes_start_with(text, value) &&
            kafka_property_is_secret(property->name))
            return value.size;
    }
    return 0;
}

struct kafka_words kafka_redact(const struct kafka_settings *settings, const char *text)
{
    CLEANUP(buffer_free) struct buffer clean = {0};

    for (struct bytes rest = bytes_of(text); rest.size > 0;) {
        size_t secret_size = secret_at(settings, rest);

        buffer_append(&clean, secret_size > 0 ? BYTES("[secret]") : bytes_first(rest, 1));
        rest = bytes_after(rest, MAX(secret_size, 1));
    }
    return say("%s", buffer_text(&clean));
}

bool kafka_error_is_silence(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR__TRANSPORT:
    case RD_KAFKA_RESP_ERR__RESOLVE:
    case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
    case RD_KAFKA_RESP_ERR__TIMED_OUT:
    case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
    case RD_KAFKA_RESP_ERR__WAIT_COORD:
        return true;
    default:
        return false;
    }
}

static const char *or_else(const char *text, const char *fallback)
{
    return text != NULL ? text : fallback;
}

static struct kafka_words explain_login(const struct kafka_settings *settings, const char *reason)
{
    const char *mechanism = or_else(kafka_property(settings, "sasl.mechanism"), "GSSAPI");
    const char *user = or_else(kafka_property(settings, "sasl.username"), "");

    if (strstr(reason, "mechanism handshake failed") != NULL)
        return say("Kafka does not offer the login mechanism %s: check sasl.mechanism and "
                   "security.protocol (%s)",
                   mechanism, reason);
    if (strcasestr(mechanism, "SCRAM") != NULL && rd_kafka_version() < SCRAM_MENDED_VERSION)
        return say("Kafka refused the login of \"%s\": either the password is wrong, or librdkafka "
                   "%s is too old, since SCRAM with Kafka 4 needs 2.6.1 or later. Check "
                   "sasl.password, and build with a newer librdkafka or use PLAIN over TLS (%s)",
                   user, kafka_library_version(), reason);
    return say("Kafka refused the login of \"%s\": the user name or password is wrong; check "
               "sasl.username and sasl.password (%s)",
               user, reason);
}

static struct kafka_words explain_tls(const char *reason)
{
    if (strstr(reason, "certificate verify failed") != NULL)
        return say(
            "the broker's TLS certificate is not trusted: set ssl.ca.location to the CA that "
            "signed it, and use a host name that it lists (%s)",
            reason);
    return say("TLS with Kafka failed: check that this port speaks TLS, and whether it wants a "
               "client certificate in ssl.certificate.location and ssl.key.location (%s)",
               reason);
}

static struct kafka_words explain_denial(const struct kafka_settings *settings,
                                         const char *operation, const char *kind, const char *name)
{
    const char *user = kafka_property(settings, "sasl.username");
    struct kafka_words resource = name != NULL ? say("%s \"%s\"", kind, name) : say("the %s", kind);

    return say("Kafka denied access to %s: ask for an ACL that allows %s%s %s on it "
               "(`outrider check --requirements` lists them all)",
               resource.text, user != NULL ? "User:" : "", or_else(user, "this client"),
               or_else(operation, "access"));
}

struct kafka_words kafka_explain(const struct kafka_settings *settings, rd_kafka_resp_err_t code,
                                 const char *reason, struct kafka_subject subject)
{
    struct kafka_words detail = kafka_redact(settings, or_else(reason, rd_kafka_err2str(code)));

    if (kafka_error_is_silence(code))
        return say("Kafka cannot be reached at %.100s: check that it is up, and bootstrap.servers "
                   "and security.protocol (%s)",
                   or_else(kafka_brokers(settings), "any address"), detail.text);
    switch (code) {
    case RD_KAFKA_RESP_ERR__AUTHENTICATION:
    case RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED:
        return explain_login(settings, detail.text);
    case RD_KAFKA_RESP_ERR__SSL:
        return explain_tls(detail.text);
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return explain_denial(settings, subject.operation, "topic", subject.topic);
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return explain_denial(settings, or_else(subject.operation, "Read"), "group", subject.group);
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return say("Kafka gives this client no producer id: ask for an ACL that allows it Write on "
                   "a topic or, before Kafka 2.8, IdempotentWrite on the cluster");
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
        if (subject.topic == NULL)
            return detail;
        return say("topic \"%s\" does not exist: create it, or correct its name", subject.topic);
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        return say("the members of group \"%s\" share no assignment strategy with this one: set "
                   "partition.assignment.strategy to theirs, or stop them first",
                   or_else(subject.group, ""));
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        return say("Kafka refuses this session.timeout.ms: set it between the brokers' "
                   "group.min.session.timeout.ms and group.max.session.timeout.ms");
    default:
        return detail;
    }
}
