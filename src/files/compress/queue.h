/* The compressor's threads, and the CPU time that they may take. Any thread.
 *
 * Each queue has one thread, which starts when there is work and ends soon after it. They are
 * apart so that a small file never waits behind a large one, a local file behind a mount that
 * hangs, or a visitor behind background work. */
#pragma once

#include "base/list.h"
#include "files/compress/compress.h"

enum work_queue { WORK_SMALL, WORK_LARGE, WORK_SLOW, WORK_BACKGROUND, WORK_QUEUE_COUNT };

struct compress_job {
    struct list node;
    const char *name;
    enum work_queue queue;
    uint64_t size; /* of its input */
    void (*run)(struct compress_job *job);
    void (*release)(struct compress_job *job);
    uint64_t charged_cpu;
};

void queues_configure(const struct compress_limits *limits);

/* False if the queue is long, or a visitor would have to wait for CPU time. */
bool queue_admits(enum work_queue queue, uint64_t size);
/* Runs the job, then releases it. Returns 0, or -errno with neither done. */
int queue_submit(struct compress_job *job);
/* Whether the job's CPU time is used up, as it may be by those that were admitted with it. */
bool queue_is_overdrawn(const struct compress_job *job);
/* For a running job, between pieces of work: sleeps while the CPU time is overdrawn. */
void queue_pace(struct compress_job *job);

uint64_t queues_cpu_ns(void);
