#include "base/table.h"

#include "base/clock.h"

#include <stdlib.h>
#include <sys/random.h>

uint64_t random_seed(void)
{
    uint64_t seed = 0;
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0) /* early in a boot */
        seed = clock_now() ^ (uintptr_t)&seed;
    return seed;
}

void table_init(struct table *table)
{
    *table = (struct table){.buckets = &table->first_bucket, .seed = random_seed()};
}

void table_destroy(struct table *table)
{
    if (table->buckets != &table->first_bucket)
        free(table->buckets);
}

static void link_node(struct table_node **bucket, struct table_node *node)
{
    node->next = *bucket;
    *bucket = node;
}

static void grow(struct table *table)
{
    size_t mask = table->mask * 2 + 1;
    struct table_node **buckets = calloc(mask + 1, sizeof(struct table_node *));
    if (!buckets)
        return;
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct table_node *node; (node = table->buckets[i]);) {
            table->buckets[i] = node->next;
            link_node(&buckets[node->hash & mask], node);
        }
    }
    table_destroy(table);
    table->buckets = buckets;
    table->mask = mask;
}

void table_insert(struct table *table, struct table_node *node)
{
    if (++table->count * 2 > table->mask)
        grow(table);
    node->hash = table_hash(table, node->scope, node->name);
    link_node(&table->buckets[node->hash & table->mask], node);
}

void table_remove(struct table *table, struct table_node *node)
{
    struct table_node **link = &table->buckets[node->hash & table->mask];
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
}
