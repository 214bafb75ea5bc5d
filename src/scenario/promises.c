/* The verbs of promises and async blocks. A scenario's promises carry no values. */
#include "scenario/model.h"

#include <errno.h>
#include <stdlib.h>

enum { THROWN = -ECANCELED };

/* An async block under way. */
struct frame {
    struct handle handle;
    ph_promise *result;
    const struct statement *await; /* where it is suspended, or NULL */
    uint32_t rounds[];
};

static ph_promise *new_promise(struct run *run, const struct statement *statement)
{
    ph_promise *promise = promise_new(&run->promises, origin_of(run, statement)->name);
    run_check(run, promise ? 0 : -ENOMEM);
    return promise;
}

/* Returns a reference, or NULL if the run ends instead. */
static ph_promise *promise_operand(struct run *run, const struct statement *statement,
                                   uint32_t index)
{
    uint32_t name = run->program->mentions[statement->first_operand + index].variable;
    if (name >= VARIABLE_FIRST) {
        struct variable *variable = operand(run, statement, index);
        return variable ? ph_promise_hold(variable->promise) : NULL;
    }
    ph_promise *promise = new_promise(run, statement);
    if (promise && name == VARIABLE_RESOLVED)
        ph_promise_resolve(promise, NULL);
    else if (promise)
        ph_promise_reject(promise, THROWN);
    return promise;
}

static void name_and_release(struct run *run, const struct statement *statement, ph_promise *made)
{
    set_variable(run, statement->target,
                 (struct variable){.promise = made, .made_at = origin_of(run, statement)});
    ph_promise_release(made);
}

static void follow_operand(struct run *run, const struct statement *statement, uint32_t index,
                           ph_promise *follower)
{
    ph_promise *leader = promise_operand(run, statement, index);
    if (leader)
        ph_promise_follow(follower, leader);
    ph_promise_release(leader);
}

void verb_promise(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    name_and_release(run, statement, new_promise(run, statement));
}

void verb_settle(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct variable *deferred = operand(run, statement, 0);
    if (!deferred)
        return;
    if (statement->verb == VERB_REJECT) {
        deferred->made_at->rejected_by = statement->line;
        ph_promise_reject(deferred->promise, THROWN);
    } else if (statement->operand_count == 1) {
        ph_promise_resolve(deferred->promise, NULL);
    } else {
        follow_operand(run, statement, 1, deferred->promise);
    }
}

static void run_finally(ph_promise *next, void *arg)
{
    struct origin *origin = arg;
    execute_block(origin->run, origin_statement(origin), next);
}

static void run_then(ph_promise *next, void *value, void *arg)
{
    (void)value;
    run_finally(next, arg);
}

static void run_catch(ph_promise *next, int error, void *arg)
{
    (void)error;
    run_finally(next, arg);
}

void verb_react(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    ph_promise *source = promise_operand(run, statement, 0);
    if (!source)
        return;
    struct origin *origin = origin_of(run, statement);
    ph_promise *next = NULL;
    if (statement->verb == VERB_THEN)
        run_check(run, ph_promise_then(source, origin->name, run_then, NULL, origin, &next));
    else if (statement->verb == VERB_CATCH)
        run_check(run, ph_promise_then(source, origin->name, NULL, run_catch, origin, &next));
    else
        run_check(run, ph_promise_finally(source, origin->name, run_finally, origin, &next));
    ph_promise_release(source);
    name_and_release(run, statement, next);
}

void verb_combine(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    ph_promise **inputs = calloc(statement->operand_count, sizeof(ph_promise *));
    if (!inputs) {
        run_check(run, -ENOMEM);
        return;
    }
    uint32_t count = 0;
    for (; count < statement->operand_count && !run->stopped; count++)
        inputs[count] = promise_operand(run, statement, count);
    ph_promise *result = NULL;
    const char *name = origin_of(run, statement)->name;
    if (!run->stopped && statement->verb == VERB_ALL)
        run_check(run, ph_promise_all(inputs, count, name, &result));
    else if (!run->stopped)
        run_check(run, ph_promise_race(inputs, count, name, &result));
    while (count > 0)
        ph_promise_release(inputs[--count]);
    free(inputs);
    name_and_release(run, statement, result);
}

static void end_frame(struct handle *handle)
{
    ph_promise_release(container_of(handle, struct frame, handle)->result);
    handle_set_active(handle, false);
}

/* Runs the block from where it is up to its next await, or to its end. */
static void advance(struct frame *frame)
{
    const struct statement *async = frame->handle.statement;
    const struct statement *await = frame->await;
    struct scope scope = {
        .owner = async, .result = frame->result, .frame = frame, .rounds = frame->rounds};
    frame->await = NULL;
    if (await)
        execute_after(frame->handle.run, await, &scope);
    else
        execute(frame->handle.run, async, async + 1, &scope);
    if (frame->await)
        return;
    ph_promise_resolve(frame->result, NULL);
    end_frame(&frame->handle);
}

void verb_async(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const struct handle_ops ops = {.cancel = end_frame};
    ph_promise *result = new_promise(run, statement);
    size_t size = sizeof(struct frame) + run->program->loops_max * sizeof(uint32_t);
    struct frame *frame = result ? handle_new(run, statement, size, &ops) : NULL;
    if (frame) {
        handle_unref(&frame->handle);
        frame->result = ph_promise_hold(result);
        record_statement(run);
        advance(frame);
    }
    name_and_release(run, statement, result);
}

static void resume(ph_promise *next, void *value, void *arg)
{
    (void)next, (void)value;
    advance(arg);
}

static void abandon(ph_promise *next, int error, void *arg)
{
    (void)next;
    struct frame *frame = arg;
    ph_promise_reject(frame->result, error);
    end_frame(&frame->handle);
}

/* Takes over the reference, and returns one to a new promise that follows it. */
static ph_promise *wrap(struct run *run, const struct statement *statement, ph_promise *promise)
{
    ph_promise *wrapper = new_promise(run, statement);
    if (wrapper)
        ph_promise_follow(wrapper, promise);
    ph_promise_release(promise);
    return wrapper;
}

void verb_await(struct run *run, const struct statement *statement, struct scope *scope)
{
    ph_promise *awaited = promise_operand(run, statement, 0);
    if (awaited && run->model->wraps_awaited)
        awaited = wrap(run, statement, awaited);
    if (awaited)
        run_check(run, ph_promise_then(awaited, origin_of(run, statement)->name, resume, abandon,
                                       scope->frame, NULL));
    ph_promise_release(awaited);
    scope->frame->await = statement;
    scope->left = true;
}

void verb_leave(struct run *run, const struct statement *statement, struct scope *scope)
{
    if (statement->verb == VERB_THROW) {
        origin_of(run, scope->owner)->rejected_by = statement->line;
        ph_promise_reject(scope->result, THROWN);
    } else {
        follow_operand(run, statement, 0, scope->result);
    }
    scope->left = true;
}
