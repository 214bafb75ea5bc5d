#include "files/disk/descriptors.h"

#include "files/disk/calls.h"

#include <stdlib.h>

struct close_job {
    struct disk_job job;
    struct descriptors *all;
    struct list descriptors;
};

void descriptors_init(struct descriptors *all, struct disk_queues *queues)
{
    *all = (struct descriptors){.queues = queues};
    list_init(&all->unclosed);
}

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
static bool start_closing(struct descriptors *all, struct list *descriptors, uint64_t lane)
{
    static const struct disk_job_kind kind = {"file close", close_on_pool, finish_closing};
    struct close_job *closer = calloc(1, sizeof *closer);
    if (closer) {
        list_move_all(&closer->descriptors, descriptors);
        closer->all = all;
        closer->job.is_cleanup = true;
        if (disk_job_submit(all->queues, &closer->job, &kind, lane) == 0)
            return true;
        list_move_all(descriptors, &closer->descriptors);
        free(closer);
    }
    close_all(descriptors);
    free_all(descriptors);
    return false;
}

/* One job at a time, as a deploy can delete thousands of files, which must not fill the queue. */
static void close_deleted(struct descriptors *all)
{
    if (!all->closing && !list_empty(&all->unclosed))
        all->closing = start_closing(all, &all->unclosed, NO_LANE);
}

static void finish_closing(struct disk_job *job)
{
    struct close_job *closer = container_of(job, struct close_job, job);
    if (job->lane == NO_LANE) {
        closer->all->closing = false;
        close_deleted(closer->all);
    }
    free_all(&closer->descriptors);
    free(closer);
}

/* A remote close waits for its server, and the last close of a deleted file for the disk. */
static void destroy(struct ref *ref)
{
    struct descriptor *descriptor = container_of(ref, struct descriptor, ref);
    struct descriptors *all = descriptor->all;
    struct stamp stamp = {0};
    if (descriptor->lane != NO_LANE) {
        struct list alone;
        list_init(&alone);
        list_append(&alone, &descriptor->closing);
        start_closing(all, &alone, descriptor->lane);
    } else if (stamp_take(descriptor->fd, &stamp) != 0 || stamp.links == 0) {
        list_append(&all->unclosed, &descriptor->closing);
        close_deleted(all);
    } else {
        disk_close(descriptor->fd);
        free(descriptor);
    }
    counter_set(&all->queues->context->figures->descriptors, --all->count);
    ref_drop(&all->queues->context->ref);
}

struct descriptor *descriptor_new(struct descriptors *all, int fd, uint64_t lane)
{
    struct descriptor *descriptor = malloc(sizeof *descriptor);
    if (!descriptor)
        return NULL;
    *descriptor = (struct descriptor){.ref = {1, destroy}, .all = all, .lane = lane, .fd = fd};
    ref_hold(&all->queues->context->ref);
    counter_set(&all->queues->context->figures->descriptors, ++all->count);
    files_schedule_sweep(all->queues->context, SWEEP_PERIOD_MS);
    return descriptor;
}
