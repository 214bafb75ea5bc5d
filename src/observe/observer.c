#include "observe/observer.h"

#include <errno.h>
#include <stdlib.h>

int observer_init(struct observer *observer, ph_loop *const *loops, size_t count)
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
    return 0;
}

void observer_destroy(struct observer *observer)
{
    for (size_t i = 0; i < observer->worker_count; i++)
        series_destroy(&observer->workers[i]);
    free(observer->workers);
    stall_history_destroy(&observer->history);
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

bool observer_collect_stalls(struct observer *observer, uint64_t now)
{
    struct stall stall;
    for (size_t i = 0; i < observer->worker_count; i++) {
        struct meter *meter = observer_meter(observer, i);
        for (int taken = 0; taken < STALL_QUEUE_LENGTH && meter_take_stall(meter, &stall); taken++)
            stall_history_add(&observer->history, i, meter, &stall);
    }
    return stall_history_settle(&observer->history, now);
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
