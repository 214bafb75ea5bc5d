#include "files/disk/open.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_resolving(int folder, const char *path, int open_flags, uint64_t resolve)
{
    enum { ATTEMPTS = 16 };
    struct open_how how = {.flags = (unsigned)open_flags | O_CLOEXEC, .resolve = resolve};
    for (int attempt = 1;; attempt++) {
        int fd = (int)(resolve ? syscall(SYS_openat2, folder, path, &how, sizeof how)
                               : openat(folder, path, (int)how.flags));
        if (fd >= 0)
            return fd;
        /* A rename anywhere in the system, during a link's "..", gives EAGAIN. */
        bool transient = errno == EINTR || (errno == EAGAIN && !(resolve & RESOLVE_CACHED));
        if (!transient || attempt == ATTEMPTS)
            return -errno;
    }
}

static int open_flags_of(unsigned flags)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    return (flags & DISK_FOLDER ? O_PATH | O_DIRECTORY
            : flags & DISK_PATH ? O_PATH
                                : O_RDONLY | O_NONBLOCK | O_NOCTTY) |
           (flags & DISK_NO_LINK ? O_NOFOLLOW : 0);
}

int disk_open_root(const char *root, bool cached)
{
    return open_resolving(AT_FDCWD, root, open_flags_of(DISK_FOLDER), cached ? RESOLVE_CACHED : 0);
}

int disk_open(int folder, const char *path, unsigned flags)
{
    uint64_t resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS |
                       (flags & DISK_CACHED ? RESOLVE_CACHED : 0) |
                       (flags & DISK_ONE_MOUNT ? RESOLVE_NO_XDEV : 0);
    return open_resolving(folder, path, open_flags_of(flags), resolve);
}

static bool is_inside(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Every step must stay inside, or a link to a folder outside would show what is in it. */
static int resolve_inside(const char *real_root, struct span path, char real[PATH_MAX])
{
    memcpy(real, real_root, strlen(real_root) + 1);
    while (path.length > 0) {
        struct span name = span_cut(&path, '/');
        char step[PATH_MAX];
        if (snprintf(step, sizeof step, "%s/%.*s", real, (int)name.length, name.data) >= PATH_MAX)
            return -ENAMETOOLONG;
        if (!realpath(step, real))
            return errno == EACCES ? -ENOENT : -errno;
        if (!is_inside(real, real_root))
            return -ENOENT;
    }
    return 0;
}

/* Follows no link, so that one swapped in since the path was resolved leads nowhere. */
static int open_real_path(char *real, unsigned flags)
{
    int fd = disk_open_root("/", false);
    for (char *rest = real[1] ? real + 1 : NULL; rest && fd >= 0;) {
        const char *name = strsep(&rest, "/");
        int folder = fd;
        fd =
            open_resolving(folder, name, open_flags_of(rest ? DISK_FOLDER : flags) | O_NOFOLLOW, 0);
        disk_close(folder);
    }
    return fd;
}

int disk_open_through_links(const struct tree *tree, const char *path, unsigned flags)
{
    char real_root[PATH_MAX];
    char real[PATH_MAX];
    if (!realpath(tree->folder, real_root))
        return -errno;
    int err = resolve_inside(real_root, span_of(path), real);
    return err ? err : open_real_path(real, flags);
}

int tree_open(const struct tree *tree, struct span path, unsigned flags)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, ".%.*s", (int)path.length, path.data);
    return disk_open_through_links(tree, name, flags);
}
