#include "files/disk/buffers.h"

#include "base/bounds.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { BIG_PIECE = 256 * 1024, SMALL_PIECE = 32 * 1024, BIG_PIECE_BYTES_MAX = 16 * 1024 * 1024 };

static atomic_size_t big_piece_bytes; /* of all workers */

static void free_content(struct ref *ref)
{
    struct content *content = container_of(ref, struct content, ref);
    if (content->buffers) {
        content->buffers->content_bytes -= malloc_usable_size(content);
        ref_drop(&content->buffers->context->ref);
    }
    free(content);
}

struct content *content_new(size_t size)
{
    struct content *content = malloc(sizeof *content + size);
    if (content)
        *content = (struct content){.ref = {1, free_content}, .size = size};
    return content;
}

size_t buffers_count_content(struct buffers *buffers, struct content *content)
{
    size_t bytes = malloc_usable_size(content);
    content->buffers = buffers;
    buffers->content_bytes += bytes;
    ref_hold(&buffers->context->ref);
    return bytes;
}

static void free_big_piece(struct ref *ref)
{
    struct content *piece = container_of(ref, struct content, ref);
    atomic_fetch_sub_explicit(&big_piece_bytes, piece->size, memory_order_relaxed);
    free(piece);
}

struct content *piece_buffer_new(uint64_t wanted)
{
    bool big = wanted > SMALL_PIECE &&
               atomic_load_explicit(&big_piece_bytes, memory_order_relaxed) < BIG_PIECE_BYTES_MAX;
    struct content *piece = content_new((size_t)smaller(wanted, big ? BIG_PIECE : SMALL_PIECE));
    if (piece && big) {
        piece->ref.destroy = free_big_piece;
        atomic_fetch_add_explicit(&big_piece_bytes, piece->size, memory_order_relaxed);
    }
    return piece;
}
