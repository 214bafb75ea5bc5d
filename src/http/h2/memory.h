/* malloc for one nghttp2 session, with a guard against a fault of nghttp2 1.52: when its queue of
 * DATA frames cannot grow, it frees the new frame while the stream still points to it, and frees it
 * again with the session. So the blocks that are freed just after a failure are set aside, and
 * freed once when the session has gone. Later versions detach the frame first. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

struct http2_memory {
    bool has_failed;
    uint8_t aside_count;
    void *aside[4];
};

nghttp2_mem http2_memory_init(struct http2_memory *memory);
/* After nghttp2_session_del. */
void http2_memory_clear(struct http2_memory *memory);
