/* What the kernel knows about the process and its loops, which a loop cannot see from inside. All
 * calls on one view are for one thread at a time. None of them wakes a loop. */
#pragma once

#include "loop/meter/stall.h"
#include "net/listen_queue.h"

enum { SYSTEM_LISTENERS_MAX = 64 };

/* Times and counts are since the view was made, and 0 where the kernel does not tell. */
struct system_reading {
    uint64_t quota;                           /* 1000 is one whole CPU; 0 for none */
    uint64_t throttled_ns, throttled_periods; /* the time is summed over CPUs */
    uint64_t major_faults;                    /* since the process started */
    uint64_t frozen_ns;                       /* by SIGSTOP, or the cgroup's freezer */
    size_t listener_count;
    struct listen_queue listeners[SYSTEM_LISTENERS_MAX];
};

/* Of the thread that runs a loop. Time under a CPU quota is run-queue time too. */
struct worker_times {
    uint64_t cpu_ns, run_queue_ns;
};

struct system_view;

/* The loops must outlive the view. Returns 0 or -errno. */
int system_view_new(ph_loop *const *loops, size_t count, struct system_view **view);
/* NULL is allowed. */
void system_view_free(struct system_view *view);

/* Call it at least once a second: stalls are explained by what has changed since. */
void system_view_read(struct system_view *view, struct system_reading *reading);
struct worker_times system_view_worker(struct system_view *view, size_t worker);

/* In place of meter_take_stall. It tells a quota from other processes and a freeze from a blocking
 * call, and only then counts the stall under its cause. */
bool system_view_take_stall(struct system_view *view, size_t worker, struct stall *stall);
