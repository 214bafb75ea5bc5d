/* The loop's parts that other folders embed in their own structures, so that queueing allocates
 * nothing and cannot fail. Everything here is for the loop's thread, unless it says otherwise. */
#pragma once

#include "base/list.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <phased/loop.h>

/* A named callback that is on at most one queue. It is unlinked before it runs. */
struct task;
typedef void task_fn(struct task *task);
struct task {
    struct list node;
    const char *name;
    task_fn *run;
};

enum task_queue {
    QUEUE_PENDING,
    QUEUE_POLL,          /* in the next poll phase, which will not sleep */
    QUEUE_OUTPUT,        /* in check, after the immediates */
    QUEUE_CLOSE,         /* last queued runs first */
    QUEUE_BEFORE_TIMERS, /* once, just before the next timers phase */
    QUEUE_TICK,
    QUEUE_MICROTASK,
    QUEUE_DRAINED, /* when a drain finds both tick queues empty */
    QUEUE_COUNT
};

static inline void task_init(struct task *task, const char *name, task_fn *run)
{
    list_init(&task->node);
    task->name = name;
    task->run = run;
}

/* A queued task keeps the loop alive and awake. Queueing it again does nothing. */
void task_queue(ph_loop *loop, enum task_queue queue, struct task *task);

static inline void task_cancel(struct task *task)
{
    list_remove(&task->node);
}

/* From a task of QUEUE_POLL or QUEUE_BEFORE_TIMERS: run this one in the same pass, after all that
 * are waiting, or before them. If it is queued already, these do nothing. */
void task_run_last(ph_loop *loop, struct task *task);
void task_run_next(ph_loop *loop, struct task *task);

/* Any thread: run the task in poll. It cannot be cancelled or posted again until it runs. */
void task_post(ph_loop *loop, struct task *task);

/* Runs its task in poll when a descriptor is ready. It does not keep the loop alive. */
struct watcher {
    struct task task;
    ph_loop *loop;
    struct event event;
    /* Optional, and set after watcher_init: called in place of queueing the task, while the loop
     * collects events. It may only take note, and queue tasks for QUEUE_POLL. */
    void (*on_ready)(struct watcher *watcher);
    short ready; /* the EV_ bits seen so far; the owner clears them */
    bool active;
};

void watcher_init(struct watcher *watcher, ph_loop *loop, const char *name, task_fn *run);
/* Watches for libevent's `events`, in place of any before. Returns 0 or -errno. */
int watcher_start(struct watcher *watcher, int fd, short events);
/* Also cancels the task. Call it before closing the descriptor. */
void watcher_stop(struct watcher *watcher);

/* Pool work. `done.name` also labels the job's wait and run times. */
struct job {
    struct task done; /* runs in poll */
    void (*work)(struct job *job);
    task_fn *on_done;
    void (*discard)(struct job *job); /* optional, set after job_submit: for ph_loop_free */
    ph_loop *loop;
    uint64_t queued_at, started_at, finished_at; /* valid in `done` */
    unsigned thread;                             /* which of the pool's threads ran it */
    bool taken;                                  /* by a thread; under the pool's lock */
};

/* Returns 0, or -EAGAIN if the pool has no thread and cannot start one. */
int job_submit(ph_loop *loop, struct job *job, const char *name, void (*work)(struct job *),
               task_fn *done);
/* Returns true if the job had not started: then neither of its callbacks runs. */
bool job_cancel(ph_loop *loop, struct job *job);
/* The most threads that the pool will start. */
unsigned pool_size(const ph_loop *loop);
/* Jobs submitted whose `done` has not run, beyond the number of pool threads. */
size_t pool_backlog(const ph_loop *loop);

struct pool_load {
    uint64_t threads, running, queued;
};

/* Any thread. */
struct pool_load loop_pool_load(const ph_loop *loop);

/* Restarts the timer with another delay, or with the old one if memory is short. */
void timer_restart(ph_timer *timer, uint32_t ms);
/* Disarms the timer. Unlike ph_timer_clear, it may be restarted. */
void timer_stop(ph_timer *timer);

/* State that a layer above keeps once per loop. Its `destroy` function runs when the loop is freed,
 * latest attached first, and is also the key by which the layer finds it. */
struct attachment;
typedef void attachment_fn(struct attachment *attachment);
struct attachment {
    struct attachment *next;
    attachment_fn *destroy;
};

void loop_attach(ph_loop *loop, struct attachment *attachment, attachment_fn *destroy);
/* Returns NULL if there is none yet. */
struct attachment *loop_attachment(const ph_loop *loop, attachment_fn *destroy);

/* When the running callback began, by the monotonic clock. Deadlines and freshness go by this. */
uint64_t loop_now(const ph_loop *loop);

/* Whether the events of this poll pass may have waited 2 ms or more for the loop: after a long
 * turn, a long callback in this one, or a long sleep, in which the process may have been stopped.
 * Only the kernel can tell when such an event arrived. */
bool loop_may_be_late(const ph_loop *loop);
/* The same for 10 ms. */
bool loop_may_be_very_late(const ph_loop *loop);
/* When it is not late, this is the best estimate, and less than 2 ms off. */
uint64_t loop_arrival_estimate(const ph_loop *loop);

/* The latest such time between two looks at the kernel's events: a turn, then perhaps a sleep. */
struct loop_gap {
    uint64_t start, wait_start, end;
};

const struct loop_gap *loop_last_gap(const ph_loop *loop);

/* Any thread: how long the loop has been kept from its events so far; 0 while it waits for them. */
uint64_t loop_stuck_for(const ph_loop *loop);

/* Any thread. */
struct meter *loop_meter(ph_loop *loop);
