#include "base/heap.h"

#include "base/memory.h"

static void put(struct heap *heap, struct heap_node *node, size_t place)
{
    heap->nodes[place] = node;
    node->place = place;
}

/* Fills the hole at `place` with `node`, moving it up or down to where it belongs. */
static void settle(struct heap *heap, struct heap_node *node, size_t place)
{
    for (; place > 1 && heap->nodes[place / 2]->due > node->due; place /= 2)
        put(heap, heap->nodes[place / 2], place);
    for (size_t child = place * 2; child <= heap->count; place = child, child *= 2) {
        if (child < heap->count && heap->nodes[child + 1]->due < heap->nodes[child]->due)
            child++;
        if (heap->nodes[child]->due >= node->due)
            break;
        put(heap, heap->nodes[child], place);
    }
    put(heap, node, place);
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t due)
{
    node->due = due;
    if (node->place == 0) {
        node->place = ++heap->count;
        heap->nodes =
            memory_grow(heap->nodes, &heap->capacity, heap->count + 1, sizeof(struct heap_node *));
    }
    settle(heap, node, node->place);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node->place == 0)
        return;
    struct heap_node *last = heap->nodes[heap->count--];

    if (last != node)
        settle(heap, last, node->place);
    node->place = 0;
}

void heap_free(struct heap *heap)
{
    free(heap->nodes);
    *heap = (struct heap){0};
}
