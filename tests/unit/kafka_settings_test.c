#include "sidecar/kafka/client.h"
#include "tests/unit/unit.h"

struct refusal {
    const char *name;
    const char *value;
    const char *mention;
};

static void assert_refused(const struct refusal *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct error err;

        if (kafka_property_check(rows[i].name, rows[i].value, &err) == 0)
            fail_msg("%s: %s was accepted", rows[i].name, rows[i].value);
        assert_error_mentions(&err, rows[i].mention);
    }
}

static void what_would_break_a_promise_is_refused_under_every_name(void **state)
{
    static const struct refusal rows[] = {
        {"acks", "1", "in-sync"},
        {"request.required.acks", "0", "in-sync"},
        {"topic.acks", "1", "in-sync"},
        {"topic.request.required.acks", "1", "in-sync"},
        {"enable.idempotence", "false", "reorder"},
        {"enable.gapless.guarantee", "false", "reorder"},
        {"max.in.flight", "6", "1 to 5"},
        {"max.in.flight.requests.per.connection", "0x10", "1 to 5"},
        {"retries", "3", "outage"},
        {"message.send.max.retries", "3", "outage"},
        {"delivery.timeout.ms", "1000", "outage"},
        {"topic.message.timeout.ms", "1000", "outage"},
        {"topic.partitioner", "random", "Java"},
        {"transactional.id", "t", "transactional"},
        {"delivery.report.only.error", "true", "confirmation"},
        {"queue.buffering.max.kbytes", "1", "memory"},
        {"queue.buffering.max.messages", "1", "memory"},
        {"group.id", "g", "`group`"},
        {"topic.auto.offset.reset", "latest", "`start`"},
        {"auto.commit.enable", "true", "acked"},
        {"isolation.level", "read_uncommitted", "aborted"},
        {"test.mock.num.brokers", "1", "outrider dev"},
    };

    assert_refused(rows, COUNT_OF(rows));
}

static void a_slip_is_refused_with_its_remedy(void **state)
{
    static const struct refusal rows[] = {
        {"bootstrap.server", "a", "\"bootstrap.servers\""},
        {"Linger.MS", "1", "\"linger.ms\""},
        {"linger.ms", "5s", "without a unit"},
        {"fetch.max.bytes", "1MB", "without a unit"},
        {"security.protocol", "tls", "security.protocol"},
        {"sasl.jaas.config", "x", "sasl.username"},
    };

    assert_refused(rows, COUNT_OF(rows));
}

static void tuning_and_restated_values_are_accepted(void **state)
{
    static const struct property rows[] = {
        {"acks", "ALL"},
        {"request.required.acks", "-1"},
        {"enable.idempotence", "true"},
        {"max.in.flight", "5"},
        {"linger.ms", "0.5"},
        {"compression.type", "zstd"},
        {"topic.metadata.refresh.interval.ms", "1000"},
        {"partition.assignment.strategy", "cooperative-sticky"},
    };
    struct error err;

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (kafka_property_check(rows[i].name, rows[i].value, &err) < 0)
            fail_msg("%s", err.message);
}

static void a_refusal_never_repeats_a_secret(void **state)
{
    static const char *const names[] = {"sasl.pasword", "sasl.jaas.config",
                                        "ssl.truststore.password"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error err;

        assert_int_equal(kafka_property_check(names[i], "hunter2", &err), -1);
        assert_null(strstr(err.message, "hunter2"));
    }
}

static int check_together(struct property *items, struct error *err)
{
    struct kafka_settings settings = {"app", {items}};

    while (items[settings.properties.count].name != NULL)
        settings.properties.count++;
    return kafka_settings_check(&settings, err);
}

static void properties_that_do_not_fit_together_are_refused(void **state)
{
    struct {
        struct property items[4];
        const char *mention;
    } rows[] = {
        {{{"sasl.password", "hunter2"}}, "security.protocol"},
        {{{"ssl.ca.location", "ca.pem"}}, "nothing would be encrypted"},
        {{{"security.protocol", "sasl_ssl"}, {"sasl.username", "u"}}, "sasl.mechanism"},
        {{{"security.protocol", "sasl_ssl"}, {"sasl.mechanism", "PLAIN"}}, "sasl.password"},
        {{{"security.protocol", "ssl"}, {"ssl.ca.location", "no-such.pem"}}, "ssl.ca.location"},
        {{{"bootstrap.servers", "a"}, {"metadata.broker.list", "b"}}, "set twice"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;

        assert_int_equal(check_together(rows[i].items, &err), -1);
        assert_error_mentions(&err, rows[i].mention);
    }
}

static void a_login_is_accepted_in_any_letter_case(void **state)
{
    struct property items[] = {{"security.protocol", "SASL_PLAINTEXT"},
                               {"sasl.mechanisms", "plain"},
                               {"sasl.username", "u"},
                               {"sasl.password", "hunter2"},
                               {0}};
    struct error err;

    assert_int_equal(check_together(items, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_would_break_a_promise_is_refused_under_every_name),
        cmocka_unit_test(a_slip_is_refused_with_its_remedy),
        cmocka_unit_test(tuning_and_restated_values_are_accepted),
        cmocka_unit_test(a_refusal_never_repeats_a_secret),
        cmocka_unit_test(properties_that_do_not_fit_together_are_refused),
        cmocka_unit_test(a_login_is_accepted_in_any_letter_case),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
