/* OpenSSL's allocator. It takes and frees a buffer for every record, and thousands of blocks
 * for a handshake. The choice is the whole process's, so the library leaves it to programs. */
#pragma once

#include "base/block_cache.h"

/* Call before any other use of OpenSSL. */
void tls_memory_install(void);
/* The calling thread keeps what OpenSSL frees in `cache`, or nowhere if that is NULL. */
void tls_memory_use(struct block_cache *cache);
