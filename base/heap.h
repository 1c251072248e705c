/* An intrusive min-heap, for things that wait until a time. Zeroed heaps and nodes are ready. */
#pragma once

#include "base/common.h"

struct heap_node {
    uint64_t due;
    size_t place; /* From 1; 0 outside a heap. */
};

/* It repeats its node's time, so that comparing reads no nodes, which lie all over memory. */
struct heap_slot {
    uint64_t due;
    struct heap_node *node;
};

struct heap {
    struct heap_slot *slots;
    size_t count;
    size_t capacity;
};

/* Adds the node, or moves it if it is there. */
void heap_set(struct heap *heap, struct heap_node *node, uint64_t due);
/* Harmless on a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
void heap_free(struct heap *heap);

/* The node that is due first, or NULL. */
static inline struct heap_node *heap_first(const struct heap *heap)
{
    return heap->count > 0 ? heap->slots[1].node : NULL;
}
