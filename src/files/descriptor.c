#include "files/descriptor.h"

#include "files/disk.h"

#include <stdlib.h>

struct close_job {
    struct disk_job job;
    struct list descriptors;
};

static void close_all(struct list *descriptors)
{
    list_each (node, descriptors)
        disk_close(container_of(node, struct descriptor, closing)->fd);
}

static void free_all(struct list *descriptors)
{
    for (struct list *node; (node = list_shift(descriptors));)
        free(container_of(node, struct descriptor, closing));
}

static void close_on_pool(struct disk_job *job)
{
    close_all(&container_of(job, struct close_job, job)->descriptors);
}

static void finish_closing(struct disk_job *job);

/* Empties the list. Returns false if the pool was not to be had, and they are closed already. */
static bool start_closing(struct files *files, struct list *descriptors, uint64_t lane)
{
    static const struct disk_job_kind kind = {"file close", close_on_pool, finish_closing};
    struct close_job *closer = malloc(sizeof *closer);
    if (closer) {
        list_move_all(&closer->descriptors, descriptors);
        if (disk_job_submit(files, &closer->job, &kind, lane) == 0)
            return true;
        list_move_all(descriptors, &closer->descriptors);
        free(closer);
    }
    close_all(descriptors);
    free_all(descriptors);
    return false;
}

/* One job at a time, as a deploy can delete thousands of files, which must not fill the queue. */
static void close_local_batch(struct files *files)
{
    if (!files->closing_batch && !list_empty(&files->unclosed))
        files->closing_batch = start_closing(files, &files->unclosed, NO_LANE);
}

static void finish_closing(struct disk_job *job)
{
    struct close_job *closer = container_of(job, struct close_job, job);
    if (job->lane == NO_LANE) {
        job->files->closing_batch = false;
        close_local_batch(job->files);
    }
    free_all(&closer->descriptors);
    free(closer);
}

/* A remote close waits for its server, and the last close of a deleted file for the disk. */
static void destroy(struct ref *ref)
{
    struct descriptor *descriptor = container_of(ref, struct descriptor, ref);
    struct files *files = descriptor->files;
    struct stamp stamp = {0};
    if (descriptor->lane != NO_LANE) {
        struct list alone;
        list_init(&alone);
        list_append(&alone, &descriptor->closing);
        start_closing(files, &alone, descriptor->lane);
    } else if (stamp_take(descriptor->fd, &stamp) != 0 || stamp.links == 0) {
        list_append(&files->unclosed, &descriptor->closing);
        close_local_batch(files);
    } else {
        disk_close(descriptor->fd);
        free(descriptor);
    }
    counter_subtract(&files->figures->descriptors, 1);
    ref_drop(&files->ref);
}

struct descriptor *descriptor_new(struct files *files, int fd, uint64_t lane)
{
    struct descriptor *descriptor = malloc(sizeof *descriptor);
    if (!descriptor)
        return NULL;
    *descriptor = (struct descriptor){.ref = {1, destroy}, .files = files, .lane = lane, .fd = fd};
    ref_hold(&files->ref);
    counter_add(&files->figures->descriptors, 1);
    files_schedule_sweep(files);
    return descriptor;
}
