/* A worker's entries, within its limits on memory and descriptors. */
#pragma once

#include "files/entry.h"

static inline struct entry *cache_find(const struct files *files, const struct site *site,
                                       struct span path)
{
    struct table_node *node = table_find(&files->entries, site, path);
    return node ? container_of(node, struct entry, node) : NULL;
}

static inline bool cache_has(const struct entry *entry)
{
    return list_linked(&entry->used);
}

/* For a new file that the kernel has cached too. A full cache takes only some, at random: a popular
 * one soon gets in, and a crawler does not turn the whole cache over. */
bool cache_admits(struct files *files, size_t bytes);
/* Holds the entry, in place of any other for its path. It may be evicted at once. */
void cache_insert(struct files *files, struct entry *entry);
/* After the entry was revalidated, or a variant took a snapshot. This is all the recency that the
 * cache keeps, so a hit writes nothing. */
void cache_touch(struct files *files, struct entry *entry);
void cache_remove(struct files *files, struct entry *entry);
void cache_clear(struct files *files);

/* Evicts until the limits are met. */
void cache_trim(struct files *files);
/* Evicts only what was last used before `cutoff`, and returns whether `bytes` more then fit. */
bool cache_make_room(struct files *files, size_t bytes, uint64_t cutoff);
/* Takes the descriptors of up to `limit` entries last used before `cutoff`. Returns how many. */
size_t cache_release_descriptors(struct files *files, size_t limit, uint64_t cutoff);
void cache_publish_size(struct files *files);
