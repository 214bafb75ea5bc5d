/* An intrusive binary heap of deadlines. Of two equal ones, the one that was set first is first.
 * All zeros is an empty heap, and a node that is in none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_node {
    uint64_t due, order;
    size_t position; /* from 1; 0 when it is not in the heap */
};

struct heap {
    struct heap_node **nodes; /* by position */
    size_t count, room;
    uint64_t last_order;
};

/* Makes room for that many nodes in all. Returns false without memory. */
bool heap_reserve(struct heap *heap, size_t count);
/* Adds the node, for which there must be room, or moves it. */
void heap_set(struct heap *heap, struct heap_node *node, uint64_t due);
/* Harmless if it is not in the heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
void heap_free(struct heap *heap);

/* Returns NULL if the heap is empty. */
static inline struct heap_node *heap_first(const struct heap *heap)
{
    return heap->count ? heap->nodes[1] : NULL;
}
