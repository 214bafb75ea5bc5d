#include "base/block_cache.h"

#include "base/list.h"

#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE_BYTES_MAX = 2 * 1024 * 1024 };

struct block {
    struct block *next;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

static size_t class_of(size_t size)
{
    return size ? (size - 1) / BLOCK_STEP : 0;
}

void *block_allocate(struct block_cache *cache, size_t size)
{
    size_t size_class = class_of(size);
    struct block *block = size_class < BLOCK_CLASSES ? cache->spare[size_class] : NULL;
    if (block) {
        cache->spare[size_class] = block->next;
        cache->spare_bytes -= block->size;
        ASAN_UNPOISON_MEMORY_REGION(block->bytes, block->size);
        return block->bytes;
    }
    size_t rounded = (size_class + 1) * BLOCK_STEP;
    block = size < SIZE_MAX / 2 ? malloc(sizeof *block + rounded) : NULL;
    if (!block)
        return NULL;
    block->size = rounded;
    return block->bytes;
}

void block_release(struct block_cache *cache, void *memory)
{
    if (!memory)
        return;
    struct block *block = container_of(memory, struct block, bytes);
    size_t size_class = class_of(block->size);
    if (size_class >= BLOCK_CLASSES || cache->spare_bytes >= SPARE_BYTES_MAX) {
        free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
    block->next = cache->spare[size_class];
    cache->spare[size_class] = block;
    cache->spare_bytes += block->size;
}

void block_set_aside(struct block **aside, void *memory)
{
    if (!memory)
        return;
    struct block *block = container_of(memory, struct block, bytes);
    for (const struct block *known = *aside; known; known = known->next)
        if (known == block)
            return;
    block->next = *aside;
    *aside = block;
}

void block_release_aside(struct block_cache *cache, struct block *aside)
{
    for (struct block *next; aside; aside = next) {
        next = aside->next;
        block_release(cache, aside->bytes);
    }
}

void *block_resize(struct block_cache *cache, void *memory, size_t size)
{
    void *moved = block_allocate(cache, size);
    if (moved && memory) {
        size_t old_size = container_of(memory, struct block, bytes)->size;
        memcpy(moved, memory, old_size < size ? old_size : size);
        block_release(cache, memory);
    }
    return moved;
}

void block_cache_free(struct block_cache *cache)
{
    for (size_t size_class = 0; size_class < BLOCK_CLASSES; size_class++) {
        for (struct block *block; (block = cache->spare[size_class]);) {
            cache->spare[size_class] = block->next;
            free(block);
        }
    }
    cache->spare_bytes = 0;
}
