/* The loop's state, for the files of src/loop. Other folders use task.h. */
#pragma once

#include "base/heap.h"
#include "base/table.h"
#include "loop/meter/meter.h"
#include "loop/task.h"

#include <pthread.h>
#include <semaphore.h>

#define NEVER UINT64_MAX

struct poller {
    struct event_base *base;
    struct event wake, alarm;
    int wake_fd, alarm_fd;
    uint64_t alarm_at;
    uint64_t looked_at, looked_before; /* when the last two waits ended */
    uint64_t arrival_estimate;
    struct loop_gap last_gap;
    unsigned late_passes, very_late_passes; /* how many more may report events from such a gap */
    pthread_mutex_t lock;                   /* guards `posted` */
    struct list posted;
    _Atomic unsigned wakers; /* threads that have posted a task, and still need wake_fd */
};

struct timers {
    struct heap heap; /* of lists, by their first expiry */
    struct table by_delay;
    struct list lists;
    uint64_t phase_now;   /* the one clock reading of the running timers phase */
    struct list disarmed; /* so that ph_loop_free finds every timer */
};

struct pool {
    pthread_mutex_t lock;
    sem_t wake_ups;
    struct list queue;
    unsigned numbered, sleepers;
    bool waking; /* a thread has been woken, and has yet to look at the queue */
    bool stopping;
    /* The rest belongs to the loop's thread. */
    pthread_t *threads;
    unsigned thread_count, thread_limit;
    size_t unfinished;
};

struct ph_loop {
    struct meter *meter;
    uint64_t now;               /* read after each callback, and around each wait */
    _Atomic uint64_t busy_from; /* when this turn began, or when this sleep must end */
    uint64_t iterations;
    struct list queues[QUEUE_COUNT];
    struct list batch; /* detached from a queue, and being run */
    struct list immediates, spent_immediates, idle_hooks, prepare_hooks, watches;
    size_t refs;           /* what keeps the loop alive, besides queued tasks */
    size_t immediate_refs; /* what keeps it awake, besides those and idle hooks */
    ph_phase phase;
    bool running, stopping;
    struct timers timers;
    struct poller poller;
    struct pool pool;
    struct attachment *attachments;
};

static inline struct task *task_of(struct list *node)
{
    return container_of(node, struct task, node);
}

static inline uint64_t loop_update_clock(ph_loop *loop)
{
    return loop->now = clock_now();
}

/* Runs one callback of the current phase, then drains. */
void loop_run_task(ph_loop *loop, struct task *task);

/* Makes `*held`, one object's share of a count, equal `wanted`. */
static inline void count_share(size_t *count, bool *held, bool wanted)
{
    *count += (size_t)wanted - (size_t)*held;
    *held = wanted;
}

int poller_init(ph_loop *loop);
void poller_destroy(struct poller *poller);
/* Asks the kernel once, and queues for poll what is ready. A deadline of 0 does not sleep. */
int poller_wait(ph_loop *loop, uint64_t deadline);

void timers_init(struct timers *timers);
/* When the earliest timer is due, or NEVER. */
uint64_t timers_deadline(const struct timers *timers);
void timers_run(ph_loop *loop, uint64_t now);
void timers_destroy(struct timers *timers);

void watches_destroy(ph_loop *loop);

void pool_init(struct pool *pool, unsigned thread_limit);
void pool_destroy(struct pool *pool);

/* These free a task that will never run, if it is of a kind that their file allocates. */
bool call_discard(struct task *task);
bool hook_discard(struct task *task);
bool immediate_discard(struct task *task);
bool job_discard(struct task *task);
bool work_discard(struct task *task);
