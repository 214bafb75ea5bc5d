/* Timers as Node keeps them: one FIFO list per delay, and a heap of lists. Times are whole ms. */
#include "loop/loop.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#define UNSCHEDULED SIZE_MAX

/* Lives as long as any timer has its delay, so arming a timer never allocates. Where Node deletes
 * a list, this one only leaves the heap. */
struct timer_list {
    uint32_t delay;
    struct list timers;
    uint64_t expiry, id;
    size_t heap_index;
    size_t users;
};

struct ph_timer {
    struct task task; /* on its list when armed, otherwise on timers.disarmed */
    ph_loop *loop;
    struct timer_list *list;
    ph_fn *fn;
    void *arg;
    uint64_t start;
    bool repeats, armed, running, cleared, held, referenced, keeps_alive;
};

static uint64_t now_ms(void)
{
    return clock_now() / NS_PER_MS;
}

static bool runs_before(const struct timer_list *a, const struct timer_list *b)
{
    return a->expiry != b->expiry ? a->expiry < b->expiry : a->id < b->id;
}

static void heap_put(struct timers *timers, size_t index, struct timer_list *list)
{
    timers->heap[index] = list;
    list->heap_index = index;
}

/* Places `list`, starting from the hole at `index`. */
static void heap_settle(struct timers *timers, size_t index, struct timer_list *list)
{
    struct timer_list **heap = timers->heap;
    for (; index > 0 && runs_before(list, heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap_put(timers, index, heap[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < timers->heap_size; index = child) {
        if (child + 1 < timers->heap_size && runs_before(heap[child + 1], heap[child]))
            child++;
        if (!runs_before(heap[child], list))
            break;
        heap_put(timers, index, heap[child]);
    }
    heap_put(timers, index, list);
}

static void schedule(struct timers *timers, struct timer_list *list, uint64_t expiry)
{
    list->expiry = expiry;
    list->id = timers->next_id++;
    size_t hole = list->heap_index == UNSCHEDULED ? timers->heap_size++ : list->heap_index;
    heap_settle(timers, hole, list);
}

static int compare_delays(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static void free_list_if_unused(struct timers *timers, struct timer_list *list)
{
    if (list->users > 0 || list->heap_index != UNSCHEDULED)
        return;
    tdelete(list, &timers->lists_by_delay, compare_delays);
    timers->list_count--;
    free(list);
}

static void unschedule_if_empty(struct timers *timers, struct timer_list *list)
{
    if (!list_empty(&list->timers) || list->heap_index == UNSCHEDULED)
        return;
    struct timer_list *last = timers->heap[--timers->heap_size];
    if (last != list)
        heap_settle(timers, list->heap_index, last);
    list->heap_index = UNSCHEDULED;
}

static bool reserve_heap_slot(struct timers *timers)
{
    if (timers->list_count < timers->heap_capacity)
        return true;
    size_t capacity = 2 * timers->heap_capacity + 8;
    struct timer_list **heap = reallocarray(timers->heap, capacity, sizeof(struct timer_list *));
    if (!heap)
        return false;
    timers->heap = heap;
    timers->heap_capacity = capacity;
    return true;
}

static struct timer_list *use_list(struct timers *timers, uint32_t ms)
{
    uint32_t delay = ms ? ms : 1;
    struct timer_list **found = tfind(&delay, &timers->lists_by_delay, compare_delays);
    if (found) {
        (*found)->users++;
        return *found;
    }
    struct timer_list *list = reserve_heap_slot(timers) ? malloc(sizeof *list) : NULL;
    if (!list)
        return NULL;
    *list = (struct timer_list){.delay = delay, .heap_index = UNSCHEDULED, .users = 1};
    list_init(&list->timers);
    if (!tsearch(list, &timers->lists_by_delay, compare_delays)) {
        free(list);
        return NULL;
    }
    timers->list_count++;
    return list;
}

static void leave_list(ph_timer *timer)
{
    timer->list->users--;
    free_list_if_unused(&timer->loop->timers, timer->list);
}

static void update_liveness(ph_timer *timer)
{
    count_share(&timer->loop->refs, &timer->keeps_alive, timer->armed && timer->referenced);
}

static void set_armed(ph_timer *timer, bool armed)
{
    list_remove(&timer->task.node);
    list_append(armed ? &timer->list->timers : &timer->loop->timers.disarmed, &timer->task.node);
    timer->armed = armed;
    update_liveness(timer);
}

static void arm(ph_timer *timer, uint64_t start)
{
    timer->start = start;
    set_armed(timer, true);
    if (timer->list->heap_index == UNSCHEDULED)
        schedule(&timer->loop->timers, timer->list, start + timer->list->delay);
}

static void free_if_finished(ph_timer *timer)
{
    if (timer->held || timer->armed || timer->running)
        return;
    list_remove(&timer->task.node);
    leave_list(timer);
    free(timer);
}

/* Returns the list's first timer if that is due. Otherwise reschedules the list, or deletes it. */
static ph_timer *next_due(struct timers *timers, struct timer_list *list)
{
    unschedule_if_empty(timers, list);
    if (list->heap_index == UNSCHEDULED || list->expiry * NS_PER_MS > timers->phase_now)
        return NULL;
    ph_timer *first = container_of(list->timers.next, ph_timer, task.node);
    uint64_t due = first->start + list->delay;
    if (due * NS_PER_MS <= timers->phase_now)
        return first;
    schedule(timers, list, due);
    return NULL;
}

static void run_timer(struct task *task)
{
    ph_timer *timer = container_of(task, ph_timer, task);
    uint64_t next_start = timer->repeats ? now_ms() : 0;
    set_armed(timer, false);
    timer->running = true;
    timer->fn(timer->arg);
    timer->running = false;
    if (timer->repeats && !timer->cleared)
        arm(timer, next_start);
    next_due(&timer->loop->timers, timer->list); /* before the drain changes the list, as in Node */
    free_if_finished(timer);
}

uint64_t timers_deadline(const struct timers *timers)
{
    return timers->heap_size ? timers->heap[0]->expiry * NS_PER_MS : NEVER;
}

/* A list stays first in the heap until it has run all its due timers, as Node's does. */
void timers_run(ph_loop *loop, uint64_t now)
{
    struct timers *timers = &loop->timers;
    timers->phase_now = now;
    while (timers_deadline(timers) <= now) {
        struct timer_list *list = timers->heap[0];
        ph_timer *timer = next_due(timers, list);
        if (timer) {
            meter_timer_due(loop->meter, (timer->start + list->delay) * NS_PER_MS);
            loop_run_task(loop, &timer->task);
        } else {
            free_list_if_unused(timers, list);
        }
    }
}

static void free_timers(struct list *head)
{
    list_each (node, head)
        free(container_of(node, ph_timer, task.node));
}

static void free_list_and_timers(void *list)
{
    free_timers(&((struct timer_list *)list)->timers);
    free(list);
}

void timers_destroy(struct timers *timers)
{
    free_timers(&timers->disarmed);
    tdestroy(timers->lists_by_delay, free_list_and_timers);
    free(timers->heap);
}

static int start_timer(ph_timer model, const char *name, uint32_t ms, ph_timer **timer)
{
    ph_timer *made = malloc(sizeof *made);
    model.list = made ? use_list(&model.loop->timers, ms) : NULL;
    if (!model.list) {
        free(made);
        return -ENOMEM;
    }
    *made = model;
    made->referenced = true;
    made->held = timer != NULL;
    task_init(&made->task, name, run_timer);
    arm(made, now_ms());
    if (timer)
        *timer = made;
    return 0;
}

int ph_set_timeout(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                   ph_timer **timer)
{
    return start_timer((ph_timer){.loop = loop, .fn = fn, .arg = arg}, name, ms, timer);
}

int ph_set_interval(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                    ph_timer **timer)
{
    ph_timer model = {.loop = loop, .fn = fn, .arg = arg, .repeats = true};
    return start_timer(model, name, ms, timer);
}

void ph_timer_clear(ph_timer *timer)
{
    bool live = !timer->cleared && (timer->armed || timer->running);
    timer->cleared = true;
    set_armed(timer, false);
    /* Node leaves an unref'd timer's empty list in the heap, which later timers can observe. */
    if (live && timer->referenced)
        unschedule_if_empty(&timer->loop->timers, timer->list);
}

void ph_timer_refresh(ph_timer *timer)
{
    if (!timer->cleared)
        arm(timer, now_ms());
}

void timer_stop(ph_timer *timer)
{
    set_armed(timer, false);
    unschedule_if_empty(&timer->loop->timers, timer->list);
}

void timer_restart(ph_timer *timer, uint32_t ms)
{
    timer_stop(timer);
    struct timer_list *list = use_list(&timer->loop->timers, ms);
    if (list) {
        leave_list(timer);
        timer->list = list;
    }
    ph_timer_refresh(timer);
}

void ph_timer_ref(ph_timer *timer)
{
    timer->referenced = true;
    update_liveness(timer);
}

void ph_timer_unref(ph_timer *timer)
{
    timer->referenced = false;
    update_liveness(timer);
}

void ph_timer_release(ph_timer *timer)
{
    if (!timer)
        return;
    timer->held = false;
    free_if_finished(timer);
}
