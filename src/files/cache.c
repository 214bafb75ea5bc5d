#include "files/cache.h"

#include <stdlib.h>

enum { MISSING_BYTES_MAX = 512 * 1024, ADMIT_ONE_IN = 16, ENTRY_BYTES_ROUGHLY = 1024 };

static struct lru *lru_of(struct files *files, const struct entry *entry)
{
    return entry->status == ENTRY_FILE ? &files->found : &files->missing;
}

static struct entry *oldest(const struct lru *lru)
{
    return list_empty(&lru->members) ? NULL : container_of(lru->members.next, struct entry, used);
}

static size_t bytes_used(const struct files *files)
{
    return files->found.bytes + files->missing.bytes + files->snapshot_bytes +
           files->known_folders.bytes;
}

void cache_publish_size(struct files *files)
{
    counter_set(&files->figures->entries, files->entries.count);
    counter_set(&files->figures->bytes, bytes_used(files));
}

void cache_remove(struct files *files, struct entry *entry)
{
    table_remove(&files->entries, &entry->node);
    list_remove(&entry->used);
    list_remove(&entry->holding);
    lru_of(files, entry)->bytes -= entry->bytes;
    ref_drop(&entry->ref);
    cache_publish_size(files);
}

static void evict(struct files *files, struct entry *entry)
{
    counter_add(&files->figures->evictions, 1);
    cache_remove(files, entry);
}

void cache_clear(struct files *files)
{
    for (struct entry *entry; (entry = oldest(&files->found)) || (entry = oldest(&files->missing));)
        cache_remove(files, entry);
}

void cache_touch(struct files *files, struct entry *entry)
{
    lru_touch(&lru_of(files, entry)->members, &entry->used);
    for (unsigned i = 0; i < entry->variant_count; i++)
        if (entry->variants[i].descriptor || entry->variants[i].content.in_file)
            lru_touch(&files->holders, &entry->holding);
}

static void release_descriptors(struct files *files, struct entry *entry)
{
    for (unsigned i = 0; i < entry->variant_count; i++) {
        struct variant *variant = &entry->variants[i];
        if (variant_is_large(variant) || variant->content.in_file) {
            cache_remove(files, entry);
            return;
        }
        descriptor_drop(variant->descriptor);
        variant->descriptor = NULL;
    }
}

size_t cache_release_descriptors(struct files *files, size_t limit, uint64_t cutoff)
{
    size_t count = 0;
    for (; count < limit && !list_empty(&files->holders); count++) {
        struct entry *entry = container_of(files->holders.next, struct entry, holding);
        if (entry->fresh_until >= cutoff)
            break;
        list_shift(&files->holders);
        release_descriptors(files, entry);
    }
    return count;
}

void files_return_descriptors(struct files *files)
{
    while (descriptors_held(files) > descriptors_allowed(files) &&
           cache_release_descriptors(files, 1, UINT64_MAX) > 0)
        continue;
}

bool cache_make_room(struct files *files, size_t bytes, uint64_t cutoff)
{
    while (bytes_used(files) + bytes > files->limits.cache_size) {
        struct entry *entry = oldest(&files->found);
        if (!entry || entry->fresh_until >= cutoff)
            return false;
        evict(files, entry);
    }
    return true;
}

void cache_trim(struct files *files)
{
    size_t share = files->limits.cache_size / 8;
    while (files->missing.bytes > (share < MISSING_BYTES_MAX ? share : MISSING_BYTES_MAX))
        evict(files, oldest(&files->missing));
    cache_make_room(files, 0, UINT64_MAX);
    files_return_descriptors(files);
    cache_publish_size(files);
}

bool cache_admits(struct files *files, size_t bytes)
{
    return bytes_used(files) + bytes + ENTRY_BYTES_ROUGHLY <= files->limits.cache_size ||
           rand_r(&files->dice) % ADMIT_ONE_IN == 0;
}

void cache_insert(struct files *files, struct entry *entry)
{
    struct entry *old = cache_find(files, entry->node.scope, entry->node.name);
    if (old)
        cache_remove(files, old);
    ref_hold(&entry->ref);
    table_insert(&files->entries, &entry->node);
    lru_of(files, entry)->bytes += entry->bytes;
    cache_touch(files, entry);
    cache_trim(files);
}
