/* The verbs of timers, immediates, animation frames and messages. The model decides when they
 * run. */
#include "scenario/model.h"
#include "scenario/races.h"

void timer_queue(struct timer *timer, enum place place, uint32_t delay_ms, uint64_t due)
{
    struct handle *handle = &timer->handle;
    entry_cancel(handle->run, &handle->entry);
    entry_queue(handle->run, &handle->entry, place, handle->statement, delay_ms, due);
    handle_set_active(handle, true);
}

void timer_clear(struct timer *timer)
{
    struct handle *handle = &timer->handle;
    if (!timer->cleared) {
        timer->cleared = true;
        entry_cancel(handle->run, &handle->entry);
        handle->run->model->clear(timer);
    }
    handle_set_active(handle, false);
}

static void cancel_timer(struct handle *handle)
{
    timer_clear(container_of(handle, struct timer, handle));
}

static void release_timer(struct handle *handle)
{
    struct timer *timer = container_of(handle, struct timer, handle);
    ph_timer_release(timer->timer);
    ph_immediate_release(timer->immediate);
}

void timer_enter(struct timer *timer)
{
    struct handle *handle = &timer->handle;
    struct run *run = handle->run;
    ref_hold(&handle->ref);
    timer->has_fired = true;
    if (!timer_repeats(timer))
        handle_set_active(handle, false);
    uint64_t due = handle->entry.due;
    if (!enter_callback(run, &handle->entry) || !due)
        return;
    uint64_t late = ns_between(due, clock_now());
    note_step(run, STEP_TIMER, late, "was due at %.1f ms: %.1f ms late",
              in_ms(ns_between(run->started_at, due)), in_ms(late));
}

void timer_run_block(struct timer *timer)
{
    const struct statement *statement = timer->handle.statement;
    execute_block(timer->handle.run, statement, NULL);
    timer->handle.run->at.current = statement;
    if (statement->times && ++timer->runs == statement->times)
        timer_clear(timer);
}

void timer_leave(struct timer *timer)
{
    leave_callback(timer->handle.run);
    ref_drop(&timer->handle.ref);
}

void verb_schedule(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const struct handle_ops ops = {cancel_timer, release_timer};
    struct timer *timer = handle_new(run, statement, sizeof *timer, &ops);
    if (!timer)
        return;
    list_init(&timer->node);
    if (statement->verb == VERB_SET_TIMEOUT || statement->verb == VERB_SET_INTERVAL)
        race_before_timer(run, node_delay(timer));
    run->model->start(timer);
    set_variable(run, statement->target, (struct variable){.handle = &timer->handle});
}

void verb_clear(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_operand(run, statement);
    if (timer)
        timer_clear(timer);
}

void verb_unref(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_operand(run, statement);
    if (!timer || timer->cleared)
        return;
    handle_unref(&timer->handle);
    run->model->unref(timer);
}

void verb_refresh(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct timer *timer = handle_operand(run, statement);
    if (!timer || timer->cleared)
        return;
    race_before_timer(run, node_delay(timer));
    run->model->refresh(timer);
}
