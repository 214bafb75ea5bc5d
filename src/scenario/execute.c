/* Runs blocks, and keeps variables. */
#include "scenario/machine.h"
#include "scenario/races.h"

#include <inttypes.h>

uint64_t spin(const struct run *run, uint64_t duration)
{
    uint64_t end = clock_now() + duration;
    for (uint64_t now; (now = clock_now()) < end;)
        if (run_must_end(run))
            return end - now;
    return 0;
}

static void verb_log(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    if (run_use(run, USE_LINES, 1) && run_use(run, USE_OUTPUT, statement->text.length))
        record_log(run, statement->text);
}

static void verb_busy(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    uint64_t wanted = statement->ms * NS_PER_MS;
    uint64_t held = wanted - spin(run, wanted);
    note_step(run, STEP_BUSY, held, "holds the loop for %" PRIu64 " ms%s",
              (held + NS_PER_MS / 2) / NS_PER_MS,
              held < wanted ? ", until the run is stopped" : "");
    race_after_busy(run, statement->ms);
    if (run_continues(run))
        notice_finished_jobs(run);
}

static void verb_call(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    const struct program *program = run->program;
    const struct statement *function =
        &program->statements[operand_name(program, statement, 0)->set_by];
    struct origin *origin = origin_of(run, function);
    record_statement(run);
    if (function->times && origin->calls == function->times)
        return;
    origin->calls++;
    execute_block(run, function, NULL);
}

static void run_rounds(struct run *run, const struct statement *repeat, uint32_t rounds,
                       struct scope *scope)
{
    for (; rounds > 0 && repeat->size > 1 && !scope->left && run_continues(run); rounds--)
        execute(run, repeat, repeat + 1, scope);
    if (scope->rounds && scope->left)
        scope->rounds[repeat->loops] = rounds;
}

static void verb_repeat(struct run *run, const struct statement *statement, struct scope *scope)
{
    run_rounds(run, statement, statement->times, scope);
}

static verb_fn *const verbs[VERB_COUNT] = {
    [VERB_LOG] = verb_log,
    [VERB_BUSY] = verb_busy,
    [VERB_SET_TIMEOUT] = verb_schedule,
    [VERB_SET_INTERVAL] = verb_schedule,
    [VERB_SET_IMMEDIATE] = verb_schedule,
    [VERB_CLEAR] = verb_clear,
    [VERB_UNREF] = verb_unref,
    [VERB_REFRESH] = verb_refresh,
    [VERB_NEXT_TICK] = verb_queue_tick,
    [VERB_QUEUE_MICROTASK] = verb_queue_tick,
    [VERB_PROMISE] = verb_promise,
    [VERB_RESOLVE] = verb_settle,
    [VERB_REJECT] = verb_settle,
    [VERB_THEN] = verb_react,
    [VERB_CATCH] = verb_react,
    [VERB_FINALLY] = verb_react,
    [VERB_ALL] = verb_combine,
    [VERB_RACE] = verb_combine,
    [VERB_ASYNC] = verb_async,
    [VERB_AWAIT] = verb_await,
    [VERB_RETURN] = verb_leave,
    [VERB_THROW] = verb_leave,
    [VERB_READ_FILE] = verb_pool_job,
    [VERB_QUEUE_WORK] = verb_pool_job,
    [VERB_CREATE_SERVER] = verb_create_server,
    [VERB_CONNECT] = verb_connect,
    [VERB_ON] = verb_on,
    [VERB_WRITE] = verb_write,
    [VERB_DESTROY] = verb_destroy,
    [VERB_CLOSE] = verb_close,
    [VERB_REQUEST_FRAME] = verb_schedule,
    [VERB_POST_MESSAGE] = verb_schedule,
    [VERB_CALL] = verb_call,
    [VERB_REPEAT] = verb_repeat,
};

static void execute_statement(struct run *run, const struct statement *statement,
                              struct scope *scope)
{
    uint64_t steps = run->record.steps;
    run->at.current = statement;
    verbs[statement->verb](run, statement, scope);
    if (run->stopped)
        return;
    run->at.current = statement;
    queue_hops(run);
    if (run->record.steps == steps)
        record_statement(run);
    run_use(run, USE_HANDLES, 0); /* counts the promises that it made */
}

void execute(struct run *run, const struct statement *owner, const struct statement *first,
             struct scope *scope)
{
    run_use(run, USE_DEPTH, 1);
    for (const struct statement *statement = first;
         statement < owner + owner->size && !scope->left && run_continues(run);
         statement += statement->size)
        if (statement->verb != VERB_FUNCTION)
            execute_statement(run, statement, scope);
    run->used[USE_DEPTH]--;
}

void execute_after(struct run *run, const struct statement *await, struct scope *scope)
{
    for (const struct statement *done = await; done != scope->owner && !scope->left;) {
        const struct statement *owner = &run->program->statements[done->owner];
        execute(run, owner, done + done->size, scope);
        if (owner->verb == VERB_REPEAT)
            run_rounds(run, owner, scope->rounds[owner->loops], scope);
        done = owner;
    }
}

void execute_block(struct run *run, const struct statement *owner, ph_promise *result)
{
    execute(run, owner, owner + 1, &(struct scope){.owner = owner, .result = result});
}

void run_entry(struct run *run, struct entry *entry)
{
    if (!enter_callback(run, entry))
        return;
    execute_block(run, entry->statement, NULL);
    leave_callback(run);
}

struct variable *operand(struct run *run, const struct statement *statement, uint32_t index)
{
    const struct mention *mention = &run->program->mentions[statement->first_operand + index];
    struct variable *variable = &run->variables[mention->variable];
    if (variable->handle || variable->promise)
        return variable;
    run_stop(run, RUN_BAD_SCENARIO, statement->line, "'%.*s' is not set yet", WORD(mention->name));
    return NULL;
}

void *handle_operand(struct run *run, const struct statement *statement)
{
    struct variable *variable = operand(run, statement, 0);
    return variable ? variable->handle : NULL;
}

void clear_variable(struct variable *variable)
{
    if (variable->handle)
        ref_drop(&variable->handle->ref);
    ph_promise_release(variable->promise);
    *variable = (struct variable){0};
}

void set_variable(struct run *run, uint32_t mention, struct variable value)
{
    if (!mention)
        return;
    if (value.handle)
        ref_hold(&value.handle->ref);
    if (value.promise)
        ph_promise_hold(value.promise);
    struct variable *variable = &run->variables[run->program->mentions[mention].variable];
    clear_variable(variable);
    *variable = value;
}
