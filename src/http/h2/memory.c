#include "http/h2/memory.h"

#include "base/list.h"

#include <stdlib.h>

static void *noted(void *block, struct http2_memory *memory)
{
    if (!block)
        memory->has_failed = true;
    return block;
}

static void *allocate(size_t size, void *memory)
{
    return noted(malloc(size), memory);
}

static void *allocate_zeroed(size_t count, size_t size, void *memory)
{
    return noted(calloc(count, size), memory);
}

static void *resize(void *block, size_t size, void *memory)
{
    return noted(realloc(block, size), memory);
}

static bool set_aside(struct http2_memory *memory, void *block)
{
    for (size_t i = 0; i < memory->aside_count; i++)
        if (memory->aside[i] == block)
            return true;
    if (memory->aside_count == COUNT_OF(memory->aside))
        return false;
    memory->aside[memory->aside_count++] = block;
    return true;
}

static void deallocate(void *block, void *arg)
{
    struct http2_memory *memory = arg;
    if (block && !(memory->has_failed && set_aside(memory, block)))
        free(block);
}

nghttp2_mem http2_memory_init(struct http2_memory *memory)
{
    *memory = (struct http2_memory){0};
    return (nghttp2_mem){memory, allocate, deallocate, allocate_zeroed, resize};
}

void http2_memory_clear(struct http2_memory *memory)
{
    while (memory->aside_count > 0)
        free(memory->aside[--memory->aside_count]);
}
