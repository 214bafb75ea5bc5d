#include "observe/system/system.h"

#include "base/bounds.h"
#include "loop/meter/read.h"
#include "loop/task.h"
#include "observe/system/cgroup.h"
#include "observe/system/freezes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { THROTTLE_READINGS = 64 };

/* Threads are not all frozen and thawed at the same instant. */
#define FREEZE_SLACK (20 * NS_PER_MS)

struct watched_thread {
    pid_t id;
    struct worker_times last, total;
};

struct system_view {
    ph_loop **loops;
    size_t count;
    struct freezes *freezes;
    struct cpu_group *cpu_group;
    struct throttle_reading {
        uint64_t at, ns;
    } readings[THROTTLE_READINGS]; /* a ring */
    size_t reading_count;
    struct watched_thread threads[];
};

static struct throttling read_throttling(struct system_view *view)
{
    struct throttling throttling = cpu_group_throttling(view->cpu_group);
    view->readings[view->reading_count++ % THROTTLE_READINGS] =
        (struct throttle_reading){clock_now(), throttling.ns};
    return throttling;
}

int system_view_new(ph_loop *const *loops, size_t count, struct system_view **view)
{
    struct system_view *made = calloc(1, sizeof *made + count * sizeof *made->threads);
    if (!made)
        return -ENOMEM;
    made->loops = calloc(count, sizeof(ph_loop *));
    made->cpu_group = cpu_group_new("");
    int err = made->loops && made->cpu_group ? freezes_start(&made->freezes) : -ENOMEM;
    if (err) {
        system_view_free(made);
        return err;
    }
    for (; made->count < count; made->count++) {
        made->loops[made->count] = loops[made->count];
        loop_meter(loops[made->count])->stalls.counted_when_taken = true;
        system_view_worker(made, made->count);
        made->threads[made->count].total = (struct worker_times){0};
    }
    read_throttling(made);
    *view = made;
    return 0;
}

void system_view_free(struct system_view *view)
{
    if (!view)
        return;
    for (size_t i = 0; i < view->count; i++)
        loop_meter(view->loops[i])->stalls.counted_when_taken = false;
    freezes_stop(view->freezes);
    cpu_group_free(view->cpu_group);
    free(view->loops);
    free(view);
}

void system_view_read(struct system_view *view, struct system_reading *reading)
{
    reading->quota = cpu_group_refresh(view->cpu_group);
    struct throttling throttling = read_throttling(view);
    reading->throttled_ns = throttling.ns;
    reading->throttled_periods = throttling.periods;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    reading->major_faults = (uint64_t)usage.ru_majflt;
    reading->frozen_ns = freezes_total(view->freezes);
    reading->listener_count =
        listen_queues_read(view->loops, view->count, reading->listeners, SYSTEM_LISTENERS_MAX);
}

struct worker_times system_view_worker(struct system_view *view, size_t worker)
{
    struct watched_thread *thread = &view->threads[worker];
    pid_t id = loop_meter(view->loops[worker])->stalls.thread_id;
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/schedstat", id);
    int fd = id ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct worker_times now;
    if (schedstat_read(fd, &now.cpu_ns, &now.run_queue_ns)) {
        struct worker_times last = id == thread->id ? thread->last : (struct worker_times){0};
        thread->total.cpu_ns += ns_between(last.cpu_ns, now.cpu_ns);
        thread->total.run_queue_ns += ns_between(last.run_queue_ns, now.run_queue_ns);
        thread->id = id;
        thread->last = now;
    }
    if (fd >= 0)
        close(fd);
    return thread->total;
}

/* Counted from the last reading before `start`, or else from the oldest. */
static uint64_t throttled_since(struct system_view *view, uint64_t start)
{
    const struct throttle_reading *reading = NULL;
    for (size_t age = 1; age <= smaller(THROTTLE_READINGS, view->reading_count); age++) {
        reading = &view->readings[(view->reading_count - age) % THROTTLE_READINGS];
        if (reading->at <= start)
            break;
    }
    uint64_t before = reading ? reading->ns : 0;
    cpu_group_refresh(view->cpu_group);
    return read_throttling(view).ns - before;
}

/* A turn cannot begin during a freeze, so it holds the whole of one or none of it. The events that
 * a sleeping loop misses may arrive at any time in one. */
static uint64_t frozen_during(struct system_view *view, const struct stall *stall)
{
    bool in_wait = strcmp(stall->callback, STALL_IN_WAIT) == 0;
    return freezes_between(view->freezes, stall->start, stall->start + stall->duration,
                           in_wait ? UINT64_MAX : stall->duration + FREEZE_SLACK);
}

bool system_view_take_stall(struct system_view *view, size_t worker, struct stall *stall)
{
    struct meter *meter = loop_meter(view->loops[worker]);
    if (!meter_take_stall(meter, stall))
        return false;
    stall_explain(stall, throttled_since(view, stall->start), frozen_during(view, stall),
                  counter_get(&meter->stalls.threshold));
    if (!stall->counted)
        stall_count(&meter->stalls, stall);
    return true;
}
