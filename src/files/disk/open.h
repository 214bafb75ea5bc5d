/* Opening paths so that no link leads out of a folder. Any thread; errors are negative errnos. */
#pragma once

#include "files/disk/calls.h"
#include "files/site/site.h"

/* Returns an O_PATH descriptor. */
int disk_open_root(const char *root, bool cached);

enum disk_flags {
    DISK_CACHED = 1,
    DISK_ONE_MOUNT = 2, /* -EXDEV at a mount point */
    DISK_NO_LINK = 4,   /* -ELOOP if the last name is a link */
    DISK_FOLDER = 8,    /* an O_PATH descriptor of a folder, where otherwise it is for reading */
    DISK_PATH = 16,     /* an O_PATH descriptor of anything */
};

/* Opens a relative path. -EXDEV at an absolute link, or one that leaves `folder`. */
int disk_open(int folder, const char *path, unsigned flags);
/* Slowly follows any link whose target is inside the root. -ENOENT at one that is not. */
int disk_open_through_links(const struct tree *tree, const char *path, unsigned flags);
/* Opens a clean path within the tree, by the rules for requests. It may wait for any mount. */
int tree_open(const struct tree *tree, struct span path, unsigned flags);
