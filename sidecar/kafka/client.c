#include "sidecar/kafka/client.h"

#include <strings.h>

#include "base/bytes.h"
#include "sidecar/kafka/property.h"

const char *kafka_property(const struct kafka_settings *settings, const char *name)
{
    name = kafka_property_canonical(name);
    for (size_t i = settings->properties.count; i-- > 0;) {
        const struct property *property = &settings->properties.items[i];

        if (strcmp(kafka_property_canonical(property->name), name) == 0)
            return property->value;
    }
    return NULL;
}

const char *kafka_brokers(const struct kafka_settings *settings)
{
    const char *brokers = kafka_property(settings, "bootstrap.servers");

    return bytes_trim(bytes_of(brokers)).size > 0 ? brokers : NULL;
}

const char *kafka_library_version(void)
{
    return rd_kafka_version_str();
}

static bool protocol_has(const struct kafka_settings *settings, const char *layer)
{
    const char *protocol = kafka_property(settings, "security.protocol");

    return protocol != NULL && strcasestr(protocol, layer) != NULL;
}

/* Credentials and certificates that would be ignored leave a connection open that seems secured. */
static int check_property_is_used(const struct kafka_settings *settings,
                                  const struct property *property, struct error *err)
{
    struct bytes name = bytes_of(property->name);

    if (strcmp(property->value, kafka_property(settings, property->name)) != 0)
        return error_set(err, ERROR_INVALID, "%s is set twice, under two of its names: keep one",
                         kafka_property_canonical(property->name));
    if (property->value[0] == '\0')
        return 0;
    if (bytes_start_with(name, BYTES("sasl.")) && !protocol_has(settings, "sasl"))
        return error_set(err, ERROR_INVALID,
                         "%s has no effect: set security.protocol to sasl_ssl or sasl_plaintext",
                         property->name);
    if (bytes_start_with(name, BYTES("ssl.")) && !protocol_has(settings, "ssl"))
        return error_set(err, ERROR_INVALID,
                         "%s has no effect, and nothing would be encrypted: set security.protocol "
                         "to ssl or sasl_ssl",
                         property->name);
    return 0;
}

static int check_login(const struct kafka_settings *settings, struct error *err)
{
    if (kafka_property(settings, "sasl.username") != NULL &&
        kafka_property(settings, "sasl.mechanism") == NULL)
        return error_set(err, ERROR_INVALID,
                         "sasl.username needs sasl.mechanism: PLAIN, SCRAM-SHA-256 or "
                         "SCRAM-SHA-512");
    return 0;
}

/* librdkafka compares properties and opens the files they name only when it makes a client. */
static int try_client(const struct kafka_settings *settings, struct error *err)
{
    static const struct property offline[] = {{"bootstrap.servers", ""}, {0}};
    const struct kafka_handle_options options = {.role = KAFKA_ROLE_CONSUMER, .fixed = offline};
    struct kafka_handle *handle = kafka_handle_new(settings, &options, err);

    if (handle == NULL)
        return -1;
    kafka_handle_free(handle);
    return 0;
}

int kafka_settings_check(const struct kafka_settings *settings, struct error *err)
{
    for (size_t i = 0; i < settings->properties.count; i++)
        if (check_property_is_used(settings, &settings->properties.items[i], err) < 0)
            return -1;
    if (check_login(settings, err) < 0)
        return -1;
    /* Such a client would at once ask for a token. */
    if (kafka_property(settings, "sasl.oauthbearer.token.endpoint.url") != NULL)
        return 0;
    return try_client(settings, err);
}
