#include "files/snapshot.h"

#include "files/cache.h"
#include "files/disk_job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

enum {
    SNAPSHOT_MIN = 64 * 1024, /* below it, a copy from memory costs no more than sendfile */
    SNAPSHOT_MAX = 16 * 1024 * 1024,
    HUGE_PAGE = 2 * 1024 * 1024,
    HUGE_PAGE_FROM = 512 * 1024,
    RENEWALS_NEEDED = 2,
};

/* A snapshot displaces only what has been unused for this long, so that they cannot thrash. */
#define DISPLACE_TIME NS_PER_S

struct snapshot {
    struct ref ref;
    struct disk_job job;
    struct entry *entry; /* these three only while the pool fills it */
    struct variant *variant;
    struct descriptor *source;
    struct stamp stamp;
    char *reserved, *data;
    size_t capacity;
    int fd;
};

static size_t capacity_for(size_t size)
{
    return size < HUGE_PAGE_FROM ? size : (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

/* In a huge page, sendfile has a 512th of the pages to count. That needs an aligned mapping. */
static char *map(struct snapshot *snapshot)
{
    char *reserved =
        mmap(NULL, snapshot->capacity + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return NULL;
    snapshot->reserved = reserved;
    char *data = reserved + -(uintptr_t)reserved % HUGE_PAGE;
    if (mmap(data, snapshot->capacity, PROT_READ, MAP_SHARED | MAP_FIXED, snapshot->fd, 0) != data)
        return NULL;
    if (snapshot->capacity >= HUGE_PAGE)
        madvise(data, snapshot->capacity, MADV_COLLAPSE); /* only an optimisation */
    return data;
}

static void fill(struct disk_job *job)
{
    struct snapshot *snapshot = container_of(job, struct snapshot, job);
    int source = snapshot->source->fd;
    int fd = snapshot->fd = memfd_create("phased snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stamp after;
    if (fd < 0 || ftruncate(fd, (off_t)snapshot->capacity) < 0 ||
        !disk_send(fd, source, (size_t)snapshot->stamp.size, 0) ||
        stamp_take(source, &after) != 0 || !stamp_holds(&snapshot->stamp, &after))
        return;
    char *data = map(snapshot);
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE) == 0)
        snapshot->data = data;
}

static void free_snapshot(struct ref *ref)
{
    struct snapshot *snapshot = container_of(ref, struct snapshot, ref);
    struct files *files = snapshot->job.files;
    if (snapshot->reserved)
        munmap(snapshot->reserved, snapshot->capacity + HUGE_PAGE);
    disk_close(snapshot->fd);
    files->snapshot_bytes -= snapshot->capacity;
    counter_subtract(&files->figures->descriptors, 1);
    cache_publish_size(files);
    free(snapshot);
    ref_drop(&files->ref);
}

static void replace_content(struct files *files, struct snapshot *snapshot)
{
    struct piece *content = &snapshot->variant->content;
    size_t freed = content->data ? content->length : 0;
    snapshot->entry->bytes -= freed;
    files->found.bytes -= freed;
    ref_drop(content->owner);
    *content = (struct piece){.data = snapshot->data,
                              .length = content->length,
                              .owner = ref_hold(&snapshot->ref),
                              .fd = snapshot->fd,
                              .in_file = true};
    cache_touch(files, snapshot->entry);
    cache_publish_size(files);
}

static void install(struct disk_job *job)
{
    struct snapshot *snapshot = container_of(job, struct snapshot, job);
    job->files->taking_snapshot = false;
    snapshot->entry->renewals = 0;
    if (snapshot->data && cache_has(snapshot->entry))
        replace_content(job->files, snapshot);
    descriptor_drop(snapshot->source);
    ref_drop(&snapshot->entry->ref);
    ref_drop(&snapshot->ref);
}

static void take(struct files *files, struct entry *entry, struct variant *variant)
{
    static const struct disk_job_kind kind = {"file snapshot", fill, install};
    size_t capacity = capacity_for(variant->content.length);
    if (capacity > files->limits.cache_size / 4 || disk_job_admit(files, NO_LANE) != 0 ||
        !cache_make_room(files, capacity, loop_now(files->loop) - DISPLACE_TIME))
        return;
    struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot)
        return;
    *snapshot = (struct snapshot){.ref = {1, free_snapshot},
                                  .entry = entry,
                                  .variant = variant,
                                  .source = variant->descriptor,
                                  .stamp = variant->stamp,
                                  .capacity = capacity,
                                  .fd = -1};
    if (disk_job_submit(files, &snapshot->job, &kind, NO_LANE) != 0) {
        free(snapshot);
        return;
    }
    ref_hold(&files->ref);
    ref_hold(&entry->ref);
    descriptor_hold(variant->descriptor);
    files->taking_snapshot = true;
    files->snapshot_bytes += capacity;
    counter_add(&files->figures->descriptors, 1);
}

void snapshot_consider(struct files *files, struct entry *entry)
{
    if (entry->renewals < RENEWALS_NEEDED || !cache_has(entry))
        return;
    for (unsigned i = 0; i < entry->variant_count && !files->taking_snapshot; i++) {
        struct variant *variant = &entry->variants[i];
        size_t size = variant->content.length;
        if (size >= SNAPSHOT_MIN && size <= SNAPSHOT_MAX && !variant->content.in_file &&
            variant->descriptor && variant->medium != MEDIUM_REMOTE && variant->stamp.settled &&
            (variant_is_large(variant) || descriptors_to_spare(files)))
            take(files, entry, variant);
    }
}

void snapshot_note_download(struct files *files, const struct entry *entry)
{
    struct entry *cached = cache_find(files, entry->node.scope, entry->node.name);
    if (cached != entry)
        return;
    snapshot_consider(files, cached);
    cached->renewals++;
}
