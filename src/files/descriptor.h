/* A counted descriptor that closes with its last reference, on the pool if that could wait. */
#pragma once

#include "files/disk_job.h"

/* A part of a file that the pool has brought into memory, where it is taken to stay for a while. */
struct warm_range {
    uint64_t start, end, until;
};

struct descriptor {
    struct ref ref;
    struct files *files;
    struct list closing;
    uint64_t lane;
    struct warm_range warm; /* the latest, for all its downloads to share */
    int fd;
};

/* `lane` is NO_LANE if the file is local. Takes over `fd`, or returns NULL without memory. */
struct descriptor *descriptor_new(struct files *files, int fd, uint64_t lane);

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

/* Only half of what connections leave unused is borrowed, so that downloads still find some. */
static inline size_t descriptors_allowed(const struct files *files)
{
    const struct files_limits *limits = &files->limits;
    size_t open = limits->connections ? counter_get(limits->connections) : 0;
    size_t unused = limits->connection_room > open ? limits->connection_room - open : 0;
    return limits->max_descriptors + unused / 2;
}

/* Whether a small file may keep one. Some are left for the files that need theirs. */
static inline bool descriptors_to_spare(const struct files *files)
{
    return descriptors_held(files) + files->limits.max_descriptors / 8 < descriptors_allowed(files);
}
