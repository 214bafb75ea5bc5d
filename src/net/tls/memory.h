/* OpenSSL's allocator. It takes and frees a buffer for every record, and thousands of blocks
 * for a handshake. The choice is the whole process's, so the library leaves it to programs. */
#pragma once

#include "base/block_cache.h"

#include <stdbool.h>

/* Call before any other use of OpenSSL. */
void tls_memory_install(void);
/* The calling thread keeps what OpenSSL frees in `cache`, or nowhere if that is NULL. */
void tls_memory_use(struct block_cache *cache);

/* If OpenSSL frees the block that holds `inside` before the claim ends, it becomes the caller's.
 * False if this thread has no cache, and so cannot tell. */
bool tls_memory_claim(const void *inside);
/* Returns the block, for OPENSSL_free, or NULL if OpenSSL still has it. */
void *tls_memory_end_claim(void);
