/* An allocator for one thread that keeps small freed blocks. malloc's own cache keeps seven of a
 * size, far fewer than a turn's requests need. All zeros is empty. */
#pragma once

#include <stddef.h>

enum { BLOCK_STEP = 64, BLOCK_CLASSES = 16 };

struct block_cache {
    struct block *spare[BLOCK_CLASSES];
    size_t spare_bytes;
};

/* These behave as malloc, realloc and free do. */
void *block_allocate(struct block_cache *cache, size_t size);
void *block_resize(struct block_cache *cache, void *memory, size_t size);
void block_release(struct block_cache *cache, void *memory);

void block_cache_free(struct block_cache *cache);

/* Adds the memory to a list, unless it is there already. It stays readable until the release. */
void block_set_aside(struct block **aside, void *memory);
void block_release_aside(struct block_cache *cache, struct block *aside);
