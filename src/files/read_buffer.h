/* Buffers that downloads read into. Big ones are reused; when too many are out, as with many slow
 * clients, small ones are given instead. */
#pragma once

#include "files/state.h"

struct read_buffer {
    struct ref ref;
    struct list spare;
    struct files *files;
    size_t capacity;
    _Alignas(16) char bytes[];
};

/* With one reference, and room for some or all of `wanted`. NULL without memory. */
struct read_buffer *read_buffer_take(struct files *files, uint64_t wanted);
void read_buffers_free_spares(struct files *files);
