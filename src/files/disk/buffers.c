#include "files/disk/buffers.h"

#include "base/bounds.h"

#include <stdlib.h>

enum { BIG_PIECE = 256 * 1024, SMALL_PIECE = 32 * 1024, BIG_PIECE_BYTES_MAX = 32 * 1024 * 1024 };

static void free_content(struct ref *ref)
{
    struct content *content = container_of(ref, struct content, ref);
    if (content->buffers) {
        *content->count -= content->size;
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

static void count_in(struct buffers *buffers, size_t *count, struct content *content)
{
    content->buffers = buffers;
    content->count = count;
    *count += content->size;
    ref_hold(&buffers->context->ref);
}

void buffers_count_content(struct buffers *buffers, struct content *content)
{
    count_in(buffers, &buffers->content_bytes, content);
}

struct content *buffers_take_piece(struct buffers *buffers, uint64_t wanted)
{
    size_t limit = buffers->piece_bytes < BIG_PIECE_BYTES_MAX ? BIG_PIECE : SMALL_PIECE;
    struct content *piece = content_new((size_t)smaller(wanted, limit));
    if (piece)
        count_in(buffers, &buffers->piece_bytes, piece);
    return piece;
}
