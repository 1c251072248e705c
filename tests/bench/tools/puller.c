/* An application that pulls. It sends a stencil's first request to a loopback `port`, and acks the
 * answer's receipts by a POST to the path `ack`, until it has `count` messages or has been getting
 * them for `duration_ms`. An answer without receipts is acked without a body. The latency is that
 * of a pull and its ack. */
#include "base/clock.h"
#include "tests/bench/tools/latencies.h"
#include "tests/bench/tools/stencil.h"
#include "tests/bench/tools/tally.h"
#include "tests/bench/tools/tool.h"
#include "tests/bench/tools/wire.h"

#define PATIENCE_US 60000000

struct puller {
    struct wire wire;
    struct bytes pull;
    const char *ack_path;
    struct buffer receipts;
    struct buffer ack;
    struct tally tally;
    struct latencies latencies;
};

static struct bytes exchange(struct wire *wire, struct bytes request)
{
    enum wire_progress progress = wire_send(wire, request) ? WIRE_PARTIAL : WIRE_CLOSED;

    while (progress == WIRE_PARTIAL)
        progress = wire_receive(wire);
    if (progress == WIRE_CLOSED)
        tool_fail("the server closed the connection, or did not answer");
    if (!bytes_start_with(wire->head, BYTES("HTTP/1.1 2")))
        tool_fail("the server answered: %.*s", BYTES_PRINTF(bytes_first(wire->body, 500)));
    return wire->body;
}

static void collect_receipts(struct buffer *out, struct bytes answer)
{
    const struct bytes label = BYTES("\"receipt\":\"");
    const char *found = NULL;

    out->size = 0;
    while ((found = memmem(answer.data, answer.size, label.data, label.size)) != NULL) {
        answer = bytes_after(answer, (size_t)(found - answer.data) + label.size);
        buffer_append(out, out->size == 0 ? BYTES("{\"receipts\":[\"") : BYTES("\",\""));
        buffer_append(out, bytes_split(&answer, '"'));
    }
    if (out->size > 0)
        buffer_append(out, BYTES("\"]}"));
}

static void ack(struct puller *puller)
{
    puller->ack.size = 0;
    buffer_printf(
        &puller->ack, "POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %zu\r\n\r\n",
        puller->ack_path, puller->receipts.size > 0 ? "Content-Type: application/json\r\n" : "",
        puller->receipts.size);
    buffer_append(&puller->ack, buffer_bytes(&puller->receipts));
    if (bytes_contain(exchange(&puller->wire, buffer_bytes(&puller->ack)), BYTES("\"stale\":[\"")))
        tool_fail("a receipt was stale");
}

static void pull_and_ack(struct puller *puller)
{
    uint64_t started_us = clock_steady_us();
    struct bytes answer = exchange(&puller->wire, puller->pull);
    uint64_t arrived_us = clock_steady_us();
    uint64_t serial = 0;
    bool got_any = false;

    for (struct bytes rest = answer; tally_find_serial(&rest, &serial); got_any = true)
        tally_add(&puller->tally, serial, arrived_us);
    if (!got_any)
        return;
    collect_receipts(&puller->receipts, answer);
    ack(puller);
    puller->tally.last_us = clock_steady_us();
    /* The first pull also waits for the group to form. */
    latencies_add(&puller->latencies,
                  puller->tally.last_us - MAX(started_us, puller->tally.first_us));
}

int main(int count, char **arguments)
{
    struct stencil *stencil = stencil_open(arguments);
    struct puller puller = {.pull = stencil_next(stencil, 0),
                            .ack_path = tool_text(arguments, "ack")};
    const struct tally *tally = &puller.tally;
    uint64_t wanted = tool_number(arguments, "count");
    uint64_t duration_us = tool_number(arguments, "duration_ms") * 1000;
    uint64_t started_us = clock_steady_us();

    (void)count;
    wire_connect(&puller.wire, (uint16_t)tool_number(arguments, "port"));
    while (tally->count < wanted && tally->last_us - tally->first_us < duration_us) {
        if (clock_steady_us() - MAX(started_us, tally->last_us) > PATIENCE_US)
            tool_fail("no message came for a minute");
        pull_and_ack(&puller);
    }
    tool_report(latencies_move_to(&puller.latencies, tally_report(tally)));

    wire_close(&puller.wire);
    buffer_free(&puller.receipts);
    buffer_free(&puller.ack);
    buffer_free(&puller.tally.seen);
    stencil_free(stencil);
    return 0;
}
