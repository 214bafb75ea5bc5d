/* Opening paths so that no link leads out of a folder. Any thread; errors are negative errnos. */
#pragma once

#include "files/disk/mounts.h"
#include "files/site/site.h"

/* Whether openat2 can open from the kernel's cache alone. That takes Linux 5.12, and some
 * sandboxes forbid it. Without it, these calls walk a path themselves, and DISK_CACHED fails. */
bool disk_has_openat2(void);

enum disk_flags {
    DISK_CACHED = 1,    /* -EAGAIN rather than wait */
    DISK_ONE_MOUNT = 2, /* -EXDEV at a mount point */
    DISK_NO_LINK = 4,   /* -ELOOP if the last name is a link */
    DISK_FOLDER = 8,    /* an O_PATH descriptor of a folder, where otherwise it is for reading */
    DISK_PATH = 16,     /* an O_PATH descriptor of anything */
    DISK_LOCAL = 32,    /* -EXDEV at a remote mount */
};

/* Opens an absolute path as DISK_FOLDER. It takes DISK_CACHED or DISK_LOCAL. */
int disk_open_root(const char *root, unsigned flags);
/* Opens a relative path. -EXDEV at an absolute link, or one that leaves `folder`. */
int disk_open(int folder, const char *path, unsigned flags);
/* Slowly follows any link whose target is inside the tree, or one of its links-to folders. At any
 * other it gives -ENOENT; and if `refusal` points to NULL, puts a sentence there to be freed. */
int disk_open_through_links(const struct tree *tree, const char *path, unsigned flags,
                            char **refusal);
/* Opens a clean path within the tree, by the rules for requests. It may wait for any mount. */
int tree_open(const struct tree *tree, struct span path, unsigned flags);
/* The first remote mount on the way to such a path, or else the last mount. It waits for no remote
 * one. NULL if there is no telling. */
struct mount *tree_mount(const struct tree *tree, struct span path);
