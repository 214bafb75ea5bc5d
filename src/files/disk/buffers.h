/* Bytes read from files: the content of small ones, and the pieces of downloads. */
#pragma once

#include "files/disk/context.h"

/* A worker's count of its content, wherever that is held. */
struct buffers {
    struct files_context *context;
    size_t content_bytes; /* of small files, also evicted ones that responses still hold */
};

struct content {
    struct ref ref;
    struct buffers *buffers; /* once it is counted there */
    size_t size;
    _Alignas(16) char bytes[];
};

/* Any thread. With one reference, and not counted. NULL without memory. */
struct content *content_new(size_t size);
/* Counts a small file's content until it is freed, and returns the memory that it takes. */
size_t buffers_count_content(struct buffers *buffers, struct content *content);
