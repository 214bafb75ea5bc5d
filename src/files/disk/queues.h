/* Pool jobs, queued so that a mount that hangs cannot take every thread. A lane is the queue of one
 * mount, and may use half the threads; all lanes together leave a quarter for local disks. */
#pragma once

#include "base/clock.h"
#include "files/disk/context.h"
#include "files/disk/mounts.h"

/* A disk that takes longer than this is taken to have hung. */
#define DISK_TIMEOUT (15 * NS_PER_S)

enum { NO_LANE = 0 }; /* for work that is known to stay on a local disk */

/* Jobs that may run for seconds queue apart from the others on their disk, in a lane that may use a
 * quarter of the threads. Its number is even, where a mount's is odd. */
static inline uint64_t long_job_lane(uint64_t lane)
{
    return lane << 2 | 2;
}

struct disk_queues {
    struct files_context *context;
    struct list running, waiting; /* the jobs that are in a lane */
    size_t waiting_count;
};

struct disk_job;

struct disk_job_kind {
    const char *name;
    void (*work)(struct disk_job *job); /* on the pool */
    void (*done)(struct disk_job *job); /* in poll; may free or resubmit the job */
};

struct disk_job {
    struct job job;
    struct list node;
    const struct disk_job_kind *kind;
    struct disk_queues *queues;
    uint64_t lane;
    _Atomic uint64_t moved_at; /* when it went to the pool, or last showed progress there */
    struct mount *mount; /* optional, and set by the caller: where it counts as a busy thread */
    bool is_cleanup;     /* set by the caller: it takes no place from a lookup in a full queue */
    bool waits_for_lane;
};

void disk_queues_init(struct disk_queues *queues, struct files_context *context);
/* Whether a job in that lane would have to wait for others. */
bool disk_lane_is_full(const struct disk_queues *queues, uint64_t lane);
/* Whether new work is welcome: 0, -EBUSY if the queue is full, or -ETIMEDOUT if the lane hangs. */
int disk_job_admit(const struct disk_queues *queues, uint64_t lane);
/* Returns 0 or -EAGAIN. */
int disk_job_submit(struct disk_queues *queues, struct disk_job *job,
                    const struct disk_job_kind *kind, uint64_t lane);
/* Whether it has not moved since before `cutoff`, or waits behind jobs of which none has. */
bool disk_job_is_stuck(const struct disk_job *job, uint64_t cutoff);
/* Returns true if the job had not started: then neither of its callbacks runs. */
bool disk_job_cancel(struct disk_job *job);

/* For a `work` of many calls, so that it is not taken to hang while its disk answers. */
static inline void disk_job_note_progress(struct disk_job *job)
{
    job->moved_at = clock_now();
}

/* For `done`. */
static inline uint64_t disk_job_run_time(const struct disk_job *job)
{
    return job->job.finished_at - job->job.started_at;
}
