/* A counted descriptor that closes with its last reference. */
#pragma once

#include "files/state.h"

/* A part of a file that the pool has brought into memory, where it is taken to stay for a while. */
struct warm_range {
    uint64_t start, end, until;
};

struct descriptor {
    struct ref ref;
    struct files *files;
    uint64_t lane;
    struct warm_range warm; /* the latest, for all its downloads to share */
    int fd;
};

/* These take over `fd` only if they succeed, and return NULL without memory. */
struct descriptor *descriptor_new(struct files *files, int fd);
/* One that closes on the pool: a remote close waits for its server, and the last close of a large
 * file that was deleted frees all its blocks. */
struct descriptor *descriptor_new_slow(struct files *files, int fd, uint64_t lane);

/* NULL is allowed. */
static inline struct descriptor *descriptor_hold(struct descriptor *descriptor)
{
    if (descriptor)
        ref_hold(&descriptor->ref);
    return descriptor;
}

static inline void descriptor_drop(struct descriptor *descriptor)
{
    if (descriptor)
        ref_drop(&descriptor->ref);
}

static inline size_t descriptors_held(const struct files *files)
{
    return counter_get(&files->figures->descriptors);
}

/* Whether a small file may keep one. An eighth of the limit is left for those that need theirs. */
static inline bool descriptors_to_spare(const struct files *files)
{
    return descriptors_held(files) < files->limits.max_descriptors / 8 * 7;
}
