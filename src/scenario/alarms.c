#include "scenario/alarms.h"

#include <errno.h>

static void silence(struct alarms *alarms)
{
    if (alarms->timer)
        ph_timer_clear(alarms->timer);
    ph_timer_release(alarms->timer);
    alarms->timer = NULL;
    task_cancel(&alarms->overdue);
    alarms->rings_at = 0;
}

static void ring(void *arg)
{
    struct alarms *alarms = arg;
    uint64_t iteration = ph_loop_iteration(alarms->run->loop);
    silence(alarms);
    if (alarms->rang_in == iteration) {
        alarms_wake(alarms);
    } else if (run_continues(alarms->run)) {
        alarms->rang_in = iteration;
        alarms->ring(alarms->run);
    }
}

static void ring_overdue(struct task *task)
{
    ring(container_of(task, struct alarms, overdue));
}

/* A wake-up that is set stays, even if its alarm has gone: ringing early does no harm. */
void alarms_wake(struct alarms *alarms)
{
    struct run *run = alarms->run;
    if (run->stopped || !heap_first(&alarms->heap))
        return;
    uint64_t due = heap_first(&alarms->heap)->due;
    if (alarms->rings_at && alarms->rings_at <= due)
        return;
    silence(alarms);
    alarms->rings_at = due;
    uint64_t now = clock_now();
    if (due <= now) {
        /* The top level runs from that queue, and its timers must not miss the first pass. */
        if (list_linked(&run->check.node))
            task_run_last(run->loop, &alarms->overdue);
        else
            task_queue(run->loop, QUEUE_BEFORE_TIMERS, &alarms->overdue);
        return;
    }
    uint32_t ms = (uint32_t)((due + NS_PER_MS - 1) / NS_PER_MS - now / NS_PER_MS);
    run_check(run,
              ph_set_timeout(run->loop, "scenario setTimeout", ms, ring, alarms, &alarms->timer));
}

void alarm_set(struct alarms *alarms, struct alarm *alarm, uint64_t due)
{
    if (!heap_reserve(&alarms->heap, alarms->heap.count + 1)) {
        run_check(alarms->run, -ENOMEM);
        return;
    }
    heap_set(&alarms->heap, &alarm->deadline, due);
    alarms_wake(alarms);
}

void alarm_stop(struct alarms *alarms, struct alarm *alarm)
{
    heap_remove(&alarms->heap, &alarm->deadline);
}

struct alarm *alarms_take(struct alarms *alarms, uint64_t now)
{
    struct heap_node *first = heap_first(&alarms->heap);
    if (!first || first->due > now)
        return NULL;
    heap_remove(&alarms->heap, first);
    return container_of(first, struct alarm, deadline);
}

void alarms_init(struct alarms *alarms, struct run *run, void (*on_ring)(struct run *run))
{
    *alarms = (struct alarms){.run = run, .ring = on_ring, .rang_in = UINT64_MAX};
    task_init(&alarms->overdue, "scenario setTimeout", ring_overdue);
}

void alarms_destroy(struct alarms *alarms)
{
    silence(alarms);
    heap_free(&alarms->heap);
}
