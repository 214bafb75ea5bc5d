/* One session's allocator for nghttp2, which makes a dozen allocations per request. */
#pragma once

#include "base/block_cache.h"

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

struct http2_memory {
    struct block_cache *blocks;
    /* After an allocation fails, nghttp2 1.52 can free a DATA frame twice. From then on what it
     * frees is only set aside, until the session has gone. */
    bool has_failed;
    struct http2_block *aside;
};

nghttp2_mem http2_memory_init(struct http2_memory *memory, struct block_cache *blocks);
/* After nghttp2_session_del. */
void http2_memory_clear(struct http2_memory *memory);
