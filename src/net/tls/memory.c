#include "net/tls/memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool installed;
static _Thread_local struct {
    struct block_cache *blocks;
    const void *claimed;
    void *claimed_block;
} thread;

static void *allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return thread.blocks ? block_allocate(thread.blocks, size) : malloc(size);
}

static bool holds(void *block, const void *inside)
{
    return block && (uintptr_t)inside - (uintptr_t)block < malloc_usable_size(block);
}

static void release(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    if (thread.claimed && holds(memory, thread.claimed))
        thread.claimed_block = memory;
    else if (thread.blocks)
        block_release_unsized(thread.blocks, memory);
    else
        free(memory);
}

/* realloc would keep bringing new blocks into the cache. */
static void *resize(void *memory, size_t size, const char *file, int line)
{
    size_t capacity = memory ? malloc_usable_size(memory) : 0;
    if (size > 0 && size <= capacity)
        return memory;
    void *moved = size > 0 ? allocate(size, file, line) : NULL;
    if (moved && memory)
        memcpy(moved, memory, capacity);
    if (moved || size == 0)
        release(memory, file, line);
    return moved;
}

void tls_memory_install(void)
{
    installed = CRYPTO_set_mem_functions(allocate, resize, release);
}

void tls_memory_use(struct block_cache *cache)
{
    thread.blocks = installed ? cache : NULL;
}

bool tls_memory_claim(const void *inside)
{
    thread.claimed = thread.blocks ? inside : NULL;
    thread.claimed_block = NULL;
    return thread.claimed != NULL;
}

void *tls_memory_end_claim(void)
{
    thread.claimed = NULL;
    return thread.claimed_block;
}
