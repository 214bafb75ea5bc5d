#include "files/disk/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { LINKS_MAX = 40, STEPS_MAX = 2 * PATH_MAX, LOOK = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT };

struct walk {
    const struct walk_rules *rules;
    int start, at;
    struct statx here; /* of `at`, unless any mount may be crossed */
    unsigned links;
    size_t done; /* the bytes of `path` that led to `at`: real folders, each followed by "/" */
    char path[PATH_MAX];
};

static int look(int folder, const char *name, struct statx *status)
{
    int flags = LOOK | AT_STATX_DONT_SYNC | (name[0] ? 0 : AT_EMPTY_PATH);
    return TEMP_FAILURE_RETRY(statx(folder, name, flags, STATX_MNT_ID, status)) < 0 ? -errno : 0;
}

static bool same_mount(const struct statx *a, const struct statx *b)
{
    if (a->stx_mask & b->stx_mask & STATX_MNT_ID)
        return a->stx_mnt_id == b->stx_mnt_id;
    return a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor;
}

static int enter_mount(const struct walk *walk, const struct statx *status)
{
    struct mount *mount = mount_find(status);
    if (walk->rules->mount)
        *walk->rules->mount = mount;
    return mount && mount->remote ? -EXDEV : 0;
}

static void move_to(struct walk *walk, int fd, size_t done)
{
    if (walk->at != walk->start)
        disk_close(walk->at);
    walk->at = fd;
    walk->done = done;
}

static int restart(struct walk *walk)
{
    move_to(walk, walk->start, 0);
    if (walk->rules->crossing == CROSS_ANY)
        return 0;
    int err = look(walk->start, "", &walk->here);
    return err || walk->rules->crossing == CROSS_NONE ? err : enter_mount(walk, &walk->here);
}

/* Puts `text` in place of the bytes of the path from `from` up to `to`. */
static int replace(struct walk *walk, size_t from, size_t to, struct span text)
{
    size_t rest = strlen(walk->path + to) + 1;
    if (from + text.length + rest > sizeof walk->path)
        return -ENAMETOOLONG;
    memmove(walk->path + from + text.length, walk->path + to, rest);
    put_span(walk->path + from, text);
    return 0;
}

static int go_up(struct walk *walk, size_t end)
{
    if (walk->done == 0 && !walk->rules->from_top)
        return -EXDEV;
    const char *slash = walk->done ? memrchr(walk->path, '/', walk->done - 1) : NULL;
    int err = replace(walk, slash ? (size_t)(slash + 1 - walk->path) : 0, end, SPAN("."));
    return err ? err : restart(walk);
}

/* Returns -EINVAL if the name is no link. */
static int follow(struct walk *walk, const char *name, size_t end, bool allowed)
{
    char target[PATH_MAX];
    ssize_t length = TEMP_FAILURE_RETRY(readlinkat(walk->at, name, target, sizeof target));
    if (length <= 0)
        return length < 0 ? -errno : -ENOENT;
    if (!allowed || walk->rules->no_links || ++walk->links > LINKS_MAX)
        return -ELOOP;
    bool absolute = target[0] == '/';
    if (absolute && !walk->rules->from_top)
        return -EXDEV;
    int err = replace(walk, absolute ? 0 : walk->done, end, (struct span){target, (size_t)length});
    return err || !absolute ? err : restart(walk);
}

static int check_crossing(struct walk *walk, const char *name)
{
    struct statx there;
    int err = walk->rules->crossing == CROSS_ANY ? 0 : look(walk->at, name, &there);
    if (err || walk->rules->crossing == CROSS_ANY)
        return err;
    if (there.stx_attributes & STATX_ATTR_AUTOMOUNT)
        return -EXDEV;
    if (same_mount(&walk->here, &there))
        return 0;
    walk->here = there;
    return walk->rules->crossing == CROSS_NONE ? -EXDEV : enter_mount(walk, &there);
}

/* Takes the name that ends at `end`. Returns 1 if it was the last, and `at` is the result. */
static int take_name(struct walk *walk, const char *name, size_t end)
{
    bool last = walk->path[end] == '\0';
    int flags = last ? walk->rules->open_flags : O_PATH | O_DIRECTORY;
    int err = check_crossing(walk, name);
    if (err)
        return err;
    bool opens_links = (flags & (O_PATH | O_DIRECTORY)) == O_PATH;
    if (opens_links && (err = follow(walk, name, end, !(flags & O_NOFOLLOW))) != -EINVAL)
        return err;
    int fd = (int)TEMP_FAILURE_RETRY(openat(walk->at, name, flags | O_NOFOLLOW | O_CLOEXEC));
    if (fd >= 0) {
        move_to(walk, fd, end + 1);
        return last;
    }
    int refusal = -errno;
    if (refusal != -ELOOP && refusal != -ENOTDIR)
        return refusal;
    err = follow(walk, name, end, !(flags & O_NOFOLLOW));
    return err == -EINVAL ? refusal : err;
}

static int step(struct walk *walk)
{
    struct span text = {walk->path + walk->done, strcspn(walk->path + walk->done, "/")};
    size_t end = walk->done + text.length;
    if (span_equals(text, SPAN("..")))
        return go_up(walk, end);
    if (text.length == 0 || span_equals(text, SPAN(".")))
        return walk->path[end] ? replace(walk, walk->done, end + 1, SPAN(""))
                               : take_name(walk, ".", end);
    if (text.length > NAME_MAX)
        return -ENAMETOOLONG;
    char name[NAME_MAX + 1];
    *put_span(name, text) = '\0';
    return take_name(walk, name, end);
}

int walk_open(int folder, const char *path, const struct walk_rules *rules)
{
    struct walk walk = {.rules = rules, .start = folder, .at = folder};
    if (path[0] == '/' && !rules->from_top)
        return -EXDEV;
    int result = path[0] ? replace(&walk, 0, 0, span_of(path)) : -ENOENT;
    if (result == 0)
        result = restart(&walk);
    for (unsigned steps = 0; result == 0; steps++)
        result = steps < STEPS_MAX ? step(&walk) : -ELOOP;
    if (result > 0)
        return walk.at;
    move_to(&walk, folder, 0);
    return result;
}
