#include "daemon/tls_memory.h"

#include <openssl/crypto.h>
#include <stdlib.h>

static _Thread_local struct block_cache *blocks __attribute__((tls_model("initial-exec")));

static void *allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return blocks ? block_allocate(blocks, size) : malloc(size);
}

static void *resize(void *memory, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return realloc(memory, size);
}

static void release(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    if (blocks)
        block_release_unsized(blocks, memory);
    else
        free(memory);
}

void tls_memory_install(void)
{
    CRYPTO_set_mem_functions(allocate, resize, release); /* if it is too late, malloc serves */
}

void tls_memory_use(struct block_cache *cache)
{
    blocks = cache;
}
