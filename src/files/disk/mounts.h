/* The mounts that files have been served from, for the whole process. What is known of them comes
 * from /proc/self/mountinfo, so it takes no call to a server that may have hung. Any thread. */
#pragma once

#include "files/disk/calls.h"

#include <stdatomic.h>

/* It lives as long as the process. */
struct mount {
    struct mount *next;
    uint64_t id, device;
    bool remote;
    atomic_uint busy; /* pool threads that are working on it, in all workers */
    /* For lookup.c: whether a precompressed sibling was ever found, and the lookups until then. */
    atomic_bool has_siblings;
    atomic_uint lookups;
    char name[]; /* such as "/srv/www/archive (fuse)" */
};

/* The mount that statx described, with STATX_MNT_ID where the kernel has it. NULL if there is no
 * telling. The first call for each reads /proc. */
struct mount *mount_find(const struct statx *status);

/* NULL is allowed. */
static inline const char *mount_name(const struct mount *mount)
{
    return mount ? mount->name : NULL;
}

/* How many pool threads are working on the mount of that name. */
unsigned mount_threads_busy(const char *name);
