/* The allow list and the gate. No URL here is ever called. */
#include "tests/unit/unit.h"

#include "sidecar/transaction/allow.h"
#include "sidecar/transaction/gate.h"

static bool allows(const char *rule, const char *text)
{
    CLEANUP(http_url_free) struct http_url url = {0};
    struct allow_list *list = allow_list_new((struct texts){&rule, 1});
    struct error err;
    bool allowed = allow_url(list, bytes_of(text), &url, &err) == 0;

    allow_list_free(list);
    return allowed;
}

static void a_rule_allows_what_it_names_and_no_lookalike(void **state)
{
    static const struct {
        const char *rule;
        const char *url;
        bool allowed;
    } cases[] = {
        {"loopback", "http://127.0.0.1:8080/a?b=c", true},
        {"loopback", "HTTPS://LocalHost/", true},
        {"loopback", "http://127.9.9.9", true},
        {"loopback", "http://[::1]:1/", true},
        {"loopback", "http://127.0.0.1.other.test/", false},
        {"loopback", "http://localhost.other.test/", false},
        {"loopback", "http://127.0.0.1@other.test/", false},
        {"loopback", "http://other.test\\@127.0.0.1/", false},
        {"loopback", "http://other.test#@127.0.0.1/", false},
        {"loopback", "http://other.test/127.0.0.1", false},
        {"loopback", "http://127.0.0.1/a\r\nHost: b", false},
        {"loopback", "ftp://127.0.0.1/", false},
        {"http://stock.test", "http://STOCK.test:80/any", true},
        {"http://stock.test", "http://stock.test:81/", false},
        {"http://stock.test", "https://stock.test:80/", false},
        {"http://stock.test", "http://stock.test.other.test/", false},
        {"http://stock.test:*", "http://stock.test:81/", true},
        {"http://*.shop.test", "http://a.b.shop.test/", true},
        {"http://*.shop.test", "http://shop.test/", false},
        {"http://*.shop.test", "http://other.test%2f.shop.test/", false},
        {"http://*.shop.test", "http://other.test%23.shop.test/", false},
        {"http://*.shop.test", "http://workshop.test/", false},
        {"http://*.shop.test", "http://other.test/.shop.test", false},
        {"http://a.test/tcc/", "http://a.test/tcc", true},
        {"http://a.test/tcc", "http://a.test/tcc/try%20it?x=../y", true},
        {"http://a.test/tcc", "http://a.test/tccx", false},
        {"http://a.test/tcc", "http://a.test/tcc/../admin", false},
        {"http://a.test/tcc", "http://a.test/tcc/%2e%2E/admin", false},
        {"http://a.test/tcc", "http://a.test/tcc/%252e%252e/admin", false},
        {"http://a.test/tcc", "http://a.test/tcc/..;/admin", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (allows(cases[i].rule, cases[i].url) != cases[i].allowed)
            fail_msg("%s is wrong about %s", cases[i].rule, cases[i].url);
}

static void a_rule_that_would_not_mean_what_it_seems_to_is_refused(void **state)
{
    static const char *const rules[] = {
        "stock:8080",     "*", "http://a*.test", "http://*", "http://a.test/*", "http://a.test?b",
        "http://u@a.test"};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(rules); i++)
        assert_int_equal(allow_rule_check("allow", rules[i], &err), -1);
}

static void participants_that_hang_leave_room_for_one_that_answers(void **state)
{
    enum {
        DEAD = 10,
        EACH = 500,
        CALLS = 64
    };
    static struct ticket tickets[DEAD][EACH];
    struct ticket healthy = {.weight = 4 * KIB};
    struct gate gate;
    uint64_t longest_wait_ms = 0;

    gate_init(&gate, CALLS, 16 * MIB);
    for (size_t i = 0; i < (size_t)DEAD * EACH; i++) {
        struct ticket *ticket = &tickets[i / EACH][i % EACH];
        char origin = (char)('a' + i / EACH);

        ticket->weight = 4 * KIB;
        uint64_t wait_ms = gate_enter(&gate, bytes_at(&origin, 1), ticket, (int64_t)i);

        longest_wait_ms = MAX(longest_wait_ms, wait_ms);
        while (gate_next(&gate, (int64_t)i) != NULL)
            assert_in_range(gate.calls, 1, 8 * CALLS);
    }
    assert_in_range(gate.weight, 8 * MIB, 16 * MIB);
    assert_in_range(longest_wait_ms, 100, 30000);
    assert_int_equal(gate_enter(&gate, BYTES("healthy"), &healthy, 5000), 0);
    assert_ptr_equal(gate_next(&gate, 5000), &healthy);

    gate_leave(&gate, &healthy, 5000);
    for (size_t i = 0; i < (size_t)DEAD * EACH; i++)
        if (tickets[i / EACH][i % EACH].participant != NULL)
            gate_leave(&gate, &tickets[i / EACH][i % EACH], 5000);
    assert_int_equal(gate.calls + gate.weight, 0);
    assert_null(gate.participants);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_allows_what_it_names_and_no_lookalike),
        cmocka_unit_test(a_rule_that_would_not_mean_what_it_seems_to_is_refused),
        cmocka_unit_test(participants_that_hang_leave_room_for_one_that_answers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
