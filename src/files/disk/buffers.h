/* Bytes read from files: the content of small ones, and the pieces of downloads. */
#pragma once

#include "files/disk/context.h"

/* A worker's count of what its buffers take, wherever they are held. */
struct buffers {
    struct files_context *context;
    size_t content_bytes; /* of small files, also evicted ones that responses still hold */
    size_t piece_bytes;
};

struct content {
    struct ref ref;
    struct buffers *buffers; /* once it is counted there */
    size_t *count, size;
    _Alignas(16) char bytes[];
};

/* Any thread. With one reference, and not counted. NULL without memory. */
struct content *content_new(size_t size);
/* Counts a small file's content until it is freed. */
void buffers_count_content(struct buffers *buffers, struct content *content);
/* Room for some or all of `wanted`: for less while slow clients hold many. NULL without memory. */
struct content *buffers_take_piece(struct buffers *buffers, uint64_t wanted);
