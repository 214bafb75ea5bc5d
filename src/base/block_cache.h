/* One thread's freed blocks, kept for reuse. malloc's own cache keeps seven of a size, far fewer
 * than a turn needs. Blocks are malloc's, so free takes them too. All zeros is empty. */
#pragma once

#include <stddef.h>

enum { BLOCK_CLASSES = 83 };

struct block_cache {
    void *spare[BLOCK_CLASSES];
    size_t spare_bytes, next_emptied;
};

/* Returns NULL without memory. */
void *block_allocate(struct block_cache *cache, size_t size);
/* `size` is what it was allocated with. */
void block_release(struct block_cache *cache, void *memory, size_t size);
/* For any of malloc's blocks, or NULL. It has to ask for the size. */
void block_release_unsized(struct block_cache *cache, void *memory);
void block_cache_free(struct block_cache *cache);
