#include "files/disk/queues.h"

#include "base/bounds.h"

#include <errno.h>

void disk_queues_init(struct disk_queues *queues, struct files_context *context)
{
    *queues = (struct disk_queues){.context = context};
    list_init(&queues->running);
    list_init(&queues->waiting);
}

static struct disk_job *job_at(struct list *node)
{
    return container_of(node, struct disk_job, node);
}

static const struct disk_job *later(const struct disk_job *a, const struct disk_job *b)
{
    return a && a->moved_at > b->moved_at ? a : b;
}

/* Returns NULL if the lane can start a job, or else the job in its way that moved last. */
static const struct disk_job *obstacle(const struct disk_queues *queues, uint64_t lane)
{
    size_t threads = queues->context->limits.pool_threads;
    size_t in_all = 0;
    size_t in_lane = 0;
    const struct disk_job *latest = NULL;
    const struct disk_job *latest_in_lane = NULL;
    list_each (node, &queues->running) {
        in_all++;
        latest = later(latest, job_at(node));
        if (job_at(node)->lane == lane) {
            in_lane++;
            latest_in_lane = later(latest_in_lane, job_at(node));
        }
    }
    if (in_lane >= larger(1, threads / (lane % 2 ? 2 : 4)))
        return latest_in_lane;
    return in_all >= larger(1, threads * 3 / 4) ? latest : NULL;
}

bool disk_lane_is_full(const struct disk_queues *queues, uint64_t lane)
{
    return lane != NO_LANE && obstacle(queues, lane);
}

int disk_job_admit(const struct disk_queues *queues, uint64_t lane)
{
    const struct disk_job *ahead = lane == NO_LANE ? NULL : obstacle(queues, lane);
    if (ahead && loop_now(queues->context->loop) > ahead->moved_at + DISK_TIMEOUT)
        return -ETIMEDOUT;
    size_t queued = ahead ? queues->waiting_count : pool_backlog(queues->context->loop);
    return queued >= larger(1, queues->context->limits.max_pool_queue) ? -EBUSY : 0;
}

bool disk_job_is_stuck(const struct disk_job *job, uint64_t cutoff)
{
    const struct disk_job *latest = job->waits_for_lane ? obstacle(job->queues, job->lane) : job;
    return !latest || latest->moved_at < cutoff;
}

static void work(struct job *pool_job)
{
    struct disk_job *job = container_of(pool_job, struct disk_job, job);
    struct mount *mount = job->mount;
    if (mount)
        atomic_fetch_add(&mount->busy, 1);
    job->kind->work(job);
    if (mount)
        atomic_fetch_sub(&mount->busy, 1);
}

static void finish(struct task *task);

static int start(struct disk_job *job, ph_loop *loop)
{
    job->moved_at = loop_now(loop);
    int err = job_submit(loop, &job->job, job->kind->name, work, finish);
    if (!err && job->lane != NO_LANE)
        list_append(&job->queues->running, &job->node);
    return err;
}

static void stop_waiting(struct disk_job *job)
{
    list_remove(&job->node);
    job->waits_for_lane = false;
    job->queues->waiting_count -= !job->is_cleanup;
}

/* Gives the job's place to the next that can use it. The pool has a thread, so that cannot fail. */
static void leave_lane(struct disk_job *job)
{
    if (job->lane == NO_LANE)
        return;
    list_remove(&job->node);
    uint64_t full_lane = NO_LANE;
    list_each (node, &job->queues->waiting) {
        struct disk_job *next = job_at(node);
        if (next->lane != full_lane && !obstacle(job->queues, next->lane)) {
            stop_waiting(next);
            start(next, job->job.loop);
            return;
        }
        full_lane = next->lane;
    }
}

static void finish(struct task *task)
{
    struct disk_job *job = container_of(task, struct disk_job, job.done);
    struct disk_queues *queues = job->queues;
    leave_lane(job);
    job->kind->done(job);
    ref_drop(&queues->context->ref);
}

int disk_job_submit(struct disk_queues *queues, struct disk_job *job,
                    const struct disk_job_kind *kind, uint64_t lane)
{
    if (!queues->context->loop)
        return -EAGAIN;
    job->kind = kind;
    job->queues = queues;
    job->lane = lane;
    job->waits_for_lane = disk_lane_is_full(queues, lane);
    int err = 0;
    if (job->waits_for_lane) {
        list_append(&queues->waiting, &job->node);
        queues->waiting_count += !job->is_cleanup;
    } else {
        err = start(job, queues->context->loop);
    }
    if (!err)
        ref_hold(&queues->context->ref);
    return err;
}

bool disk_job_cancel(struct disk_job *job)
{
    if (job->waits_for_lane)
        stop_waiting(job);
    else if (job_cancel(job->job.loop, &job->job))
        leave_lane(job);
    else
        return false;
    ref_drop(&job->queues->context->ref);
    return true;
}
