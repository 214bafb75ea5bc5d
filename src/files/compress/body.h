/* One compressed form of a file, shared by all workers. It never changes. Any thread. */
#pragma once

#include "base/span.h"

#include <stdatomic.h>

struct body {
    _Atomic size_t references;
    size_t size, capacity;
    uint32_t hash; /* tells it from the other bodies of its file and coding, in an ETag */
    char bytes[];
};

/* Empty, with one reference. NULL without memory. */
struct body *body_new(size_t capacity);
/* A chunk_fn. -ENOSPC if the bytes do not fit. */
int body_append(struct span bytes, void *body);
/* Gives back the unused room. The body may move, and only now may it be shared. */
struct body *body_finish(struct body *body);

/* NULL is allowed. */
struct body *body_hold(struct body *body);
void body_drop(struct body *body);

/* Of all finished bodies, also those that only a response still holds. */
size_t bodies_bytes(void);
