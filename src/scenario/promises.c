/* The verbs of promises and async blocks. A scenario's promises carry no values. */
#include "scenario/machine.h"

#include <errno.h>
#include <stdlib.h>

enum { THROWN = -ECANCELED };

/* An async block under way. */
struct frame {
    struct handle handle;
    ph_promise *result;
    const struct statement *await; /* where it is suspended, or NULL */
};

static ph_promise *new_promise(struct run *run)
{
    ph_promise *promise = promise_new(&run->promises, "scenario promise");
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
    ph_promise *promise = new_promise(run);
    if (promise && name == VARIABLE_RESOLVED)
        ph_promise_resolve(promise, NULL);
    else if (promise)
        ph_promise_reject(promise, THROWN);
    return promise;
}

static void name_and_release(struct run *run, const struct statement *statement, ph_promise *made)
{
    set_variable(run, statement->target, (struct variable){.promise = made});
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
    name_and_release(run, statement, new_promise(run));
}

void verb_settle(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct variable *deferred = operand(run, statement, 0);
    if (!deferred)
        return;
    if (statement->verb == VERB_REJECT)
        ph_promise_reject(deferred->promise, THROWN);
    else if (statement->operand_count == 1)
        ph_promise_resolve(deferred->promise, NULL);
    else
        follow_operand(run, statement, 1, deferred->promise);
}

static void run_finally(ph_promise *next, void *arg)
{
    struct site *site = arg;
    call_block(site->run, site_statement(site), next);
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
    struct site *site = site_of(run, statement);
    ph_promise *next = NULL;
    if (statement->verb == VERB_THEN)
        run_check(run, ph_promise_then(source, "scenario then", run_then, NULL, site, &next));
    else if (statement->verb == VERB_CATCH)
        run_check(run, ph_promise_then(source, "scenario catch", NULL, run_catch, site, &next));
    else
        run_check(run, ph_promise_finally(source, "scenario finally", run_finally, site, &next));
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
    if (!run->stopped && statement->verb == VERB_ALL)
        run_check(run, ph_promise_all(inputs, count, "scenario all", &result));
    else if (!run->stopped)
        run_check(run, ph_promise_race(inputs, count, "scenario race", &result));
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

/* Runs the block up to its next await, or to its end. */
static void advance(struct frame *frame, const struct statement *first)
{
    struct scope scope = {.result = frame->result, .frame = frame};
    frame->await = NULL;
    execute(frame->handle.run, frame->handle.statement, first, &scope);
    if (frame->await)
        return;
    ph_promise_resolve(frame->result, NULL);
    end_frame(&frame->handle);
}

void verb_async(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const struct handle_ops ops = {.cancel = end_frame};
    ph_promise *result = new_promise(run);
    struct frame *frame = result ? handle_new(run, statement, sizeof *frame, &ops) : NULL;
    if (frame) {
        handle_unref(&frame->handle);
        frame->result = ph_promise_hold(result);
        advance(frame, statement + 1);
    }
    name_and_release(run, statement, result);
}

static void resume(ph_promise *next, void *value, void *arg)
{
    (void)next, (void)value;
    struct frame *frame = arg;
    struct run *run = frame->handle.run;
    if (enter_callback(run, frame->await)) {
        advance(frame, frame->await + 1);
        leave_callback(run);
    }
}

static void abandon(ph_promise *next, int error, void *arg)
{
    (void)next;
    struct frame *frame = arg;
    ph_promise_reject(frame->result, error);
    end_frame(&frame->handle);
}

void verb_await(struct run *run, const struct statement *statement, struct scope *scope)
{
    ph_promise *awaited = promise_operand(run, statement, 0);
    if (awaited)
        run_check(run,
                  ph_promise_then(awaited, "scenario await", resume, abandon, scope->frame, NULL));
    ph_promise_release(awaited);
    scope->frame->await = statement;
    scope->left = true;
}

void verb_leave(struct run *run, const struct statement *statement, struct scope *scope)
{
    if (statement->verb == VERB_THROW)
        ph_promise_reject(scope->result, THROWN);
    else
        follow_operand(run, statement, 0, scope->result);
    scope->left = true;
}
