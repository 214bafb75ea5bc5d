#include "base/heap.h"

#include <stdlib.h>

bool heap_reserve(struct heap *heap, size_t count)
{
    if (count <= heap->room)
        return true;
    struct heap_node **nodes = reallocarray(heap->nodes, 2 * count + 1, sizeof(struct heap_node *));
    if (!nodes)
        return false;
    heap->nodes = nodes;
    heap->room = 2 * count;
    return true;
}

static bool comes_before(const struct heap_node *a, const struct heap_node *b)
{
    return a->due != b->due ? a->due < b->due : a->order < b->order;
}

static void place(struct heap *heap, struct heap_node *node, size_t position)
{
    heap->nodes[position] = node;
    node->position = position;
}

/* Finds the node's place, starting from the hole at `at`. */
static void sift(struct heap *heap, struct heap_node *node, size_t at)
{
    struct heap_node **nodes = heap->nodes;
    for (; at > 1 && comes_before(node, nodes[at / 2]); at /= 2)
        place(heap, nodes[at / 2], at);
    for (size_t child; (child = 2 * at) <= heap->count; at = child) {
        if (child < heap->count && comes_before(nodes[child + 1], nodes[child]))
            child++;
        if (!comes_before(nodes[child], node))
            break;
        place(heap, nodes[child], at);
    }
    place(heap, node, at);
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t due)
{
    node->due = due;
    node->order = ++heap->last_order;
    sift(heap, node, node->position ? node->position : ++heap->count);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->position)
        return;
    struct heap_node *last = heap->nodes[heap->count--];
    if (last != node)
        sift(heap, last, node->position);
    node->position = 0;
}

void heap_free(struct heap *heap)
{
    free(heap->nodes);
    *heap = (struct heap){0};
}
