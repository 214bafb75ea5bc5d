#include "files/disk/buffers.h"

#include <malloc.h>
#include <stdlib.h>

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
