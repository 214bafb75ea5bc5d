/* Runs blocks, keeps variables, and reports the steps. */
#include "scenario/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Less than this is the cost of asking the kernel, not a sleep. */
#define WAIT_LEAST (100 * NS_PER_US)

enum { CALLBACK_TEXT_MAX = 60 };

/* Every step repeats it, so a long one is cut, between characters. */
static struct span callback_text(const struct statement *statement)
{
    struct span text = statement->source;
    if (text.length > CALLBACK_TEXT_MAX) {
        text.length = CALLBACK_TEXT_MAX;
        while (text.length && (text.data[text.length] & 0xc0) == 0x80)
            text.length--;
    }
    return text;
}

static struct step step_here(const struct run *run, enum step_kind kind, uint64_t duration)
{
    bool top_level = run->callback == run->program->statements;
    return (struct step){
        .kind = kind,
        .callback = callback_text(run->callback),
        .phase = top_level ? "main" : ph_phase_name(ph_loop_phase(run->loop)),
        .iteration = ph_loop_iteration(run->loop) - run->first_iteration,
        .at = clock_now() - run->started_at,
        .duration = duration,
        .line = run->current->line,
        .queued_by = run->callback->line,
    };
}

static void report(struct run *run, const struct step *step)
{
    run_check(run, run->options.on_step(step, run->options.arg));
}

void note_step(struct run *run, enum step_kind kind, uint64_t duration, const char *format, ...)
{
    char text[STEP_NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct step step = step_here(run, kind, duration);
    step.text = span_of(text);
    if (kind == STEP_WAIT) {
        step.callback = SPAN("");
        step.phase = ph_phase_name(PH_PHASE_POLL);
        step.at = run->left_at - run->started_at;
        step.line = step.queued_by = 0;
    }
    report(run, &step);
}

static void spin(struct run *run, uint64_t duration)
{
    uint64_t end = clock_now() + duration;
    while (clock_now() < end && run_continues(run))
        continue;
}

/* Timers count whole milliseconds, so a pause of up to one decides any race with them. */
static void jitter(struct run *run)
{
    if (run->jitter_left >= NS_PER_MS && rand_r(&run->random) > RAND_MAX / 3) {
        uint64_t pause = (uint64_t)rand_r(&run->random) % NS_PER_MS;
        run->jitter_left -= pause;
        spin(run, pause);
    }
}

bool enter_callback(struct run *run, const struct statement *queued_by)
{
    run->callback = run->current = queued_by;
    ph_phase phase = ph_loop_phase(run->loop);
    if (phase != PH_PHASE_NEXT_TICK && phase != PH_PHASE_MICROTASK)
        run->used[USE_CHAIN] = 0;
    if (!run_continues(run) || !run_use(run, USE_CHAIN, 1))
        return false;
    uint64_t waited = time_waited(run) - run->waited;
    run->waited += waited;
    if (waited >= WAIT_LEAST)
        note_step(run, STEP_WAIT, waited, "waits %.1f ms in poll", in_ms(waited));
    jitter(run);
    return true;
}

void leave_callback(struct run *run)
{
    jitter(run);
    run->left_at = clock_now();
}

static void verb_log(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    if (!run_use(run, USE_LINES, 1) || !run_use(run, USE_OUTPUT, statement->text.length))
        return;
    struct step step = step_here(run, STEP_LOG, 0);
    step.text = statement->text;
    report(run, &step);
}

static void verb_busy(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    uint64_t duration = statement->ms * NS_PER_MS;
    note_step(run, STEP_BUSY, duration, "holds the loop for %u ms", statement->ms);
    spin(run, duration);
}

static verb_fn *const verbs[VERB_COUNT] = {
    [VERB_LOG] = verb_log,
    [VERB_BUSY] = verb_busy,
    [VERB_SET_TIMEOUT] = verb_set_timer,
    [VERB_SET_INTERVAL] = verb_set_timer,
    [VERB_SET_IMMEDIATE] = verb_set_immediate,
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
};

void execute(struct run *run, const struct statement *owner, const struct statement *first,
             struct scope *scope)
{
    for (const struct statement *statement = first;
         statement < owner + owner->size && !scope->left && run_continues(run);
         statement += statement->size) {
        run->current = statement;
        verbs[statement->verb](run, statement, scope);
        run_use(run, USE_HANDLES, 0); /* counts the promises that it made */
    }
}

void execute_block(struct run *run, const struct statement *owner, ph_promise *result)
{
    execute(run, owner, owner + 1, &(struct scope){.result = result});
    leave_callback(run);
}

void call_block(struct run *run, const struct statement *owner, ph_promise *result)
{
    if (enter_callback(run, owner))
        execute_block(run, owner, result);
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
