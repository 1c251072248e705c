#include "sidecar/deliver/parking.h"

#include "base/clock.h"

/* The park copies each message, so this much comes on top of the window. */
enum {
    COUNT_MAX = 256,
    SIZE_ENOUGH = 2 * MIB,
};

struct ticket {
    struct parking *parking;
    struct delivery *delivery; /* NULL once withdrawn. */
    size_t size;
};

static void on_parked(void *context)
{
    CLEANUP(release_memory) struct ticket *ticket = context;
    struct parking *parking = ticket->parking;

    parking->count--;
    parking->size -= ticket->size;
    parking->confirmed++;
    if (ticket->delivery != NULL)
        engine_parked(parking->engine, ticket->delivery, clock_steady_ms());
    timer_soon(parking->wake);
}

void parking_work(struct parking *parking)
{
    struct delivery *delivery;

    while (parking->count < COUNT_MAX && parking->size < SIZE_ENOUGH &&
           (delivery = engine_take_given_up(parking->engine)) != NULL) {
        struct ticket *ticket = NEW(struct ticket);
        struct failure_report report;

        *ticket = (struct ticket){parking, delivery, delivery->size};
        delivery->handle = ticket;
        parking->count++;
        parking->size += ticket->size;
        history_report(delivery, parking->engine->settings->name, clock_wall_ms(), &report);
        parking->park.call(parking->park.context, &report.failure, on_parked, ticket);
    }
}

void parking_withdraw(struct delivery *delivery)
{
    struct ticket *ticket = delivery->handle;

    ticket->delivery = NULL;
}
