/* Timers as Node keeps them: one FIFO list per delay, and a heap of lists. Times are whole ms. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

/* Lives as long as any timer has its delay, so arming a timer never allocates. Where Node deletes
 * a list, this one only leaves the heap. */
struct timer_list {
    uint32_t delay;
    struct table_node by_delay;
    struct list node; /* among all lists */
    struct heap_node expiry;
    struct list timers;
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

static void free_list_if_unused(struct timers *timers, struct timer_list *list)
{
    if (list->users > 0 || list->expiry.position)
        return;
    table_remove(&timers->by_delay, &list->by_delay);
    list_remove(&list->node);
    free(list);
}

static void unschedule_if_empty(struct timers *timers, struct timer_list *list)
{
    if (list_empty(&list->timers))
        heap_remove(&timers->heap, &list->expiry);
}

static struct span key_of(const uint32_t *delay)
{
    return (struct span){(const char *)delay, sizeof *delay};
}

static struct timer_list *use_list(struct timers *timers, uint32_t ms)
{
    uint32_t delay = ms ? ms : 1;
    struct table_node *found = table_find(&timers->by_delay, NULL, key_of(&delay));
    if (found) {
        struct timer_list *list = container_of(found, struct timer_list, by_delay);
        list->users++;
        return list;
    }
    bool has_room = heap_reserve(&timers->heap, timers->by_delay.count + 1);
    struct timer_list *list = has_room ? malloc(sizeof *list) : NULL;
    if (!list)
        return NULL;
    *list = (struct timer_list){.delay = delay, .by_delay.name = key_of(&list->delay), .users = 1};
    list_init(&list->timers);
    list_append(&timers->lists, &list->node);
    table_insert(&timers->by_delay, &list->by_delay);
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
    if (!timer->list->expiry.position)
        heap_set(&timer->loop->timers.heap, &timer->list->expiry, start + timer->list->delay);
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
    if (!list->expiry.position || list->expiry.due * NS_PER_MS > timers->phase_now)
        return NULL;
    ph_timer *first = container_of(list->timers.next, ph_timer, task.node);
    uint64_t due = first->start + list->delay;
    if (due * NS_PER_MS <= timers->phase_now)
        return first;
    heap_set(&timers->heap, &list->expiry, due);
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
    return timers->heap.count ? heap_first(&timers->heap)->due * NS_PER_MS : NEVER;
}

/* A list stays first in the heap until it has run all its due timers, as Node's does. */
void timers_run(ph_loop *loop, uint64_t now)
{
    struct timers *timers = &loop->timers;
    timers->phase_now = now;
    while (timers_deadline(timers) <= now) {
        struct timer_list *list =
            container_of(heap_first(&timers->heap), struct timer_list, expiry);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a list is freed only once off the heap */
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

void timers_init(struct timers *timers)
{
    table_init(&timers->by_delay);
    list_init(&timers->lists);
    list_init(&timers->disarmed);
}

void timers_destroy(struct timers *timers)
{
    free_timers(&timers->disarmed);
    list_each (node, &timers->lists) {
        struct timer_list *list = container_of(node, struct timer_list, node);
        free_timers(&list->timers);
        free(list);
    }
    table_destroy(&timers->by_delay);
    heap_free(&timers->heap);
}

static int start_timer(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                       ph_timer **timer, bool repeats)
{
    ph_timer *made = malloc(sizeof *made);
    struct timer_list *list = made ? use_list(&loop->timers, ms) : NULL;
    if (!list) {
        free(made);
        return -ENOMEM;
    }
    *made = (ph_timer){.loop = loop,
                       .list = list,
                       .fn = fn,
                       .arg = arg,
                       .repeats = repeats,
                       .held = timer != NULL,
                       .referenced = true};
    task_init(&made->task, name, run_timer);
    arm(made, now_ms());
    if (timer)
        *timer = made;
    return 0;
}

int ph_set_timeout(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                   ph_timer **timer)
{
    return start_timer(loop, name, ms, fn, arg, timer, false);
}

int ph_set_interval(ph_loop *loop, const char *name, uint32_t ms, ph_fn *fn, void *arg,
                    ph_timer **timer)
{
    return start_timer(loop, name, ms, fn, arg, timer, true);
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
