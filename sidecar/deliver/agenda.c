#include "sidecar/deliver/agenda.h"

void agenda_init(struct agenda *agenda)
{
    *agenda = (struct agenda){.good_arrival = UINT64_MAX};
    list_init(&agenda->due);
}

void agenda_free(struct agenda *agenda)
{
    heap_free(&agenda->untried);
    heap_free(&agenda->waiting);
}

void agenda_add(struct agenda *agenda, struct delivery *delivery)
{
    if (delivery->state == DELIVERY_UNTRIED)
        heap_set(&agenda->untried, &delivery->timer, delivery->arrival);
    else if (delivery->state == DELIVERY_WAITING)
        heap_set(&agenda->waiting, &delivery->timer, delivery->retry.due_ms);
    else
        list_append(&agenda->due, &delivery->queue_link);
}

void agenda_remove(struct agenda *agenda, struct delivery *delivery)
{
    if (delivery->state == DELIVERY_UNTRIED)
        heap_remove(&agenda->untried, &delivery->timer);
    else if (delivery->state == DELIVERY_WAITING)
        heap_remove(&agenda->waiting, &delivery->timer);
    else
        list_remove(&delivery->queue_link);
}

static struct delivery *delivery_of(struct heap_node *node)
{
    return node != NULL ? CONTAINER_OF(node, struct delivery, timer) : NULL;
}

static struct delivery *first_due(const struct agenda *agenda)
{
    return list_is_empty(&agenda->due) ? NULL
                                       : LIST_FIRST(&agenda->due, struct delivery, queue_link);
}

struct delivery *agenda_first_waiting(const struct agenda *agenda)
{
    return delivery_of(heap_first(&agenda->waiting));
}

struct delivery *agenda_next(const struct agenda *agenda)
{
    struct delivery *untried = delivery_of(heap_first(&agenda->untried));
    struct delivery *retry = first_due(agenda);

    return untried == NULL || (retry != NULL && agenda->retry_has_turn) ? retry : untried;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return MAX(a, b) - MIN(a, b);
}

/* A scan, but only for a probe. */
static struct delivery *untried_nearest(const struct heap *untried, uint64_t arrival)
{
    struct heap_slot nearest = untried->slots[1];

    for (size_t place = 2; place <= untried->count; place++)
        if (distance(untried->slots[place].due, arrival) < distance(nearest.due, arrival))
            nearest = untried->slots[place];
    return delivery_of(nearest.node);
}

struct delivery *agenda_next_probe(const struct agenda *agenda, uint64_t probe, uint64_t random)
{
    const struct heap *untried = &agenda->untried;

    /* Every fourth is a retry, for an application that fails all that it sees for the first time.
     */
    if (untried->count == 0 || (probe % 4 == 3 && first_due(agenda) != NULL))
        return first_due(agenda);
    if (probe == 0)
        return untried_nearest(untried, agenda->good_arrival);
    if (probe % 4 == 1)
        return untried_nearest(untried, UINT64_MAX);
    return delivery_of(untried->slots[1 + random % untried->count].node);
}
