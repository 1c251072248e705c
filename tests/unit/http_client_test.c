/* The test plays the server itself, on loopback, and turns the client's loop between its moves. */
#include "tests/unit/unit.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "http/address.h"
#include "http/client.h"

#define OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

struct world {
    uv_loop_t loop;
    struct http_client *client;
    struct http_address address;
    int listener;
    char url[160];
    char request[4096];

    int answers;
    struct http_answer answer; /* Without what it pointed to. */
    struct buffer body;
    uint64_t retry_after_ms;
};

/* This takes the place of the C library's send, so that a test can close the server's end after
 * libcurl has found the connection alive. */
static int close_before_send = -1;

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (close_before_send >= 0)
        close(close_before_send);
    close_before_send = -1;
    return sendto(fd, buf, n, flags, NULL, 0);
}

static int set_up(void **state)
{
    struct world *world = calloc(1, sizeof(*world));
    struct error err;

    *state = world;
    uv_loop_init(&world->loop);
    world->client = http_client_new(&world->loop);
    http_address_parse("127.0.0.1:0", &world->address, &err);
    world->listener = http_address_listen(&world->address, &err);
    snprintf(world->url, sizeof(world->url), "http://%s/in",
             http_address_format(&world->address).text);
    return world->listener < 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    http_client_free(world->client);
    uv_run(&world->loop, UV_RUN_DEFAULT);
    int status = uv_loop_close(&world->loop);

    close(world->listener);
    buffer_free(&world->body);
    free(world);
    return status;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct world *world = context;

    world->answers++;
    world->answer = *answer;
    world->body.size = 0;
    buffer_append(&world->body, answer->body);
    http_answer_retry_after(answer, &world->retry_after_ms);
}

static struct http_call *call(struct world *world, struct http_call_options options)
{
    options.url = world->url;
    world->answers = 0;
    return http_client_call(world->client, &options, on_answer, world);
}

static struct http_call *post(struct world *world)
{
    return call(world, (struct http_call_options){.body = BYTES("ping"), .answer_size_max = 4});
}

static bool is_readable(int socket)
{
    return poll(&(struct pollfd){socket, POLLIN}, 1, 1) == 1;
}

static void run_until_readable(struct world *world, int socket)
{
    for (uint64_t start_ms = clock_steady_ms(); !is_readable(socket);) {
        assert_true(clock_steady_ms() - start_ms < MINUTE_MS);
        uv_run(&world->loop, UV_RUN_NOWAIT);
    }
}

static int take_connection(struct world *world)
{
    run_until_readable(world, world->listener);
    return accept4(world->listener, NULL, NULL, SOCK_CLOEXEC);
}

static void read_request(struct world *world, int connection, const char *ending)
{
    size_t size = 0;

    do {
        run_until_readable(world, connection);
        ssize_t got = read(connection, world->request + size, sizeof(world->request) - size - 1);

        assert_true(got > 0);
        size += (size_t)got;
        world->request[size] = '\0';
    } while (strstr(world->request, ending) == NULL);
}

static void say(int connection, const char *text)
{
    assert_int_equal(write(connection, text, strlen(text)), strlen(text));
}

static enum http_outcome outcome(struct world *world)
{
    while (world->answers == 0)
        uv_run(&world->loop, UV_RUN_ONCE);
    return world->answer.outcome;
}

/* Makes one call, and gives the connection that stays open after it. */
static int warm_up(struct world *world)
{
    post(world);
    int connection = take_connection(world);

    read_request(world, connection, "ping");
    say(connection, OK);
    assert_int_equal(outcome(world), HTTP_ANSWERED);
    return connection;
}

/* Returns the connection on which it came: `connection`, unless the machine stalled for so long
 * that the client would not use that again. */
static int post_again(struct world *world, int connection)
{
    char byte;

    post(world);
    run_until_readable(world, connection);
    if (recv(connection, &byte, 1, MSG_PEEK) == 0) {
        close(connection);
        connection = take_connection(world);
    }
    read_request(world, connection, "ping");
    return connection;
}

static void a_request_has_our_headers_and_no_content_type_or_expect_of_its_own(void **state)
{
    struct world *world = *state;
    CLEANUP(buffer_free) struct buffer lines = {0};

    http_lines_append(&lines, BYTES("Empty"), BYTES(""));
    http_lines_append(&lines, BYTES("Content-Length"), BYTES("1"));
    call(world, (struct http_call_options){"PUT", .headers = buffer_bytes(&lines), BYTES("ping")});
    int connection = take_connection(world);

    read_request(world, connection, "ping");
    assert_non_null(strstr(world->request, "PUT /in HTTP/1.1\r\n"));
    assert_non_null(strstr(world->request, "\r\nEmpty:\r\n"));
    assert_non_null(strstr(world->request, "\r\nContent-Length: 4\r\n"));
    assert_null(strstr(world->request, "Content-Type"));
    assert_null(strstr(world->request, "Expect"));
    close(connection);
}

static void a_redirect_is_an_answer_and_its_body_is_bounded(void **state)
{
    struct world *world = *state;
    int connection = post_again(world, warm_up(world));

    say(connection, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 307 Go\r\nLocation: /out\r\n"
                    "retry-after: 3\r\nContent-Length: 9\r\n\r\nelsewhere");
    assert_int_equal(outcome(world), HTTP_ANSWERED);
    assert_int_equal(world->answer.status, 307);
    assert_bytes_equal(buffer_bytes(&world->body), BYTES("else"));
    assert_true(world->answer.body_is_cut);
    assert_int_equal(world->retry_after_ms, 3000);
    close(connection);
}

static void a_request_whose_reused_connection_dies_is_not_sent_again(void **state)
{
    struct world *world = *state;

    for (int abortive = 0; abortive < 2; abortive++) {
        int connection = post_again(world, warm_up(world));

        setsockopt(connection, SOL_SOCKET, SO_LINGER, &(struct linger){abortive, 0},
                   sizeof(struct linger));
        close(connection);
        assert_int_equal(outcome(world), HTTP_RESET);
        assert_false(is_readable(world->listener));
    }
}

static void a_server_that_dies_of_a_request_is_not_merely_unreachable(void **state)
{
    struct world *world = *state;
    int connection = post_again(world, warm_up(world));

    shutdown(world->listener, SHUT_RDWR);
    close(connection);
    assert_int_equal(outcome(world), HTTP_RESET);
    post(world);
    assert_int_equal(outcome(world), HTTP_UNREACHABLE);
}

static void an_idle_connection_that_the_server_closed_costs_no_call(void **state)
{
    struct world *world = *state;

    for (int round = 0; round < 3; round++)
        close(warm_up(world));
}

static void a_request_that_meets_a_closing_connection_goes_on_a_new_one(void **state)
{
    struct world *world = *state;

    close_before_send = warm_up(world);
    close(warm_up(world));
}

static void a_status_counts_even_if_its_body_breaks_off(void **state)
{
    struct world *world = *state;
    int connection = post_again(world, warm_up(world));

    say(connection, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\na");
    close(connection);
    assert_int_equal(outcome(world), HTTP_ANSWERED);
    assert_int_equal(world->answer.status, 200);
    assert_true(world->answer.body_is_cut);
}

static void silence_is_a_timeout(void **state)
{
    struct world *world = *state;

    call(world, (struct http_call_options){.timeout_ms = 1000});
    assert_int_equal(outcome(world), HTTP_TIMED_OUT);
}

static void a_cancelled_call_hangs_up_and_is_never_heard_of(void **state)
{
    struct world *world = *state;
    struct http_call *pending = post(world);
    int connection = take_connection(world);

    read_request(world, connection, "ping");
    http_call_cancel(pending);
    run_until_readable(world, connection);
    assert_int_equal(read(connection, world->request, 1), 0);
    uv_run(&world->loop, UV_RUN_NOWAIT);
    assert_int_equal(world->answers, 0);
    close(connection);
}

static void a_proxy_in_the_environment_is_not_used(void **state)
{
    struct world *world = *state;

    /* Through this proxy, the request would come with the whole URL as its target. */
    setenv("http_proxy", world->url, 1);
    setenv("no_proxy", "other.test", 1);
    close(warm_up(world));
    unsetenv("http_proxy");
    assert_non_null(strstr(world->request, "POST /in HTTP/1.1\r\n"));
}

static void count_poll(uv_handle_t *handle, void *count)
{
    *(int *)count += handle->type == UV_POLL && !uv_is_closing(handle);
}

/* Some releases of libcurl close a socket that is still connecting without saying so. */
static void a_call_that_ends_while_it_connects_leaves_no_watch_behind(void **state)
{
    struct world *world = *state;
    int filler = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int polls = 0;

    assert_int_equal(listen(world->listener, 0), 0); /* So one connection fills its queue. */
    assert_int_equal(
        connect(filler, (struct sockaddr *)&world->address.socket, world->address.size), 0);
    run_until_readable(world, world->listener);
    call(world, (struct http_call_options){.timeout_ms = 50});
    assert_int_equal(outcome(world), HTTP_UNREACHABLE);
    struct http_call *connecting = post(world);

    uv_run(&world->loop, UV_RUN_NOWAIT);
    http_call_cancel(connecting);
    uv_walk(&world->loop, count_poll, &polls);
    assert_int_equal(polls, 0);
    close(filler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_call_that_ends_while_it_connects_leaves_no_watch_behind,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_request_has_our_headers_and_no_content_type_or_expect_of_its_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_redirect_is_an_answer_and_its_body_is_bounded, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_request_whose_reused_connection_dies_is_not_sent_again,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_server_that_dies_of_a_request_is_not_merely_unreachable,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_idle_connection_that_the_server_closed_costs_no_call,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_status_counts_even_if_its_body_breaks_off, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_request_that_meets_a_closing_connection_goes_on_a_new_one,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(silence_is_a_timeout, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_cancelled_call_hangs_up_and_is_never_heard_of, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_proxy_in_the_environment_is_not_used, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
