/* A worker's entries, within its limits on memory and descriptors. */
#pragma once

#include "files/cache/entry.h"

/* A list, from the least to the most recently used, and the memory that its members take. */
struct lru {
    struct list members;
    size_t bytes;
};

struct cache {
    struct files_context *context;
    struct descriptors *descriptors;
    struct folders *folders;
    struct table entries;
    struct lru found, missing; /* apart, so that a flood of bad names evicts no file */
    struct list holders;       /* the entries that hold descriptors, in order of use */
    unsigned dice;
    size_t evicted_bytes; /* since the last purge began */
    struct disk_job purge;
    bool purging;
};

enum { RELEASED_AT_ONCE = 256 };

/* For the whole process, before it has a cache. An allocator keeps freed pages for a while, and
 * files of another size cannot always reuse them. So after every few MiB of evictions, the pool
 * calls `purge` to give them back. */
void cache_set_purge(void (*purge)(void));

void cache_init(struct cache *cache, struct folders *folders);

static inline struct entry *cache_find(const struct cache *cache, const struct site *site,
                                       struct span path)
{
    struct table_node *node = table_find(&cache->entries, site, path);
    return node ? container_of(node, struct entry, node) : NULL;
}

static inline bool cache_has(const struct entry *entry)
{
    return list_linked(&entry->used);
}

/* For a new file that the kernel has cached too. A full cache takes only some, at random: a popular
 * one soon gets in, and a crawler does not turn the whole cache over. */
bool cache_admits(struct cache *cache, size_t bytes);
/* Holds the entry, in place of any other for its path. It may be evicted at once. */
void cache_insert(struct cache *cache, struct entry *entry);
/* After the entry was revalidated, or a variant took a sealed copy. This is all the recency that
 * the cache keeps, so a hit writes nothing. */
void cache_touch(struct cache *cache, struct entry *entry);
void cache_remove(struct cache *cache, struct entry *entry);
void cache_clear(struct cache *cache);

/* Evicts until the limits are met. */
void cache_trim(struct cache *cache);
/* Evicts only what was last used before `cutoff`, and returns whether `bytes` more then fit. */
bool cache_make_room(struct cache *cache, size_t bytes, uint64_t cutoff);
/* Takes the descriptors of up to `limit` entries last used before `cutoff`. Returns how many. */
size_t cache_release_descriptors(struct cache *cache, size_t limit, uint64_t cutoff);
/* For when the process has run out. False if the cache held none. */
bool cache_release_some_descriptors(struct cache *cache);
/* Gives one of the entry's variants other content, and takes over that reference. */
void cache_replace_content(struct cache *cache, struct entry *entry, struct variant *variant,
                           const struct piece *content, size_t bytes);
