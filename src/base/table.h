/* An intrusive hash table. Its hash is seeded, so that clients cannot choose names that collide. */
#pragma once

#include "base/span.h"

#include <xxhash.h>

struct table_node {
    struct table_node *next;
    uint64_t hash;
    /* The key, which the owner sets before table_insert. */
    const void *scope;
    struct span name;
};

/* It points into itself, so it must not move. */
struct table {
    struct table_node **buckets, *first_bucket;
    size_t mask, count;
    uint64_t seed;
};

uint64_t random_seed(void);

void table_init(struct table *table);
/* The nodes stay their owners'. */
void table_destroy(struct table *table);
/* The key must be new. Cannot fail: without memory, chains grow longer. */
void table_insert(struct table *table, struct table_node *node);
void table_remove(struct table *table, struct table_node *node);

static inline uint64_t table_hash(const struct table *table, const void *scope, struct span name)
{
    return XXH3_64bits_withSeed(name.data, name.length, table->seed ^ (uintptr_t)scope);
}

static inline struct table_node *table_find(const struct table *table, const void *scope,
                                            struct span name)
{
    uint64_t hash = table_hash(table, scope, name);
    struct table_node *node = table->buckets[hash & table->mask];
    while (node && !(node->hash == hash && node->scope == scope && span_equals(node->name, name)))
        node = node->next;
    return node;
}
