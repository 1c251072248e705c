/* The application that messages are pushed to. It answers each POST after `delay_ms`. One message
 * in `fail_one_in` fails its first attempt, and with `reject=1` all are rejected until replayed.
 *
 * It prints its port, and then a report for each byte of input. After an `l` the report has the
 * latencies since the last `l`, from the time in a value to its arrival. It ends with its input. */
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/latencies.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tally.h"
#include "tests/bench/tools/tool.h"
#include "tests/bench/tools/wire.h"

#define ANSWER(status, headers) BYTES("HTTP/1.1 " status "\r\n" headers "Content-Length: 0\r\n\r\n")

struct caller {
    struct wire wire;
    uint64_t serial;
    uint64_t due_us; /* 0 unless it waits for its ack. */
    struct caller *next_waiting;
};

struct service {
    int epoll;
    int listener;
    int alarm;
    int input;
    uint64_t delay_us;
    uint64_t fail_one_in;
    bool rejects;
    struct caller *first_waiting; /* All wait equally long, so a queue keeps them sorted. */
    struct caller *last_waiting;
    uint64_t failed;
    struct tally acked;
    struct latencies latencies;
};

static void ack(struct service *service, const struct caller *caller, uint64_t now_us)
{
    if (wire_send(&caller->wire, ANSWER("200 OK", "")))
        tally_add(&service->acked, caller->serial, now_us);
}

static void fail(struct service *service, const struct caller *caller, struct bytes answer)
{
    if (wire_send(&caller->wire, answer))
        service->failed++;
}

static void set_alarm(const struct service *service)
{
    uint64_t due_us = service->first_waiting != NULL ? service->first_waiting->due_us : 0;
    struct itimerspec when = {
        .it_value = {(time_t)(due_us / 1000000), (long)(due_us % 1000000 * 1000)}};

    tool_check(timerfd_settime(service->alarm, TFD_TIMER_ABSTIME, &when, NULL), "set the timer");
}

static void ack_later(struct service *service, struct caller *caller, uint64_t now_us)
{
    caller->due_us = now_us + service->delay_us;
    caller->next_waiting = NULL;
    if (service->first_waiting == NULL) {
        service->first_waiting = caller;
        set_alarm(service);
    } else {
        service->last_waiting->next_waiting = caller;
    }
    service->last_waiting = caller;
}

static void ack_those_due(struct service *service)
{
    uint64_t now_us = clock_steady_us();

    while (service->first_waiting != NULL && service->first_waiting->due_us <= now_us) {
        struct caller *caller = service->first_waiting;

        service->first_waiting = caller->next_waiting;
        caller->due_us = 0;
        if (caller->wire.socket >= 0)
            ack(service, caller, now_us);
        else
            free(caller);
    }
    set_alarm(service);
}

static bool is_to_fail(const struct service *service, const struct caller *caller)
{
    return service->fail_one_in > 0 && caller->serial % service->fail_one_in == 0 &&
           bytes_equal(wire_header(&caller->wire, BYTES("outrider-attempt:")), BYTES("1"));
}

static void answer(struct service *service, struct caller *caller)
{
    struct bytes body = caller->wire.body;
    uint64_t now_us = clock_steady_us();
    uint64_t sent_us = 0;

    if (!tally_find_serial(&body, &caller->serial)) {
        wire_send(&caller->wire, ANSWER("404 Not Found", ""));
        return;
    }
    if (tally_find(&body, BYTES("\"sent\":\""), STENCIL_TIME_DIGITS, &sent_us))
        latencies_add(&service->latencies, now_us - sent_us);

    if (service->rejects && bytes_is_null(wire_header(&caller->wire, BYTES("outrider-replay:"))))
        fail(service, caller, ANSWER("400 Bad Request", "Outrider-Reject: true\r\n"));
    else if (is_to_fail(service, caller))
        fail(service, caller, ANSWER("500 Internal Server Error", ""));
    else if (service->delay_us > 0)
        ack_later(service, caller, now_us);
    else
        ack(service, caller, now_us);
}

static void serve(struct service *service, struct caller *caller)
{
    enum wire_progress progress = wire_receive(&caller->wire);

    if (progress == WIRE_WHOLE)
        answer(service, caller);
    if (progress == WIRE_CLOSED) {
        wire_close(&caller->wire);
        if (caller->due_us == 0)
            free(caller);
    }
}

static void admit(const struct service *service)
{
    struct caller *caller = NEW(struct caller);

    wire_open(&caller->wire, tool_check(accept(service->listener, NULL, NULL), "accept"));
    wire_watch(service->epoll, caller->wire.socket, caller);
}

static void report(struct service *service)
{
    char request = 0;

    if (read(service->input, &request, 1) <= 0)
        _exit(EXIT_SUCCESS);

    json_t *figures = tally_report(&service->acked);
    json_object_set_new(figures, "failed", json_integer((json_int_t)service->failed));
    tool_report(request == 'l' ? latencies_move_to(&service->latencies, figures) : figures);
}

static int listen_on_any_port(void)
{
    struct sockaddr_in address = wire_loopback(0);
    socklen_t size = sizeof address;
    int listener = tool_check(socket(AF_INET, SOCK_STREAM, 0), "make a socket");

    tool_check(bind(listener, (struct sockaddr *)&address, size), "bind");
    tool_check(listen(listener, SOMAXCONN), "listen");
    tool_check(getsockname(listener, (struct sockaddr *)&address, &size), "find the port");
    tool_report(json_pack("{si}", "port", ntohs(address.sin_port)));
    return listener;
}

int main(int count, char **arguments)
{
    struct service service = {
        .epoll = tool_check(epoll_create1(0), "make an epoll set"),
        .listener = listen_on_any_port(),
        .alarm = tool_check(timerfd_create(CLOCK_MONOTONIC, 0), "make a timer"),
        .input = STDIN_FILENO,
        .delay_us = tool_number(arguments, "delay_ms") * 1000,
        .fail_one_in = tool_number(arguments, "fail_one_in"),
        .rejects = tool_number(arguments, "reject") != 0,
    };

    (void)count;
    wire_watch(service.epoll, service.listener, &service.listener);
    wire_watch(service.epoll, service.alarm, &service.alarm);
    wire_watch(service.epoll, service.input, &service.input);
    for (;;) {
        struct epoll_event events[64];
        int ready = tool_check(epoll_wait(service.epoll, events, COUNT_OF(events), -1), "wait");

        for (int i = 0; i < ready; i++) {
            void *source = events[i].data.ptr;

            if (source == &service.listener)
                admit(&service);
            else if (source == &service.alarm)
                ack_those_due(&service);
            else if (source == &service.input)
                report(&service);
            else
                serve(&service, source);
        }
    }
}
