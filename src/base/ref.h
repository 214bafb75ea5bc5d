/* A reference count for objects that stay on one thread. NULL stands for static data. */
#pragma once

#include <stddef.h>

struct ref {
    size_t count;
    void (*destroy)(struct ref *ref);
};

static inline struct ref *ref_hold(struct ref *ref)
{
    if (ref)
        ref->count++;
    return ref;
}

static inline void ref_drop(struct ref *ref)
{
    if (ref && --ref->count == 0)
        ref->destroy(ref);
}
