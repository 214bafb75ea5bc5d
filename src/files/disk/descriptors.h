/* A counted descriptor that closes with its last reference, on the pool if that could wait. */
#pragma once

#include "files/disk/queues.h"

struct descriptors {
    struct disk_queues *queues;
    size_t count;
    struct list unclosed; /* of deleted files, for the next job that closes them */
    bool closing;
};

struct descriptor {
    struct ref ref;
    struct descriptors *all;
    struct list closing;
    uint64_t lane;
    uint64_t whole_hash; /* of the version that was opened, once a download has read it all */
    int fd;
};

void descriptors_init(struct descriptors *all, struct disk_queues *queues);
/* `lane` is NO_LANE if the file is local. Takes over `fd`, or returns NULL without memory. */
struct descriptor *descriptor_new(struct descriptors *all, int fd, uint64_t lane);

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

/* Whether a small file may keep one. Some are left for the files that need theirs. */
static inline bool descriptors_to_spare(const struct descriptors *all)
{
    return all->count < all->queues->context->limits.max_descriptors * 7 / 8;
}
