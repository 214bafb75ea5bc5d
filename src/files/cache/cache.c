#include "files/cache/cache.h"

#include <stdlib.h>

enum { MISSING_BYTES_MAX = 512 * 1024, ADMIT_ONE_IN = 16, ENTRY_BYTES_ROUGHLY = 1024 };
enum { PURGE_AFTER = 8 * 1024 * 1024 };

static void (*purge_allocator)(void);

void cache_set_purge(void (*purge)(void))
{
    purge_allocator = purge;
}

void cache_init(struct cache *cache, struct folders *folders)
{
    *cache = (struct cache){
        .context = folders->context, .descriptors = folders->descriptors, .folders = folders};
    table_init(&cache->entries);
    list_init(&cache->found.members);
    list_init(&cache->missing.members);
    list_init(&cache->holders);
}

static struct lru *lru_of(struct cache *cache, const struct entry *entry)
{
    return entry->status == ENTRY_FILE ? &cache->found : &cache->missing;
}

static struct entry *oldest(const struct lru *lru)
{
    return list_empty(&lru->members) ? NULL : container_of(lru->members.next, struct entry, used);
}

static size_t bytes_used(const struct cache *cache)
{
    return cache->found.bytes + cache->missing.bytes + cache->folders->bytes;
}

static void publish_size(struct cache *cache)
{
    counter_set(&cache->context->figures->entries, cache->entries.count);
    counter_set(&cache->context->figures->bytes, bytes_used(cache));
}

void cache_remove(struct cache *cache, struct entry *entry)
{
    table_remove(&cache->entries, &entry->node);
    list_remove(&entry->used);
    list_remove(&entry->holding);
    lru_of(cache, entry)->bytes -= entry->bytes;
    ref_drop(&entry->ref);
    publish_size(cache);
}

static void purge_on_pool(struct disk_job *job)
{
    (void)job;
    purge_allocator();
}

static void end_purge(struct disk_job *job)
{
    container_of(job, struct cache, purge)->purging = false;
}

static void evict(struct cache *cache, struct entry *entry)
{
    static const struct disk_job_kind kind = {"memory purge", purge_on_pool, end_purge};
    counter_add(&cache->context->figures->evictions, 1);
    cache->evicted_bytes += entry->bytes;
    cache_remove(cache, entry);
    if (cache->evicted_bytes < PURGE_AFTER || cache->purging || !purge_allocator)
        return;
    cache->evicted_bytes = 0;
    cache->purging =
        disk_job_submit(cache->descriptors->queues, &cache->purge, &kind, NO_LANE) == 0;
}

void cache_clear(struct cache *cache)
{
    for (struct entry *entry; (entry = oldest(&cache->found)) || (entry = oldest(&cache->missing));)
        cache_remove(cache, entry);
}

void cache_touch(struct cache *cache, struct entry *entry)
{
    lru_touch(&lru_of(cache, entry)->members, &entry->used);
    for (unsigned i = 0; i < entry->variant_count; i++)
        if (entry->variants[i].descriptor || entry->variants[i].content.in_file)
            lru_touch(&cache->holders, &entry->holding);
}

static void release_descriptors(struct cache *cache, struct entry *entry)
{
    for (unsigned i = 0; i < entry->variant_count; i++) {
        struct variant *variant = &entry->variants[i];
        if (variant_is_large(variant) || variant->content.in_file) {
            cache_remove(cache, entry);
            return;
        }
        descriptor_drop(variant->descriptor);
        variant->descriptor = NULL;
    }
}

size_t cache_release_descriptors(struct cache *cache, size_t limit, uint64_t cutoff)
{
    size_t count = 0;
    for (; count < limit && !list_empty(&cache->holders); count++) {
        struct entry *entry = container_of(cache->holders.next, struct entry, holding);
        if (entry->fresh_until >= cutoff)
            break;
        list_shift(&cache->holders);
        release_descriptors(cache, entry);
    }
    return count;
}

bool cache_release_some_descriptors(struct cache *cache)
{
    return cache_release_descriptors(cache, RELEASED_AT_ONCE, UINT64_MAX) > 0 ||
           folders_close(cache->folders, UINT64_MAX);
}

bool cache_make_room(struct cache *cache, size_t bytes, uint64_t cutoff)
{
    while (bytes_used(cache) + bytes > cache->context->limits.cache_size) {
        struct entry *entry = oldest(&cache->found);
        if (!entry || entry->fresh_until >= cutoff)
            return false;
        evict(cache, entry);
    }
    return true;
}

void cache_trim(struct cache *cache)
{
    size_t share = cache->context->limits.cache_size / 8;
    while (cache->missing.bytes > smaller(share, MISSING_BYTES_MAX))
        evict(cache, oldest(&cache->missing));
    cache_make_room(cache, 0, UINT64_MAX);
    while (cache->descriptors->count > cache->context->limits.max_descriptors &&
           cache_release_descriptors(cache, 1, UINT64_MAX) > 0)
        continue;
    publish_size(cache);
}

bool cache_admits(struct cache *cache, size_t bytes)
{
    return bytes_used(cache) + bytes + ENTRY_BYTES_ROUGHLY <= cache->context->limits.cache_size ||
           rand_r(&cache->dice) % ADMIT_ONE_IN == 0;
}

void cache_insert(struct cache *cache, struct entry *entry)
{
    struct entry *old = cache_find(cache, entry->node.scope, entry->node.name);
    if (old)
        cache_remove(cache, old);
    ref_hold(&entry->ref);
    table_insert(&cache->entries, &entry->node);
    lru_of(cache, entry)->bytes += entry->bytes;
    cache_touch(cache, entry);
    cache_trim(cache);
}

void cache_replace_content(struct cache *cache, struct entry *entry, struct variant *variant,
                           const struct piece *content, size_t bytes)
{
    entry->bytes += bytes - variant->content_bytes;
    cache->found.bytes += bytes - variant->content_bytes;
    variant->content_bytes = bytes;
    ref_drop(variant->content.owner);
    variant->content = *content;
    entry->streams = false;
    for (unsigned i = 0; i < entry->variant_count; i++)
        entry->streams |= !entry->variants[i].content.data;
    cache_touch(cache, entry);
    cache_trim(cache);
}
