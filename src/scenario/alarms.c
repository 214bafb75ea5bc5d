#include "scenario/alarms.h"

#include <errno.h>

static size_t heap_size(const struct alarms *alarms)
{
    return alarms->heap.length / sizeof(struct alarm *);
}

static struct alarm **slot(const struct alarms *alarms, size_t position)
{
    return (struct alarm **)(void *)alarms->heap.data + position - 1;
}

static bool comes_before(const struct alarm *a, const struct alarm *b)
{
    return a->due != b->due ? a->due < b->due : a->id < b->id;
}

static void place(struct alarms *alarms, struct alarm *alarm, size_t position)
{
    *slot(alarms, position) = alarm;
    alarm->position = position;
}

/* Finds the alarm's place, starting from the hole at `at`. */
static void sift(struct alarms *alarms, struct alarm *alarm, size_t at)
{
    for (; at > 1 && comes_before(alarm, *slot(alarms, at / 2)); at /= 2)
        place(alarms, *slot(alarms, at / 2), at);
    for (size_t child; (child = 2 * at) <= heap_size(alarms); at = child) {
        if (child < heap_size(alarms) &&
            comes_before(*slot(alarms, child + 1), *slot(alarms, child)))
            child++;
        if (!comes_before(*slot(alarms, child), alarm))
            break;
        place(alarms, *slot(alarms, child), at);
    }
    place(alarms, alarm, at);
}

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
    if (run->stopped || heap_size(alarms) == 0)
        return;
    uint64_t due = (*slot(alarms, 1))->due;
    if (alarms->rings_at && alarms->rings_at <= due)
        return;
    silence(alarms);
    alarms->rings_at = due;
    uint64_t now = clock_now();
    if (due <= now) {
        task_queue(run->loop, QUEUE_BEFORE_TIMERS, &alarms->overdue);
        return;
    }
    uint32_t ms = (uint32_t)((due + NS_PER_MS - 1) / NS_PER_MS - now / NS_PER_MS);
    run_check(run,
              ph_set_timeout(run->loop, "scenario setTimeout", ms, ring, alarms, &alarms->timer));
}

void alarm_set(struct alarms *alarms, struct alarm *alarm, uint64_t due)
{
    if (!alarm->position && !buffer_append(&alarms->heap, (struct span){(const char *)&alarm,
                                                                        sizeof(struct alarm *)})) {
        run_check(alarms->run, -ENOMEM);
        return;
    }
    alarm->due = due;
    alarm->id = ++alarms->last_id;
    sift(alarms, alarm, alarm->position ? alarm->position : heap_size(alarms));
    alarms_wake(alarms);
}

void alarm_stop(struct alarms *alarms, struct alarm *alarm)
{
    if (!alarm->position)
        return;
    struct alarm *last = *slot(alarms, heap_size(alarms));
    alarms->heap.length -= sizeof(struct alarm *);
    if (last != alarm)
        sift(alarms, last, alarm->position);
    alarm->position = 0;
}

struct alarm *alarms_take(struct alarms *alarms, uint64_t now)
{
    struct alarm *first = heap_size(alarms) ? *slot(alarms, 1) : NULL;
    if (!first || first->due > now)
        return NULL;
    alarm_stop(alarms, first);
    return first;
}

void alarms_init(struct alarms *alarms, struct run *run, void (*on_ring)(struct run *run))
{
    *alarms = (struct alarms){.run = run, .ring = on_ring, .rang_in = UINT64_MAX};
    task_init(&alarms->overdue, "scenario setTimeout", ring_overdue);
}

void alarms_destroy(struct alarms *alarms)
{
    silence(alarms);
    buffer_free(&alarms->heap);
}
