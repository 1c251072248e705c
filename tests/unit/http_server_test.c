#include "tests/unit/unit.h"

#include "base/random.h"
#include "http/address.h"
#include "http/budget.h"
#include "http/guard.h"
#include "http/router.h"

static const char *const QUERY[] = {"key", "limit", NULL};
static const struct http_route ROUTES[] = {
    {"GET", "/letters/{id}", NULL, QUERY},
    {"DELETE", "/letters/{id}"},
    {"POST", "/letters/replay"},
};

struct routing {
    struct router router;
    struct match match;
    struct refusal refusal;
};

static void routing_free(struct routing *routing)
{
    router_free(&routing->router);
    buffer_free(&routing->match.decoded);
}

/* Gives 200 for a match. */
static int route(struct routing *routing, const char *method, const char *uri)
{
    routing_free(routing);
    *routing = (struct routing){.refusal.status = 200};
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        router_add(&routing->router, &ROUTES[i], 0, NULL);
    router_match(&routing->router, method, bytes_of(uri), &routing->match, &routing->refusal);
    return routing->refusal.status;
}

static void a_path_is_split_before_it_is_decoded(void **state)
{
    CLEANUP(routing_free) struct routing routing = {0};

    assert_int_equal(route(&routing, "GET", "/letters/a%2Fb%00+?&key=x+%2B%26=&limit"), 200);
    assert_bytes_equal(match_path_value(&routing.match, "id"), BYTES("a/b\0+"));
    assert_bytes_equal(match_query_value(&routing.match, "key"), BYTES("x +&="));
    assert_bytes_equal(match_query_value(&routing.match, "limit"), BYTES(""));
    assert_int_equal(route(&routing, "HEAD", "/letters/a?"), 200);
    assert_bytes_equal(match_query_value(&routing.match, "key"), BYTES_NULL);
}

static void a_fixed_segment_wins_and_a_wrong_method_is_told_the_others(void **state)
{
    CLEANUP(routing_free) struct routing routing = {0};

    assert_int_equal(route(&routing, "POST", "/letters/replay"), 200);
    assert_ptr_equal(routing.match.route->row, &ROUTES[2]);
    assert_int_equal(route(&routing, "DELETE", "/letters/replay"), 405);
    assert_int_equal(route(&routing, "PUT", "/letters/1"), 405);
    assert_string_equal(routing.refusal.detail, "/letters/{id} takes GET, HEAD, DELETE, not PUT");
}

static void a_bad_target_is_refused(void **state)
{
    const char *missing[] = {"/", "/letters", "/letters/", "/letters/1/", "/1/2/3/4/5/6/7/8/9"};
    const char *invalid[] = {"",
                             "*",
                             "/letters/%",
                             "/letters/%zz",
                             "/letters/1?key=%f",
                             "/letters/1?kye=1",
                             "/letters/1?key=1&key=1"};
    CLEANUP(routing_free) struct routing routing = {0};

    for (size_t i = 0; i < COUNT_OF(missing); i++)
        assert_int_equal(route(&routing, "GET", missing[i]), 404);
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_int_equal(route(&routing, "GET", invalid[i]), 400);
}

static int ask_guard(const struct guard *guard, const char *host, const char *name,
                     const char *value)
{
    struct http_header items[] = {{BYTES("host"), bytes_of(host)},
                                  {bytes_of(name), bytes_of(value)}};
    struct refusal refusal = {200};

    guard_check(guard, (struct http_headers){items, name != NULL ? 2 : 1}, &refusal);
    return refusal.status;
}

static void only_this_machines_names_and_listed_ones_pass_as_host(void **state)
{
    const char *own[] = {"LocalHost:9999", "localhost", "127.0.0.2:1",
                         "[::1]",          "[::1]:7",   "api.test:1"};
    const char *foreign[] = {"rebound.test",
                             "localhost.rebound.test",
                             "127.0.0.1.rebound.test",
                             "localhost:1@rebound.test",
                             "192.0.2.1",
                             "[::2]",
                             "[",
                             ":"};
    struct guard guard = {REACH_LOOPBACK, {(const char *[]){"API.test"}, 1}};

    for (size_t i = 0; i < COUNT_OF(own); i++)
        assert_int_equal(ask_guard(&guard, own[i], NULL, NULL), 200);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_int_equal(ask_guard(&guard, foreign[i], NULL, NULL), 403);
    guard.reach = REACH_NETWORK;
    assert_int_equal(ask_guard(&guard, "192.0.2.1:7600", NULL, NULL), 200);
    assert_int_equal(ask_guard(&guard, "rebound.test", NULL, NULL), 403);
}

static void only_this_servers_own_pages_pass_as_origin(void **state)
{
    const char *foreign[] = {"null", "", "http://localhost:3000", "http://site.test", "http://"};
    struct guard guard = {REACH_LOOPBACK};

    assert_int_equal(ask_guard(&guard, "localhost:9", "Origin", "http://localhost:9"), 200);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_int_equal(ask_guard(&guard, "localhost:9", "Origin", foreign[i]), 403);
    guard.reach = REACH_UNIX_SOCKET;
    assert_int_equal(ask_guard(&guard, "site.test", NULL, NULL), 200);
    assert_int_equal(ask_guard(&guard, "site.test", "Origin", "http://site.test"), 403);
}

static void only_the_whole_token_passes(void **state)
{
    const char *wrong[] = {"",           "Bearer", "Bearer ", "Bearer ab", "Bearer abcd",
                           "Bearer ABC", "abc"};
    const struct guard guard = {REACH_NETWORK, .token = BYTES("abc")};

    assert_int_equal(ask_guard(&guard, "localhost", "authorization", "bearer  abc"), 200);
    assert_int_equal(ask_guard(&guard, "localhost", NULL, NULL), 401);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(ask_guard(&guard, "localhost", "Authorization", wrong[i]), 401);
}

static void an_address_is_local_only_on_loopback_or_a_unix_socket(void **state)
{
    const char *texts[] = {"127.1.2.3:0", "localhost:1", "[::1]:65535", "unix:a", ":1", "[::]:1"};
    const char *invalid[] = {"", "7600", "localhost", "name.test:1", "::1:1", ":65536", "unix:"};
    struct http_address address;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(http_address_parse(texts[i], &address, &err), 0);
        assert_int_equal(http_address_is_local(&address), i < 4);
    }
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_int_equal(http_address_parse(invalid[i], &address, &err), -1);
}

static void no_text_can_start_a_header_line_of_its_own(void **state)
{
    CLEANUP(buffer_free) struct buffer lines = {0};

    assert_false(http_lines_append(&lines, BYTES("A"), BYTES("1\r\nB: 2")));
    assert_false(http_lines_append(&lines, BYTES("A"), BYTES("1\0B: 2")));
    assert_false(http_lines_append(&lines, BYTES("A: 1\nB"), BYTES("2")));
    assert_false(http_lines_append(&lines, BYTES(""), BYTES("2")));
    assert_int_equal(lines.size, 0);
}

static void an_oversized_claim_goes_alone_and_is_not_overtaken(void **state)
{
    struct budget budget;
    struct claim claims[3];

    budget_init(&budget, 100);
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        claim_init(&claims[i]);
    assert_true(budget_ask(&budget, &claims[0], 10));
    assert_false(budget_ask(&budget, &claims[1], 500));
    assert_false(budget_ask(&budget, &claims[2], 10));
    budget_release(&budget, &claims[0]);
    assert_ptr_equal(budget_grant_next(&budget), &claims[1]);
    assert_null(budget_grant_next(&budget));
    budget_release(&budget, &claims[1]);
    assert_ptr_equal(budget_grant_next(&budget), &claims[2]);
}

static void growing_claims_stay_bounded_and_never_all_wait(void **state)
{
    struct budget budget;
    struct claim claims[8];
    uint64_t random = 5;

    budget_init(&budget, 100);
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        claim_init(&claims[i]);
    for (int round = 0; round < 100000; round++) {
        struct claim *claim = &claims[random_next(&random) % COUNT_OF(claims)];
        bool some_holder_runs = false;

        if (claim->held > 100 || random_next(&random) % 8 == 0)
            budget_release(&budget, claim);
        else if (!claim_is_waiting(claim))
            budget_ask(&budget, claim, claim->held + 1 + random_next(&random) % 50);
        while (budget_grant_next(&budget) != NULL)
            continue;
        for (size_t i = 0; i < COUNT_OF(claims); i++)
            some_holder_runs |= claims[i].held > 0 && !claim_is_waiting(&claims[i]);
        assert_true(budget.used <= 100 + 150);
        assert_true(some_holder_runs || list_is_empty(&budget.waiters));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_split_before_it_is_decoded),
        cmocka_unit_test(a_fixed_segment_wins_and_a_wrong_method_is_told_the_others),
        cmocka_unit_test(a_bad_target_is_refused),
        cmocka_unit_test(only_this_machines_names_and_listed_ones_pass_as_host),
        cmocka_unit_test(only_this_servers_own_pages_pass_as_origin),
        cmocka_unit_test(only_the_whole_token_passes),
        cmocka_unit_test(an_address_is_local_only_on_loopback_or_a_unix_socket),
        cmocka_unit_test(no_text_can_start_a_header_line_of_its_own),
        cmocka_unit_test(an_oversized_claim_goes_alone_and_is_not_overtaken),
        cmocka_unit_test(growing_claims_stay_bounded_and_never_all_wait),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
