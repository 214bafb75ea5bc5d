#include "files/read_buffer.h"

#include <stdlib.h>

enum {
    BIG_BUFFER = 256 * 1024,
    SMALL_BUFFER = 32 * 1024,
    BIG_BUFFERS_MAX = 128,
    SPARE_BUFFERS_MAX = 32,
};

static void give_back(struct ref *ref)
{
    struct read_buffer *buffer = container_of(ref, struct read_buffer, ref);
    struct files *files = buffer->files;
    bool big = buffer->capacity == BIG_BUFFER;
    files->buffer_count -= big;
    if (big && files->loop && files->spare_buffer_count < SPARE_BUFFERS_MAX) {
        list_prepend(&files->spare_buffers, &buffer->spare);
        files->spare_buffer_count++;
        files_schedule_sweep(files);
    } else {
        free(buffer);
    }
    ref_drop(&files->ref);
}

struct read_buffer *read_buffer_take(struct files *files, uint64_t wanted)
{
    bool big = wanted > SMALL_BUFFER && files->buffer_count < BIG_BUFFERS_MAX;
    size_t capacity = big ? BIG_BUFFER : wanted < SMALL_BUFFER ? (size_t)wanted : SMALL_BUFFER;
    struct list *spare = big ? list_shift(&files->spare_buffers) : NULL;
    struct read_buffer *buffer =
        spare ? container_of(spare, struct read_buffer, spare) : malloc(sizeof *buffer + capacity);
    if (!buffer)
        return NULL;
    files->spare_buffer_count -= spare != NULL;
    files->buffer_count += big;
    ref_hold(&files->ref);
    *buffer = (struct read_buffer){.ref = {1, give_back}, .files = files, .capacity = capacity};
    return buffer;
}

void read_buffers_free_spares(struct files *files)
{
    for (struct list *spare; (spare = list_shift(&files->spare_buffers));)
        free(container_of(spare, struct read_buffer, spare));
    files->spare_buffer_count = 0;
}
