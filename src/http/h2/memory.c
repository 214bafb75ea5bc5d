#include "http/h2/memory.h"

#include "base/list.h"

#include <stdint.h>
#include <string.h>

struct http2_block {
    struct http2_block *next; /* among those set aside */
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

static struct http2_block *block_of(void *bytes)
{
    return container_of(bytes, struct http2_block, bytes);
}

static void *allocate(size_t size, void *arg)
{
    struct http2_memory *memory = arg;
    struct http2_block *block =
        size < SIZE_MAX / 2 ? block_allocate(memory->blocks, sizeof *block + size) : NULL;
    if (!block) {
        memory->has_failed = true;
        return NULL;
    }
    block->size = size;
    return block->bytes;
}

static void *allocate_zeroed(size_t count, size_t size, void *arg)
{
    size_t total;
    void *bytes = __builtin_mul_overflow(count, size, &total) ? NULL : allocate(total, arg);
    return bytes ? memset(bytes, 0, total) : NULL;
}

static void release(struct http2_memory *memory, struct http2_block *block)
{
    block_release(memory->blocks, block, sizeof *block + block->size);
}

static void set_aside(struct http2_memory *memory, struct http2_block *block)
{
    for (const struct http2_block *known = memory->aside; known; known = known->next)
        if (known == block)
            return;
    block->next = memory->aside;
    memory->aside = block;
}

static void deallocate(void *bytes, void *arg)
{
    struct http2_memory *memory = arg;
    if (bytes && memory->has_failed)
        set_aside(memory, block_of(bytes));
    else if (bytes)
        release(memory, block_of(bytes));
}

static void *resize(void *bytes, size_t size, void *arg)
{
    void *moved = allocate(size, arg);
    if (moved && bytes) {
        memcpy(moved, bytes, block_of(bytes)->size < size ? block_of(bytes)->size : size);
        deallocate(bytes, arg);
    }
    return moved;
}

nghttp2_mem http2_memory_init(struct http2_memory *memory, struct block_cache *blocks)
{
    *memory = (struct http2_memory){.blocks = blocks};
    return (nghttp2_mem){memory, allocate, deallocate, allocate_zeroed, resize};
}

void http2_memory_clear(struct http2_memory *memory)
{
    for (struct http2_block *block; (block = memory->aside);) {
        memory->aside = block->next;
        release(memory, block);
    }
}
