#include "files/compress/body.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

static _Atomic size_t finished_bytes;

struct body *body_new(size_t capacity)
{
    struct body *body = malloc(sizeof *body + capacity);
    if (body)
        *body = (struct body){.references = 1, .capacity = capacity};
    return body;
}

int body_append(struct span bytes, void *body)
{
    struct body *to = body;
    if (bytes.length > to->capacity - to->size)
        return -ENOSPC;
    put_span(to->bytes + to->size, bytes);
    to->size += bytes.length;
    return 0;
}

struct body *body_finish(struct body *body)
{
    struct body *shrunk = realloc(body, sizeof *body + body->size);
    if (shrunk)
        body = shrunk;
    body->capacity = 0;
    body->hash = (uint32_t)XXH3_64bits(body->bytes, body->size);
    finished_bytes += body->size;
    return body;
}

struct body *body_hold(struct body *body)
{
    if (body)
        body->references++;
    return body;
}

void body_drop(struct body *body)
{
    if (!body || --body->references > 0)
        return;
    if (body->capacity == 0)
        finished_bytes -= body->size;
    free(body);
}

size_t bodies_bytes(void)
{
    return finished_bytes;
}
