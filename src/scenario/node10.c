/* Node 10. A whole list of timers with one delay, or the whole batch of immediates, is a single
 * callback to its loop, so ticks and microtasks drain only after it.
 *
 * Each list there is a libuv timer of its own, and so is each unref'd timer; here each is an alarm.
 * libuv runs them while they are due by its cached clock. Node refreshes that clock whenever it
 * needs the time, so the timers phase can go on to a timer that was set during it. The loop tests
 * whether it is alive before that phase, not after, and a libuv timer that is closing counts. */
#include "base/table.h"
#include "scenario/model.h"

#include <errno.h>
#include <stdlib.h>

struct timer_list {
    struct table_node by_delay;
    uint32_t delay;
    struct list timers;
    struct alarm alarm;
};

struct node10 {
    struct run *run;
    struct alarms alarms;
    struct table lists;
    struct timer_list *running; /* NULL again if a callback deletes it */
    struct list immediates;
    uint64_t loop_ms, loop_ms_iteration;
    struct task next_alarm;
};

static struct node10 *state_of(const struct timer *timer)
{
    return timer->handle.run->model_state;
}

static uint64_t refresh_clock(struct node10 *node)
{
    node->loop_ms_iteration = ph_loop_iteration(node->run->loop);
    node->loop_ms = clock_now() / NS_PER_MS;
    return node->loop_ms;
}

/* libuv also refreshes it after each poll. */
static void on_callback(struct run *run)
{
    struct node10 *node = run->model_state;
    if (node->loop_ms_iteration != ph_loop_iteration(run->loop))
        refresh_clock(node);
}

static void start_alarm(struct node10 *node, struct alarm *alarm, uint64_t ms)
{
    alarm_set(&node->alarms, alarm, (node->loop_ms + ms) * NS_PER_MS);
}

static void close_alarm(struct node10 *node, struct alarm *alarm)
{
    alarm_stop(&node->alarms, alarm);
    if (!node->run->stopped)
        task_queue(node->run->loop, QUEUE_CLOSE, &node->run->closing);
}

static struct timer_list *find_list(const struct node10 *node, uint32_t delay)
{
    struct table_node *found =
        table_find(&node->lists, NULL, (struct span){(const char *)&delay, sizeof delay});
    return found ? container_of(found, struct timer_list, by_delay) : NULL;
}

static void delete_list(struct node10 *node, struct timer_list *list)
{
    if (node->running == list)
        node->running = NULL;
    alarm_stop(&node->alarms, &list->alarm);
    table_remove(&node->lists, &list->by_delay);
    free(list);
}

/* Returns the list of its delay if that is now empty. */
static struct timer_list *leave_list(struct timer *timer)
{
    list_remove(&timer->node);
    struct timer_list *list = find_list(state_of(timer), node_delay(timer));
    return list && list_empty(&list->timers) ? list : NULL;
}

static void run_list(struct alarm *alarm, struct run *run);

static struct timer_list *new_list(struct node10 *node, uint32_t delay)
{
    struct timer_list *list = malloc(sizeof *list);
    if (!list)
        return NULL;
    *list = (struct timer_list){.delay = delay, .alarm.fire = run_list};
    list->by_delay.name = (struct span){(const char *)&list->delay, sizeof list->delay};
    list_init(&list->timers);
    table_insert(&node->lists, &list->by_delay);
    start_alarm(node, &list->alarm, delay);
    return list;
}

static void join_list(struct timer *timer, uint64_t start_ms)
{
    struct node10 *node = state_of(timer);
    uint32_t delay = node_delay(timer);
    struct timer_list *list = find_list(node, delay);
    if (!list && !(list = new_list(node, delay))) {
        run_check(node->run, -ENOMEM);
        return;
    }
    timer->start_ms = start_ms;
    list_remove(&timer->node);
    list_append(&list->timers, &timer->node);
    timer_queue(timer, IN_TIMERS, delay, (start_ms + delay) * NS_PER_MS);
}

static void restart_own_alarm(struct timer *timer)
{
    start_alarm(state_of(timer), &timer->alarm, node_delay(timer));
    timer_queue(timer, IN_TIMERS, node_delay(timer), timer->alarm.deadline.due);
}

/* An interval that overran its period is due 1 ms from now. */
static void rearm(struct timer *timer, uint64_t start_ms)
{
    if (timer->has_own_alarm) {
        restart_own_alarm(timer);
        return;
    }
    uint64_t now = refresh_clock(state_of(timer));
    uint32_t delay = node_delay(timer);
    join_list(timer, now - start_ms >= delay ? now - delay + 1 : start_ms);
}

static void fire(struct timer *timer)
{
    bool had_own_alarm = timer->has_own_alarm;
    uint64_t start_ms = timer_repeats(timer) ? refresh_clock(state_of(timer)) : 0;
    timer_enter(timer);
    timer_run_block(timer);
    if (timer_repeats(timer) && !timer->cleared)
        rearm(timer, start_ms);
    else if (had_own_alarm)
        timer_clear(timer);
    timer_leave(timer);
}

static void run_list(struct alarm *alarm, struct run *run)
{
    struct node10 *node = run->model_state;
    struct timer_list *list = container_of(alarm, struct timer_list, alarm);
    uint64_t now = node->loop_ms;
    for (node->running = list; node->running && !list_empty(&list->timers) && !run->stopped;) {
        struct timer *timer = container_of(list->timers.next, struct timer, node);
        uint64_t due = timer->start_ms + list->delay;
        if (due > now) {
            refresh_clock(node);
            start_alarm(node, alarm, due > node->loop_ms ? due - node->loop_ms : 1);
            break;
        }
        list_remove(&timer->node);
        fire(timer);
    }
    if (node->running && list_empty(&list->timers))
        delete_list(node, list);
    node->running = NULL;
}

static void run_own_alarm(struct alarm *alarm, struct run *run)
{
    (void)run;
    fire(container_of(alarm, struct timer, alarm));
}

/* Each alarm's callback is followed by a drain, and the end of that drain comes back here. */
static void run_next_alarm(struct task *task)
{
    struct node10 *node = container_of(task, struct node10, next_alarm);
    struct run *run = node->run;
    if (run->stopped)
        return;
    if (!list_linked(&run->promises.report.node)) {
        struct alarm *alarm = alarms_take(&node->alarms, node->loop_ms * NS_PER_MS);
        if (!alarm) {
            alarms_wake(&node->alarms);
            return;
        }
        /* The iteration that has begun goes on to its end, whatever is left alive. */
        task_queue(run->loop, QUEUE_CLOSE, &run->closing);
        refresh_clock(node);
        alarm->fire(alarm, run);
    }
    task_queue(run->loop, QUEUE_DRAINED, task);
}

static void run_timers(struct run *run)
{
    struct node10 *node = run->model_state;
    if (!run_test_liveness(run))
        return;
    refresh_clock(node);
    run_next_alarm(&node->next_alarm);
}

/* The first immediate that the loop comes to runs all of them. */
static void run_immediates(void *arg)
{
    struct list batch;
    list_move_all(&batch, &state_of(arg)->immediates);
    for (struct list *next; (next = list_shift(&batch));) {
        struct timer *timer = container_of(next, struct timer, node);
        ph_immediate_clear(timer->immediate);
        timer_enter(timer);
        timer_run_block(timer);
        timer_leave(timer);
    }
}

static bool is_immediate(const struct timer *timer)
{
    return timer->handle.statement->verb == VERB_SET_IMMEDIATE;
}

static void start(struct timer *timer)
{
    if (!is_immediate(timer)) {
        join_list(timer, refresh_clock(state_of(timer)));
        return;
    }
    immediate_start(timer, run_immediates);
    if (timer->immediate)
        list_append(&state_of(timer)->immediates, &timer->node);
}

static void clear(struct timer *timer)
{
    struct node10 *node = state_of(timer);
    if (is_immediate(timer)) {
        list_remove(&timer->node);
        node_model.clear(timer);
    } else if (timer->has_own_alarm) {
        close_alarm(node, &timer->alarm);
    } else {
        struct timer_list *emptied = leave_list(timer);
        if (emptied) {
            close_alarm(node, &emptied->alarm);
            delete_list(node, emptied);
        }
    }
}

static void unref(struct timer *timer)
{
    struct node10 *node = state_of(timer);
    if (is_immediate(timer))
        node_model.unref(timer);
    if (is_immediate(timer) || timer->has_own_alarm)
        return;
    uint64_t now = refresh_clock(node);
    if (timer->has_fired && !timer_repeats(timer)) {
        timer_clear(timer); /* even if it was refreshed since */
        return;
    }
    struct timer_list *emptied = leave_list(timer);
    if (emptied)
        delete_list(node, emptied);
    uint64_t due = timer->start_ms + node_delay(timer);
    timer->has_own_alarm = true;
    timer->alarm.fire = run_own_alarm;
    start_alarm(node, &timer->alarm, due > now ? due - now : 0);
}

static void refresh(struct timer *timer)
{
    if (timer->has_own_alarm)
        restart_own_alarm(timer);
    else
        join_list(timer, refresh_clock(state_of(timer)));
}

static void begin(struct run *run)
{
    struct node10 *node = run->model_state;
    node->run = run;
    alarms_init(&node->alarms, run, run_timers);
    table_init(&node->lists);
    list_init(&node->immediates);
    task_init(&node->next_alarm, "scenario setTimeout", run_next_alarm);
}

static void end(struct run *run)
{
    struct node10 *node = run->model_state;
    task_cancel(&node->next_alarm);
    alarms_destroy(&node->alarms);
    table_destroy(&node->lists);
}

const struct loop_model node10_model = {
    .state_size = sizeof(struct node10),
    .begin = begin,
    .end = end,
    .on_callback = on_callback,
    .start = start,
    .clear = clear,
    .unref = unref,
    .refresh = refresh,
    .survives_rejections = true,
    .wraps_awaited = true,
    .accepts_all = true,
    .bytes_per_trip = 8192,
};
