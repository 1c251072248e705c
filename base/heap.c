#include "base/heap.h"

#include "base/memory.h"

static void put(struct heap *heap, struct heap_slot slot, size_t place)
{
    heap->slots[place] = slot;
    slot.node->place = place;
}

/* Fills the hole at `place` with `slot`, moving it up or down to where it belongs. */
static void settle(struct heap *heap, struct heap_slot slot, size_t place)
{
    const struct heap_slot *slots = heap->slots;

    for (; place > 1 && slots[place / 2].due > slot.due; place /= 2)
        put(heap, slots[place / 2], place);
    for (size_t child = place * 2; child <= heap->count; place = child, child *= 2) {
        child += child < heap->count && slots[child + 1].due < slots[child].due;
        if (slots[child].due >= slot.due)
            break;
        put(heap, slots[child], place);
    }
    put(heap, slot, place);
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t due)
{
    node->due = due;
    if (node->place == 0) {
        node->place = ++heap->count;
        heap->slots =
            memory_grow(heap->slots, &heap->capacity, heap->count + 1, sizeof(struct heap_slot));
    }
    settle(heap, (struct heap_slot){due, node}, node->place);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node->place == 0)
        return;
    struct heap_slot last = heap->slots[heap->count--];

    if (last.node != node)
        settle(heap, last, node->place);
    node->place = 0;
}

void heap_free(struct heap *heap)
{
    free(heap->slots);
    *heap = (struct heap){0};
}
