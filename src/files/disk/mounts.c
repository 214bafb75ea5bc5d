#include "files/disk/mounts.h"

#include "base/list.h"
#include "base/whole_file.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

enum { MOUNTS_MAX = 1024, MOUNTINFO_MAX = 64 * 1024 * 1024 };

/* The list only grows, at its head, so readers take no lock. */
static struct mount *_Atomic newest;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static size_t count;

static struct mount *known(uint64_t id, uint64_t device)
{
    struct mount *mount = atomic_load(&newest);
    while (mount && (mount->id != id || mount->device != device))
        mount = mount->next;
    return mount;
}

static uint64_t number_in(struct span text)
{
    uint64_t number = 0;
    return span_to_number(text, &number) ? number : 0;
}

/* The kernel writes a space or a backslash as \ and three octal digits. */
static char *put_unescaped(char *out, struct span text)
{
    out = put_span(out, span_cut(&text, '\\'));
    while (text.length >= 3) {
        *out++ = (char)((text.data[0] & 3) << 6 | (text.data[1] & 7) << 3 | (text.data[2] & 7));
        text = span_skip(text, 3);
        out = put_span(out, span_cut(&text, '\\'));
    }
    return out;
}

/* A line is "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS... - TYPE ...". Gives the last two. */
static bool describes(struct span line, uint64_t id, uint64_t device, struct span *point,
                      struct span *type)
{
    struct span words[5];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = span_cut(&line, ' ');
    unsigned major = (unsigned)number_in(span_cut(&words[2], ':'));
    if (id ? number_in(words[0]) != id : makedev(major, (unsigned)number_in(words[2])) != device)
        return false;
    while (line.length > 0 && !span_equals(span_cut(&line, ' '), SPAN("-")))
        continue;
    *point = words[4];
    *type = span_cut(&line, ' ');
    return true;
}

/* One that is not listed, as in a chroot, is kept with no name, so that it is sought only once. */
static struct mount *mount_new(struct span lines, uint64_t id, uint64_t device)
{
    struct span point = {0};
    struct span type = {0};
    while (lines.length > 0 && !describes(span_cut(&lines, '\n'), id, device, &point, &type))
        continue;
    struct mount *mount = calloc(1, sizeof *mount + point.length + type.length + sizeof " ()");
    if (!mount)
        return NULL;
    mount->id = id;
    mount->device = device;
    if (point.data) {
        mount->remote = medium_of_type(type) == MEDIUM_REMOTE;
        char *out = put_span(put_unescaped(mount->name, point), SPAN(" ("));
        put_span(put_span(out, span_cut(&type, '.')), SPAN(")"));
    }
    return mount;
}

static struct mount *add(uint64_t id, uint64_t device)
{
    struct buffer lines = {0};
    int err = read_whole_file("/proc/self/mountinfo", MOUNTINFO_MAX, &lines);
    struct mount *mount = err ? NULL : mount_new(buffer_span(&lines), id, device);
    buffer_free(&lines);
    if (mount) {
        mount->next = atomic_load(&newest);
        atomic_store(&newest, mount);
        count++;
    }
    return mount;
}

struct mount *mount_find(const struct statx *status)
{
    uint64_t id = status->stx_mask & STATX_MNT_ID ? status->stx_mnt_id : 0;
    uint64_t device = makedev(status->stx_dev_major, status->stx_dev_minor);
    struct mount *mount = known(id, device);
    if (!mount) {
        pthread_mutex_lock(&adding);
        if (!(mount = known(id, device)) && count < MOUNTS_MAX)
            mount = add(id, device);
        pthread_mutex_unlock(&adding);
    }
    return mount && mount->name[0] ? mount : NULL;
}

unsigned mount_threads_busy(const char *name)
{
    unsigned busy = 0;
    for (const struct mount *mount = atomic_load(&newest); mount; mount = mount->next)
        if (strcmp(mount->name, name) == 0)
            busy += atomic_load(&mount->busy);
    return busy;
}
