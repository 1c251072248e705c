/* The load generator: sends a stencil's requests over `connections` to a loopback `port`, each as
 * soon as a connection is free, or at a steady `rate` a second if that is not 0.
 *
 * Each line of input, "MILLISECONDS REQUESTS", starts a run that ends at either limit. So a warm-up
 * and a measurement share connections. A run waits for every answer, which makes its count exact.
 * A 503 counts as refused, and any other answer but 2xx is fatal. */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/bench/tools/latencies.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tool.h"
#include "tests/bench/tools/wire.h"

#define PATIENCE_MS 60000

struct connection {
    struct wire wire;
    uint64_t sent_us;
    struct connection *next_idle;
};

struct run {
    uint64_t started_us;
    uint64_t deadline_us;
    uint64_t requests_max;
    uint64_t sent;
    uint64_t accepted;
    uint64_t refused;
    struct latencies latencies;
};

struct load {
    int epoll;
    int metronome;
    uint64_t interval_us; /* 0 for flat out. */
    struct stencil *stencil;
    struct connection *idle;
    struct run run;
};

static void make_idle(struct load *load, struct connection *connection)
{
    connection->next_idle = load->idle;
    load->idle = connection;
}

static bool has_more_to_send(const struct run *run, uint64_t now_us)
{
    return run->sent < run->requests_max && now_us < run->deadline_us;
}

static void send_what_is_due(struct load *load)
{
    struct run *run = &load->run;

    while (load->idle != NULL) {
        struct connection *connection = load->idle;
        uint64_t now_us = clock_steady_us();
        /* At a steady rate latency counts from the due time, so that a stall hides nothing. */
        uint64_t due_us =
            load->interval_us > 0 ? run->started_us + run->sent * load->interval_us : now_us;

        if (!has_more_to_send(run, now_us) || due_us > now_us)
            return;
        load->idle = connection->next_idle;
        connection->sent_us = due_us;
        run->sent++;
        if (!wire_send(&connection->wire, stencil_next(load->stencil, due_us)))
            tool_fail("the server did not take a request");
    }
}

static void take_answer(struct load *load, struct connection *connection)
{
    struct wire *wire = &connection->wire;
    enum wire_progress progress = wire_receive(wire);

    if (progress == WIRE_CLOSED)
        tool_fail("the server closed a connection");
    if (progress == WIRE_PARTIAL)
        return;
    if (bytes_start_with(wire->head, BYTES("HTTP/1.1 2"))) {
        load->run.accepted++;
        latencies_add(&load->run.latencies, clock_steady_us() - connection->sent_us);
    } else if (bytes_start_with(wire->head, BYTES("HTTP/1.1 503"))) {
        load->run.refused++;
    } else {
        tool_fail("the server answered %.*s: %.*s", BYTES_PRINTF(bytes_first(wire->head, 12)),
                  BYTES_PRINTF(bytes_first(wire->body, 500)));
    }
    make_idle(load, connection);
}

static void take_events(struct load *load)
{
    struct epoll_event events[64];
    int count = tool_check(epoll_wait(load->epoll, events, COUNT_OF(events), PATIENCE_MS), "wait");
    uint64_t beats = 0;

    if (count == 0)
        tool_fail("the server has not answered for %d ms", PATIENCE_MS);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr != NULL)
            take_answer(load, events[i].data.ptr);
        else
            tool_check((int)read(load->metronome, &beats, sizeof beats), "read the timer");
        send_what_is_due(load);
    }
}

static void start_metronome(const struct load *load)
{
    struct timespec interval = {(time_t)(load->interval_us / 1000000),
                                (long)(load->interval_us % 1000000 * 1000)};

    tool_check(timerfd_settime(load->metronome, 0, &(struct itimerspec){interval, interval}, NULL),
               "set the timer");
}

static json_t *perform(struct load *load, uint64_t duration_ms, uint64_t requests_max)
{
    struct run *run = &load->run;
    uint64_t now_us = clock_steady_us();

    *run = (struct run){now_us, now_us + duration_ms * 1000, requests_max};
    start_metronome(load);
    send_what_is_due(load);
    while (run->accepted + run->refused < run->sent ||
           (load->interval_us > 0 && has_more_to_send(run, clock_steady_us())))
        take_events(load);

    json_t *report = json_pack("{sI sI so so}", "accepted", (json_int_t)run->accepted, "refused",
                               (json_int_t)run->refused, "started", tool_seconds(run->started_us),
                               "ended", tool_seconds(clock_steady_us()));
    return latencies_move_to(&run->latencies, report);
}

static void open_connection(struct load *load, struct connection *connection, uint16_t port)
{
    wire_connect(&connection->wire, port);
    wire_watch(load->epoll, connection->wire.socket, connection);
    make_idle(load, connection);
}

int main(int count, char **arguments)
{
    uint64_t rate = tool_number(arguments, "rate");
    size_t connection_count = tool_number(arguments, "connections");
    struct connection *connections = memory_zeroed(connection_count, sizeof *connections);
    struct load load = {
        .epoll = tool_check(epoll_create1(0), "make an epoll set"),
        .metronome = tool_check(timerfd_create(CLOCK_MONOTONIC, 0), "make a timer"),
        .interval_us = rate > 0 ? 1000000 / rate : 0,
        .stencil = stencil_open(arguments),
    };
    char line[64];

    (void)count;
    wire_watch(load.epoll, load.metronome, NULL);
    for (size_t i = 0; i < connection_count; i++)
        open_connection(&load, &connections[i], (uint16_t)tool_number(arguments, "port"));
    while (fgets(line, sizeof line, stdin) != NULL) {
        char *rest = NULL;
        uint64_t duration_ms = strtoull(line, &rest, 10);

        tool_report(perform(&load, duration_ms, strtoull(rest, NULL, 10)));
    }
    for (size_t i = 0; i < connection_count; i++)
        wire_close(&connections[i].wire);
    free(connections);
    stencil_free(load.stencil);
    return 0;
}
