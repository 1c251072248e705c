#include "sidecar/deliver/delivery.h"

/* The allocator's header, and a share of the heaps' arrays and the lanes' buckets. */
enum {
    HIDDEN_SIZE = 48
};

struct delivery *delivery_new(const struct message *message, int64_t offset)
{
    size_t size = sizeof(struct delivery) + message_copy_size(message);
    struct delivery *delivery = memory_allocate(size);

    *delivery = (struct delivery){.offset = offset, .size = size + HIDDEN_SIZE, .holders = 1};
    delivery->message = message_copy(message, delivery->bytes);
    list_init(&delivery->tally_link);
    list_init(&delivery->queue_link);
    return delivery;
}

void delivery_hold(struct delivery *delivery)
{
    delivery->holders++;
}

void delivery_release(struct delivery *delivery)
{
    if (--delivery->holders == 0)
        free(delivery);
}
