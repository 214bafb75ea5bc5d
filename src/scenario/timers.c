/* The verbs of timers, immediates, ticks and microtasks. */
#include "scenario/machine.h"

/* A timer or an immediate. */
struct timer {
    struct handle handle;
    ph_timer *timer;
    ph_immediate *immediate;
    uint64_t due_at;
    uint32_t runs;
    bool cleared;
};

static void clear_timer(struct handle *handle)
{
    struct timer *timer = container_of(handle, struct timer, handle);
    timer->cleared = true;
    if (timer->timer)
        ph_timer_clear(timer->timer);
    if (timer->immediate)
        ph_immediate_clear(timer->immediate);
    handle_set_active(handle, false);
}

static void release_timer(struct handle *handle)
{
    struct timer *timer = container_of(handle, struct timer, handle);
    ph_timer_release(timer->timer);
    ph_immediate_release(timer->immediate);
}

static const struct handle_ops timer_ops = {clear_timer, release_timer};

/* Just before the loop reads the clock for the same purpose, so never later than its deadline. */
static void note_due(struct timer *timer)
{
    uint32_t ms = timer->handle.statement->ms;
    timer->due_at = (clock_now() / NS_PER_MS + (ms ? ms : 1)) * NS_PER_MS;
}

static void explain_firing(struct timer *timer)
{
    struct run *run = timer->handle.run;
    uint64_t now = clock_now();
    uint64_t late = now > timer->due_at ? now - timer->due_at : 0;
    note_step(run, STEP_TIMER, late, "was due at %.1f ms: %.1f ms late",
              in_ms(timer->due_at - run->started_at), in_ms(late));
}

static void fire(void *arg)
{
    struct timer *timer = arg;
    struct handle *handle = &timer->handle;
    const struct statement *statement = handle->statement;
    ref_hold(&handle->ref);
    if (statement->verb != VERB_SET_INTERVAL)
        handle_set_active(handle, false);
    if (enter_callback(handle->run, statement)) {
        if (timer->timer) {
            explain_firing(timer);
            note_due(timer);
        }
        execute_block(handle->run, statement, NULL);
    }
    if (statement->times && ++timer->runs == statement->times)
        clear_timer(handle);
    ref_drop(&handle->ref);
}

void verb_set_timer(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_new(run, statement, sizeof *timer, &timer_ops);
    if (!timer)
        return;
    note_due(timer);
    uint32_t ms = statement->ms;
    if (statement->verb == VERB_SET_INTERVAL)
        run_check(run, ph_set_interval(run->loop, "scenario setInterval", ms, fire, timer,
                                       &timer->timer));
    else
        run_check(run,
                  ph_set_timeout(run->loop, "scenario setTimeout", ms, fire, timer, &timer->timer));
    set_variable(run, statement->target, (struct variable){.handle = &timer->handle});
}

void verb_set_immediate(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_new(run, statement, sizeof *timer, &timer_ops);
    if (!timer)
        return;
    run_check(run,
              ph_set_immediate(run->loop, "scenario setImmediate", fire, timer, &timer->immediate));
    set_variable(run, statement->target, (struct variable){.handle = &timer->handle});
}

void verb_clear(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct handle *handle = handle_operand(run, statement);
    if (handle)
        clear_timer(handle);
}

void verb_unref(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_operand(run, statement);
    if (!timer)
        return;
    handle_unref(&timer->handle);
    if (timer->timer)
        ph_timer_unref(timer->timer);
    else
        ph_immediate_unref(timer->immediate);
}

void verb_refresh(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_operand(run, statement);
    if (!timer || timer->cleared)
        return;
    note_due(timer);
    ph_timer_refresh(timer->timer);
    handle_set_active(&timer->handle, true);
}

static void run_tick(void *arg)
{
    struct site *site = arg;
    site->run->used[USE_HANDLES]--;
    call_block(site->run, site_statement(site), NULL);
}

void verb_queue_tick(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct site *site = site_of(run, statement);
    if (!run_use(run, USE_HANDLES, 1))
        return;
    if (statement->verb == VERB_NEXT_TICK)
        run_check(run, ph_next_tick(run->loop, "scenario nextTick", run_tick, site));
    else
        run_check(run, ph_queue_microtask(run->loop, "scenario queueMicrotask", run_tick, site));
}
