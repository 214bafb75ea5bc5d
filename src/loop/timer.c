/* Timers as Node keeps them: one FIFO list per delay, and a heap of lists. Times are whole ms. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

#define UNSCHEDULED SIZE_MAX

/* Lives as long as any timer has its delay, so arming a timer never allocates. Where Node deletes
 * a list, this one only leaves the heap. */
struct timer_list {
    uint32_t delay;
    struct timer_list *next; /* in its bucket */
    struct list timers;
    uint64_t id;
    size_t heap_index;
    size_t users;
};

/* The expiry is kept here, so that sifting need not visit the lists. */
struct heap_entry {
    uint64_t expiry;
    struct timer_list *list;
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

static bool runs_before(struct heap_entry a, struct heap_entry b)
{
    return a.expiry != b.expiry ? a.expiry < b.expiry : a.list->id < b.list->id;
}

static void heap_put(struct timers *timers, size_t index, struct heap_entry entry)
{
    timers->heap[index] = entry;
    entry.list->heap_index = index;
}

/* Places `entry`, starting from the hole at `index`. */
static void heap_settle(struct timers *timers, size_t index, struct heap_entry entry)
{
    struct heap_entry *heap = timers->heap;
    for (; index > 0 && runs_before(entry, heap[(index - 1) / 2]); index = (index - 1) / 2)
        heap_put(timers, index, heap[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < timers->heap_size; index = child) {
        if (child + 1 < timers->heap_size && runs_before(heap[child + 1], heap[child]))
            child++;
        if (!runs_before(heap[child], entry))
            break;
        heap_put(timers, index, heap[child]);
    }
    heap_put(timers, index, entry);
}

static void schedule(struct timers *timers, struct timer_list *list, uint64_t expiry)
{
    list->id = timers->next_id++;
    size_t hole = list->heap_index == UNSCHEDULED ? timers->heap_size++ : list->heap_index;
    heap_settle(timers, hole, (struct heap_entry){expiry, list});
}

/* What points to the list of that delay, or else the NULL that ends its bucket. */
static struct timer_list **link_to(const struct timers *timers, uint32_t delay)
{
    uint32_t hash = delay * UINT32_C(0x9e3779b1);
    struct timer_list **link = &timers->buckets[(uint64_t)hash * timers->capacity >> 32];
    while (*link && (*link)->delay != delay)
        link = &(*link)->next;
    return link;
}

static void free_list_if_unused(struct timers *timers, struct timer_list *list)
{
    if (list->users > 0 || list->heap_index != UNSCHEDULED)
        return;
    *link_to(timers, list->delay) = list->next;
    timers->list_count--;
    free(list);
}

static void unschedule_if_empty(struct timers *timers, struct timer_list *list)
{
    if (!list_empty(&list->timers) || list->heap_index == UNSCHEDULED)
        return;
    struct heap_entry last = timers->heap[--timers->heap_size];
    if (last.list != list)
        heap_settle(timers, list->heap_index, last);
    list->heap_index = UNSCHEDULED;
}

static bool grow(struct timers *timers)
{
    size_t capacity = timers->capacity ? 2 * timers->capacity : 8;
    struct heap_entry *heap = reallocarray(timers->heap, capacity, sizeof *heap);
    if (heap)
        timers->heap = heap;
    struct timer_list **buckets = heap ? calloc(capacity, sizeof(struct timer_list *)) : NULL;
    if (!buckets)
        return false;
    struct timers old = *timers;
    timers->buckets = buckets;
    timers->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++) {
        for (struct timer_list *list; (list = old.buckets[i]);) {
            old.buckets[i] = list->next;
            list->next = NULL;
            *link_to(timers, list->delay) = list;
        }
    }
    free(old.buckets);
    return true;
}

static struct timer_list *use_list(struct timers *timers, uint32_t ms)
{
    uint32_t delay = ms ? ms : 1;
    struct timer_list *list = timers->capacity ? *link_to(timers, delay) : NULL;
    if (list) {
        list->users++;
        return list;
    }
    list = timers->list_count < timers->capacity || grow(timers) ? malloc(sizeof *list) : NULL;
    if (!list)
        return NULL;
    *list = (struct timer_list){.delay = delay, .heap_index = UNSCHEDULED, .users = 1};
    list_init(&list->timers);
    *link_to(timers, delay) = list;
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
    if (list->heap_index == UNSCHEDULED ||
        timers->heap[list->heap_index].expiry * NS_PER_MS > timers->phase_now)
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
    return timers->heap_size ? timers->heap[0].expiry * NS_PER_MS : NEVER;
}

/* A list stays first in the heap until it has run all its due timers, as Node's does. */
void timers_run(ph_loop *loop, uint64_t now)
{
    struct timers *timers = &loop->timers;
    timers->phase_now = now;
    while (timers_deadline(timers) <= now) {
        struct timer_list *list = timers->heap[0].list;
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

void timers_destroy(struct timers *timers)
{
    free_timers(&timers->disarmed);
    for (size_t i = 0; i < timers->capacity; i++) {
        for (struct timer_list *list; (list = timers->buckets[i]);) {
            timers->buckets[i] = list->next;
            free_timers(&list->timers);
            free(list);
        }
    }
    free(timers->buckets);
    free(timers->heap);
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
