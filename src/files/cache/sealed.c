#include "files/cache/sealed.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

enum {
    COPY_MIN = 64 * 1024, /* below it, a copy from memory costs no more than sendfile */
    COPY_MAX = 16 * 1024 * 1024,
    HUGE_PAGE = 2 * 1024 * 1024,
    HUGE_PAGE_FROM = 512 * 1024,
    RENEWALS_NEEDED = 2,
};

/* A copy displaces only what has been unused for this long, so that copies cannot thrash. */
#define DISPLACE_TIME (10 * NS_PER_S)

struct sealed_copy {
    struct ref ref;
    struct disk_job job;
    struct sealer *sealer;
    struct descriptor *descriptor; /* of `fd`, once it is filled */
    struct entry *entry;           /* these three only while the pool fills it */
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

/* In a huge page, sendfile has a 512th of the pages to count: a 1 MiB response took 66 us of CPU
 * against 83 without. That needs an aligned mapping. */
static char *map(struct sealed_copy *copy)
{
    char *reserved =
        mmap(NULL, copy->capacity + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED)
        return NULL;
    copy->reserved = reserved;
    char *data = reserved + -(uintptr_t)reserved % HUGE_PAGE;
    if (mmap(data, copy->capacity, PROT_READ, MAP_SHARED | MAP_FIXED, copy->fd, 0) != data)
        return NULL;
    if (copy->capacity >= HUGE_PAGE)
        madvise(data, copy->capacity, MADV_COLLAPSE); /* only an optimisation */
    return data;
}

static void fill(struct disk_job *job)
{
    struct sealed_copy *copy = container_of(job, struct sealed_copy, job);
    int source = copy->source->fd;
    int fd = copy->fd = memfd_create("phased sealed copy", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    struct stamp after;
    if (fd < 0 || ftruncate(fd, (off_t)copy->capacity) < 0 ||
        !disk_send(fd, source, (size_t)copy->stamp.size, 0) || stamp_take(source, &after) != 0 ||
        !stamp_holds(&copy->stamp, &after))
        return;
    char *data = map(copy);
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE) == 0)
        copy->data = data;
}

static void count_bytes(struct sealer *sealer, size_t bytes)
{
    sealer->bytes = bytes;
    counter_set(&sealer->cache->context->figures->sealed_bytes, bytes);
}

static void free_copy(struct ref *ref)
{
    struct sealed_copy *copy = container_of(ref, struct sealed_copy, ref);
    struct cache *cache = copy->sealer->cache;
    if (copy->reserved)
        munmap(copy->reserved, copy->capacity + HUGE_PAGE);
    if (copy->descriptor)
        descriptor_drop(copy->descriptor);
    else
        disk_close(copy->fd);
    count_bytes(copy->sealer, copy->sealer->bytes - copy->capacity);
    free(copy);
    ref_drop(&cache->context->ref);
}

static void install(struct disk_job *job)
{
    struct sealed_copy *copy = container_of(job, struct sealed_copy, job);
    struct cache *cache = copy->sealer->cache;
    copy->sealer->busy = false;
    copy->entry->renewals = 0;
    if (copy->data && cache_has(copy->entry) &&
        (copy->descriptor = descriptor_new(cache->descriptors, copy->fd, NO_LANE)))
        cache_replace_content(cache, copy->entry, copy->variant,
                              &(struct piece){.data = copy->data,
                                              .length = copy->variant->content.length,
                                              .owner = ref_hold(&copy->ref),
                                              .fd = copy->fd,
                                              .in_file = true},
                              copy->capacity);
    descriptor_drop(copy->source);
    ref_drop(&copy->entry->ref);
    ref_drop(&copy->ref);
}

static void take(struct sealer *sealer, struct entry *entry, struct variant *variant)
{
    static const struct disk_job_kind kind = {"file copy", fill, install};
    struct cache *cache = sealer->cache;
    uint64_t now = loop_now(cache->context->loop);
    size_t capacity = capacity_for(variant->content.length);
    if (sealer->bytes + capacity > cache->context->limits.cache_size / 4 ||
        disk_job_admit(cache->descriptors->queues, NO_LANE) != 0 ||
        !cache_make_room(cache, capacity, now - smaller(now, DISPLACE_TIME)))
        return;
    struct sealed_copy *copy = malloc(sizeof *copy);
    if (!copy)
        return;
    *copy = (struct sealed_copy){.ref = {1, free_copy},
                                 .sealer = sealer,
                                 .entry = entry,
                                 .variant = variant,
                                 .source = variant->descriptor,
                                 .stamp = variant->stamp,
                                 .capacity = capacity,
                                 .fd = -1};
    if (disk_job_submit(cache->descriptors->queues, &copy->job, &kind, NO_LANE) != 0) {
        free(copy);
        return;
    }
    ref_hold(&cache->context->ref);
    ref_hold(&entry->ref);
    descriptor_hold(variant->descriptor);
    sealer->busy = true;
    count_bytes(sealer, sealer->bytes + capacity);
}

void sealer_consider(struct sealer *sealer, struct entry *entry)
{
    if (entry->renewals < RENEWALS_NEEDED || !cache_has(entry))
        return;
    for (unsigned i = 0; i < entry->variant_count && !sealer->busy; i++) {
        struct variant *variant = &entry->variants[i];
        size_t size = variant->content.length;
        if (size >= COPY_MIN && size <= COPY_MAX && !variant->content.in_file &&
            variant->descriptor && variant->medium != MEDIUM_REMOTE && variant->stamp.settled &&
            (variant_is_large(variant) || descriptors_to_spare(sealer->cache->descriptors)))
            take(sealer, entry, variant);
    }
}

void sealer_note_download(struct sealer *sealer, const struct entry *entry)
{
    struct entry *cached = cache_find(sealer->cache, entry->node.scope, entry->node.name);
    if (cached != entry)
        return;
    sealer_consider(sealer, cached);
    cached->renewals++;
}
