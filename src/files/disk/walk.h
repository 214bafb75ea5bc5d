/* Resolves a path one name at a time, as the kernel would, but looks at each step before it takes
 * it. It stands in for openat2 where that is missing, and it can stop short of a mount that may
 * hang. It may wait for a local disk. Any thread. */
#pragma once

#include "files/disk/mounts.h"

enum walk_crossing {
    CROSS_ANY,
    CROSS_LOCAL, /* -EXDEV at a remote mount */
    CROSS_NONE,  /* -EXDEV at any mount point */
};

struct walk_rules {
    int open_flags; /* for the last name; with O_NOFOLLOW, -ELOOP if that is a link */
    enum walk_crossing crossing;
    /* The folder stands for "/". Otherwise an absolute link, or a step above it, gives -EXDEV. */
    bool from_top;
    bool no_links;        /* -ELOOP at any */
    struct mount **mount; /* optional, with CROSS_LOCAL: the last one that it came to */
};

/* Returns a descriptor or -errno. The kernel follows no link and no "..", so a rename during the
 * walk cannot lead it out of `folder`. */
int walk_open(int folder, const char *path, const struct walk_rules *rules);
