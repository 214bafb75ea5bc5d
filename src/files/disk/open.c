#include "files/disk/open.h"

#include "files/disk/walk.h"
#include "files/site/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_openat2;

/* With no folder, it can only fail. EBADF shows that the call and the flag were understood. */
static void probe(void)
{
    struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_CACHED};
    long result = TEMP_FAILURE_RETRY(syscall(SYS_openat2, -1, "x", &how, sizeof how));
    has_openat2 =
        result < 0 && (errno == EBADF || errno == ENOMEM || errno == EMFILE || errno == ENFILE);
}

bool disk_has_openat2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, probe);
    return has_openat2;
}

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
    int follow = flags & DISK_NO_LINK ? O_NOFOLLOW : 0;
    if (flags & (DISK_FOLDER | DISK_PATH))
        return O_PATH | (flags & DISK_FOLDER ? O_DIRECTORY : 0) | follow;
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    return O_RDONLY | O_NONBLOCK | O_NOCTTY | follow;
}

static int walk_from_top(const char *path, struct walk_rules rules)
{
    int top = open_resolving(AT_FDCWD, "/", O_PATH, 0);
    rules.from_top = true;
    int fd = top < 0 ? top : walk_open(top, path, &rules);
    disk_close(top);
    return fd;
}

int disk_open_root(const char *root, unsigned flags)
{
    int open_flags = open_flags_of(DISK_FOLDER);
    if (flags & DISK_CACHED)
        return disk_has_openat2() ? open_resolving(AT_FDCWD, root, open_flags, RESOLVE_CACHED)
                                  : -EAGAIN;
    return flags & DISK_LOCAL ? walk_from_top(root, (struct walk_rules){.open_flags = open_flags,
                                                                        .crossing = CROSS_LOCAL})
                              : open_resolving(AT_FDCWD, root, open_flags, 0);
}

int disk_open(int folder, const char *path, unsigned flags)
{
    if (!disk_has_openat2() || flags & DISK_LOCAL) {
        struct walk_rules rules = {.open_flags = open_flags_of(flags)};
        if (flags & (DISK_ONE_MOUNT | DISK_LOCAL))
            rules.crossing = flags & DISK_ONE_MOUNT ? CROSS_NONE : CROSS_LOCAL;
        return flags & DISK_CACHED ? -EAGAIN : walk_open(folder, path, &rules);
    }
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

static bool is_linked_to(const struct tree *tree, const char *path)
{
    char real[PATH_MAX];
    for (const char *const *folder = tree->links_to; *folder; folder++)
        if (realpath(*folder, real) && is_inside(path, real))
            return true;
    return false;
}

/* `target` is NULL if it could not be found out. */
static int refuse(char **refusal, const char *link, const char *target)
{
    if (!refusal || *refusal)
        return -ENOENT;
    int length =
        target ? asprintf(refusal,
                          "the link %s leads outside the root, to %s; links-to can allow that",
                          link, target)
               : asprintf(refusal, "%s cannot be followed: %s", link, strerror(EACCES));
    if (length < 0)
        *refusal = NULL;
    return -ENOENT;
}

/* Every step must stay inside, or a link to a folder outside would show what is in it. */
static int resolve_inside(const struct tree *tree, struct span path, char real[PATH_MAX],
                          char **refusal)
{
    char real_root[PATH_MAX];
    if (!realpath(tree->folder, real_root))
        return -errno;
    memcpy(real, real_root, strlen(real_root) + 1);
    while (path.length > 0) {
        struct span name = span_cut(&path, '/');
        char step[PATH_MAX];
        if (snprintf(step, sizeof step, "%s/%.*s", real, (int)name.length, name.data) >= PATH_MAX)
            return -ENAMETOOLONG;
        if (!realpath(step, real))
            return errno == EACCES ? refuse(refusal, step, NULL) : -errno;
        if (!is_inside(real, real_root) && !is_linked_to(tree, real))
            return refuse(refusal, step, real);
    }
    return 0;
}

int disk_open_through_links(const struct tree *tree, const char *path, unsigned flags,
                            char **refusal)
{
    char real[PATH_MAX] = "";
    int err = resolve_inside(tree, span_of(path), real, refusal);
    /* A link swapped in since the path was resolved leads nowhere. */
    return err ? err
               : walk_from_top(real, (struct walk_rules){open_flags_of(flags), .no_links = true});
}

int tree_open(const struct tree *tree, struct span path, unsigned flags)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, ".%.*s", (int)path.length, path.data);
    return disk_open_through_links(tree, name, flags, NULL);
}

struct mount *tree_mount(const struct tree *tree, struct span path)
{
    char name[PATH_MAX];
    struct span folder = path_folder(path);
    struct span file = path_name(path);
    snprintf(name, sizeof name, "%s%.*s%.*s", tree->folder, (int)folder.length, folder.data,
             (int)file.length, file.data);
    struct mount *mount = NULL;
    disk_close(walk_from_top(name, (struct walk_rules){O_PATH, CROSS_LOCAL, .mount = &mount}));
    return mount;
}
