#include "base/block_cache.h"

#include <malloc.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

/* Classes go up in fine steps, then in coarse ones until a TLS record fits. */
enum {
    FINE_STEP = 16,
    COARSE_STEP = 1024,
    FINE_CLASSES = COARSE_STEP / FINE_STEP,
    SLACK = 8, /* that glibc adds to a multiple of 16 anyway */
    SPARE_BYTES_MAX = 2 * 1024 * 1024,
};

static inline size_t capacity_of(size_t size_class)
{
    return SLACK + (size_class < FINE_CLASSES ? size_class * FINE_STEP
                                              : (size_class - FINE_CLASSES + 1) * COARSE_STEP);
}

/* The largest class that `capacity`, of SLACK or more, is enough for. */
static inline size_t class_within(size_t capacity)
{
    size_t bytes = capacity - SLACK;
    return bytes < COARSE_STEP ? bytes / FINE_STEP : bytes / COARSE_STEP + FINE_CLASSES - 1;
}

static inline size_t class_for(size_t size)
{
    return size <= SLACK ? 1 : class_within(size - 1) + 1;
}

static inline void *take(struct block_cache *cache, size_t size_class)
{
    void **block = cache->spare[size_class];
    ASAN_UNPOISON_MEMORY_REGION(block, capacity_of(size_class));
    cache->spare[size_class] = *block;
    cache->spare_bytes -= capacity_of(size_class);
    return block;
}

/* Empties the classes in turn, so that sizes that are freed and never asked for cannot stay. */
static __attribute__((noinline)) void make_room(struct block_cache *cache)
{
    while (cache->spare_bytes > SPARE_BYTES_MAX) {
        if (cache->spare[cache->next_emptied])
            free(take(cache, cache->next_emptied));
        else
            cache->next_emptied = (cache->next_emptied + 1) % BLOCK_CLASSES;
    }
}

static inline void keep(struct block_cache *cache, void **block, size_t size_class)
{
    if (size_class >= BLOCK_CLASSES) {
        free(block);
        return;
    }
    if (cache->spare_bytes > SPARE_BYTES_MAX)
        make_room(cache);
    *block = cache->spare[size_class];
    cache->spare[size_class] = block;
    cache->spare_bytes += capacity_of(size_class);
    ASAN_POISON_MEMORY_REGION(block + 1, capacity_of(size_class) - sizeof *block);
}

void *block_allocate(struct block_cache *cache, size_t size)
{
    size_t size_class = class_for(size);
    if (size_class >= BLOCK_CLASSES)
        return malloc(size);
    return cache->spare[size_class] ? take(cache, size_class) : malloc(capacity_of(size_class));
}

void block_release(struct block_cache *cache, void *memory, size_t size)
{
    keep(cache, memory, class_for(size));
}

void block_release_unsized(struct block_cache *cache, void *memory)
{
    size_t capacity = memory ? malloc_usable_size(memory) : 0;
    if (capacity < capacity_of(1))
        free(memory);
    else
        keep(cache, memory, class_within(capacity));
}

void block_cache_free(struct block_cache *cache)
{
    for (size_t size_class = 0; size_class < BLOCK_CLASSES; size_class++)
        while (cache->spare[size_class])
            free(take(cache, size_class));
}
