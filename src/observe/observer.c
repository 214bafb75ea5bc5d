#include "observe/observer.h"

#include "base/bounds.h"
#include "base/whole_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { STATUS_BYTES_MAX = 1 << 20 };

/* A shorter stall ends soon enough to be recorded whole. */
#define RECORDED_IN_PROGRESS (500 * NS_PER_MS)

int observer_init(struct observer *observer, ph_loop *own_loop, ph_loop *const *loops, size_t count)
{
    observer->workers = calloc(count, sizeof *observer->workers);
    if (!observer->workers)
        return -ENOMEM;
    observer->worker_count = count;
    for (size_t i = 0; i < count; i++)
        observer->workers[i].loop = loops[i];
    observer->start_time = clock_read(CLOCK_REALTIME);
    observer->started_at = clock_now();
    counter_set(&observer->unhealthy_after, NS_PER_S);
    int err = system_view_new(loops, count, &observer->system);
    if (err)
        return err;
    int64_t started = (int64_t)(observer->start_time / NS_PER_MS);
    observer->history = observer->stalls.history = history_new(own_loop, count, started);
    observer->sampler =
        sampler_new(observer->workers, count, observer->system, observer->history, started);
    return observer->history && observer->sampler ? 0 : -ENOMEM;
}

void observer_detach(struct observer *observer)
{
    stacks_stop(atomic_exchange(&observer->stalls.stacks, NULL));
    system_view_free(observer->system);
    observer->system = NULL;
}

void observer_destroy(struct observer *observer)
{
    observer_detach(observer);
    sampler_free(observer->sampler);
    history_free(observer->history);
    for (size_t i = 0; i < observer->worker_count; i++)
        series_destroy(&observer->workers[i]);
    free(observer->workers);
    recent_stalls_destroy(&observer->stalls);
}

void observer_refresh(struct observer *observer)
{
    for (size_t i = 0; i < observer->worker_count; i++)
        series_refresh(&observer->workers[i], clock_now());
}

void observer_tick(struct observer *observer)
{
    observer->tick_times[observer->workers[0].ticks % WINDOW_SECONDS_MAX] =
        clock_read(CLOCK_REALTIME);
    observer_refresh(observer);
    for (size_t i = 0; i < observer->worker_count; i++)
        series_tick(&observer->workers[i], &observer->scratch);
}

/* Tells the sampler only of the time that it has not heard of. */
static void add_stall(struct observer *observer, size_t worker, const struct stall *stall,
                      bool in_progress)
{
    const struct kept_stall *known =
        recent_stalls_in_progress(&observer->stalls, worker, stall->start);
    sampler_note_stall(observer->sampler, worker, stall,
                       ns_between(known ? known->stall.duration : 0, stall->duration));
    recent_stalls_add(&observer->stalls, worker, observer_meter(observer, worker), stall,
                      in_progress);
}

bool observer_collect_stalls(struct observer *observer, uint64_t now)
{
    if (history_is_opening(observer->history) && now != UINT64_MAX)
        return true;
    struct stall stall;
    for (size_t i = 0; i < observer->worker_count; i++)
        for (int taken = 0;
             taken < STALL_QUEUE_LENGTH && system_view_take_stall(observer->system, i, &stall);
             taken++)
            add_stall(observer, i, &stall, false);
    return recent_stalls_settle(&observer->stalls, now);
}

/* The kernel adds to a thread's run-queue time only when the wait is over. */
static bool is_runnable(const struct meter *meter)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", meter->stalls.thread_id);
    struct buffer status = {0};
    bool runnable = read_whole_file(path, STATUS_BYTES_MAX, &status) == 0 && status.length &&
                    strstr(status.data, "\nState:\tR");
    buffer_free(&status);
    return runnable;
}

/* A stuck worker cannot report, and may never do so. What it has used since the last sample says
 * whether it computes, sleeps or waits for a CPU. */
static void look_at_stuck_worker(struct observer *observer, size_t worker)
{
    const struct meter *meter = observer_meter(observer, worker);
    uint64_t now = clock_now();
    struct stall stall = {.start = counter_get(&meter->busy_since)};
    const char *callback = meter_running(meter);
    unsigned account = meter->account;
    stall.duration = stall.start ? ns_between(stall.start, now) : 0;
    if (stall.duration < larger(RECORDED_IN_PROGRESS, observer_threshold(observer)) || !callback ||
        account == ACCOUNT_WAIT)
        return;
    stall.callback = callback;
    stall.phase = (ph_phase)account;
    stall.callbacks = 1;
    stall.callback_ns = stall.slowest_ns = stall.phase_ns[account] = stall.duration;
    stall.request = meter_running_request(meter);

    struct worker_times times = sampler_times_since(observer->sampler, worker);
    double scale = (double)stall.duration /
                   (double)smaller(stall.duration, now - sampler_last_at(observer->sampler) + 1);
    stall.cause = stall_apportion(
        stall.duration, (uint64_t)((double)times.cpu_ns * scale),
        is_runnable(meter) ? stall.duration : (uint64_t)((double)times.run_queue_ns * scale),
        observer_threshold(observer), stall.cause_ns);
    add_stall(observer, worker, &stall, true);
}

void observer_sample(struct observer *observer, uint64_t least_age)
{
    uint64_t age = clock_now() - sampler_last_at(observer->sampler);
    if (age < least_age)
        return;
    observer_collect_stalls(observer, clock_now());
    /* After a freeze, every busy worker looks stuck until it has run again. */
    bool on_time = age < NS_PER_S + RECORDED_IN_PROGRESS && !history_is_opening(observer->history);
    for (size_t i = 0; on_time && i < observer->worker_count; i++)
        look_at_stuck_worker(observer, i);
    observer_refresh(observer);
    sampler_take(observer->sampler, &observer->scratch);
}

void observer_total(struct observer *observer, uint64_t length)
{
    memset(&observer->total, 0, sizeof observer->total);
    for (size_t i = 0; i < observer->worker_count; i++)
        series_add_to(&observer->workers[i], length, &observer->total);
}

size_t observer_unhealthy_worker(const struct observer *observer)
{
    uint64_t limit = counter_get(&observer->unhealthy_after);
    size_t worker = 0;
    while (worker < observer->worker_count &&
           meter_stuck_for(observer_meter(observer, worker)) < limit)
        worker++;
    return worker;
}
