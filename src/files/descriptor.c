#include "files/descriptor.h"

#include "files/disk.h"
#include "files/disk_job.h"

#include <stdlib.h>

struct slow_descriptor {
    struct descriptor descriptor;
    struct disk_job job;
};

static void uncount(struct descriptor *descriptor)
{
    counter_subtract(&descriptor->files->figures->descriptors, 1);
    ref_drop(&descriptor->files->ref);
}

static void close_now(struct ref *ref)
{
    struct descriptor *descriptor = container_of(ref, struct descriptor, ref);
    disk_close(descriptor->fd);
    uncount(descriptor);
    free(descriptor);
}

static void close_on_pool(struct disk_job *job)
{
    disk_close(container_of(job, struct slow_descriptor, job)->descriptor.fd);
}

static void free_closed(struct disk_job *job)
{
    free(container_of(job, struct slow_descriptor, job));
}

static void close_later(struct ref *ref)
{
    static const struct disk_job_kind kind = {"file close", close_on_pool, free_closed};
    struct slow_descriptor *slow = container_of(ref, struct slow_descriptor, descriptor.ref);
    if (disk_job_submit(slow->descriptor.files, &slow->job, &kind, slow->descriptor.lane) == 0)
        uncount(&slow->descriptor);
    else
        close_now(ref);
}

static struct descriptor *make(struct files *files, size_t size, struct descriptor fields)
{
    struct descriptor *descriptor = malloc(size);
    if (!descriptor)
        return NULL;
    *descriptor = fields;
    descriptor->files = files;
    ref_hold(&files->ref);
    counter_add(&files->figures->descriptors, 1);
    files_schedule_sweep(files);
    return descriptor;
}

struct descriptor *descriptor_new(struct files *files, int fd)
{
    return make(files, sizeof(struct descriptor),
                (struct descriptor){.ref = {1, close_now}, .fd = fd});
}

struct descriptor *descriptor_new_slow(struct files *files, int fd, uint64_t lane)
{
    return make(files, sizeof(struct slow_descriptor),
                (struct descriptor){.ref = {1, close_later}, .lane = lane, .fd = fd});
}
