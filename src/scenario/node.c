/* Node 11 and later. This is what phased's loop does anyway, so each verb is one of its calls. */
#include "scenario/model.h"

/* Just before the loop reads the clock for the same purpose, so never later than its deadline. */
static uint64_t due_from_now(const struct timer *timer)
{
    return (clock_now() / NS_PER_MS + node_delay(timer)) * NS_PER_MS;
}

static void fire(void *arg)
{
    struct timer *timer = arg;
    uint64_t next_due = due_from_now(timer);
    timer_enter(timer);
    timer_run_block(timer);
    if (timer_repeats(timer) && !timer->cleared)
        timer_queue(timer, IN_TIMERS, node_delay(timer), next_due);
    timer_leave(timer);
}

void immediate_start(struct timer *timer, ph_fn *on_check)
{
    struct run *run = timer->handle.run;
    timer_queue(timer, IN_IMMEDIATES, 0, 0);
    run_check(run, ph_set_immediate(run->loop, "scenario setImmediate", on_check, timer,
                                    &timer->immediate));
}

static void start(struct timer *timer)
{
    struct run *run = timer->handle.run;
    if (timer->handle.statement->verb == VERB_SET_IMMEDIATE) {
        immediate_start(timer, fire);
        return;
    }
    uint32_t ms = node_delay(timer);
    uint64_t due = due_from_now(timer);
    if (timer_repeats(timer))
        run_check(run, ph_set_interval(run->loop, "scenario setInterval", ms, fire, timer,
                                       &timer->timer));
    else
        run_check(run,
                  ph_set_timeout(run->loop, "scenario setTimeout", ms, fire, timer, &timer->timer));
    timer_queue(timer, IN_TIMERS, ms, due);
}

static void clear(struct timer *timer)
{
    if (timer->timer)
        ph_timer_clear(timer->timer);
    if (timer->immediate)
        ph_immediate_clear(timer->immediate);
}

static void unref(struct timer *timer)
{
    if (timer->timer)
        ph_timer_unref(timer->timer);
    else
        ph_immediate_unref(timer->immediate);
}

static void refresh(struct timer *timer)
{
    uint64_t due = due_from_now(timer);
    ph_timer_refresh(timer->timer);
    timer_queue(timer, IN_TIMERS, node_delay(timer), due);
}

const struct loop_model node_model = {
    .start = start,
    .clear = clear,
    .unref = unref,
    .refresh = refresh,
};
