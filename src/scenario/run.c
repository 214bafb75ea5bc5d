/* A run's life: its start, its limits, its handles, and an end that leaves nothing behind. */
#include "scenario/machine.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { NODE_POOL_THREADS = 4, JITTER_BUDGET_MS = 4 };

static const struct {
    size_t most;
    const char *what;
} limits[USE_COUNT] = {
    [USE_LINES] = {5000, "lines of output"},
    [USE_OUTPUT] = {1 << 20, "bytes of output"},
    [USE_HANDLES] = {10000, "handles, promises and queued callbacks"},
    [USE_CHAIN] = {100000, "ticks and microtasks in one drain"},
    [USE_OPEN_SOCKETS] = {128, "open sockets and servers"},
    [USE_SOCKETS] = {4096, "sockets and servers in all"},
    [USE_SENT] = {8 << 20, "bytes written to sockets"},
};

void run_stop(struct run *run, enum run_status status, uint32_t line, const char *format, ...)
{
    if (run->stopped)
        return;
    run->stopped = true;
    run->result.status = status;
    run->result.duration = clock_now() - run->started_at;
    run->result.error.line = line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->result.error.text, sizeof run->result.error.text, format, arguments);
    va_end(arguments);
    task_queue(run->loop, QUEUE_DRAINED, &run->cleanup);
}

static void stop_normally(struct run *run)
{
    run_stop(run, RUN_OK, 0, "%s", "");
}

static void stop_for_time(void *arg)
{
    struct run *run = arg;
    run_stop(run, RUN_LIMIT, 0, "stopped at the time limit of %u ms", run->options.time_limit_ms);
}

static void stop_for_rejection(const char *name, int error, void *arg)
{
    (void)name, (void)error;
    run_stop(arg, RUN_UNHANDLED_REJECTION, 0, "unhandled rejection");
}

void run_cancel(struct run *run)
{
    run_stop(run, RUN_FAILED, 0, "the daemon is stopping");
}

bool run_check(struct run *run, int err)
{
    if (err)
        run_stop(run, RUN_FAILED, run->current->line, "%s", strerror(-err));
    return !err;
}

bool run_continues(struct run *run)
{
    if (run->live && clock_now() - run->started_at >= run->options.time_limit_ms * NS_PER_MS)
        stop_for_time(run);
    if (run->options.cancelled && atomic_load(run->options.cancelled))
        run_cancel(run);
    return !run->stopped;
}

bool run_use(struct run *run, enum resource resource, size_t amount)
{
    run->used[resource] += amount;
    size_t used = run->used[resource] + (resource == USE_HANDLES ? run->promises.count : 0);
    if (run->live && used > limits[resource].most)
        run_stop(run, RUN_LIMIT, run->current->line, "stopped at the limit of %zu %s",
                 limits[resource].most, limits[resource].what);
    return !run->stopped;
}

static void free_handle(struct ref *ref)
{
    struct handle *handle = container_of(ref, struct handle, ref);
    struct run *run = handle->run;
    if (handle->ops->finalize)
        handle->ops->finalize(handle);
    list_remove(&handle->node);
    free(handle);
    run->used[USE_HANDLES]--;
    if (run->cancelled_all && list_empty(&run->handles))
        task_queue(run->loop, QUEUE_DRAINED, &run->cleanup);
}

void *handle_new(struct run *run, const struct statement *statement, size_t size,
                 const struct handle_ops *ops)
{
    struct handle *handle = run_use(run, USE_HANDLES, 1) ? calloc(1, size) : NULL;
    if (!handle) {
        run_check(run, -ENOMEM);
        return NULL;
    }
    *handle =
        (struct handle){.ref = {0, free_handle}, .ops = ops, .run = run, .statement = statement};
    list_append(&run->handles, &handle->node);
    handle_set_active(handle, true);
    return handle;
}

void handle_set_active(struct handle *handle, bool active)
{
    if (handle->active == active)
        return;
    handle->active = active;
    size_t share = !handle->unreferenced;
    if (active) {
        handle->run->refs += share;
        ref_hold(&handle->ref);
    } else {
        handle->run->refs -= share;
        ref_drop(&handle->ref);
    }
}

void handle_unref(struct handle *handle)
{
    handle->run->refs -= handle->active && !handle->unreferenced;
    handle->unreferenced = true;
}

static void cancel_all(struct run *run)
{
    task_cancel(&run->start);
    task_cancel(&run->check);
    task_cancel(&run->wake);
    task_cancel(&run->closing);
    if (run->watch)
        ph_hook_close(run->watch, NULL);
    if (run->deadline)
        ph_timer_clear(run->deadline);
    ph_timer_release(run->deadline);
    for (size_t i = 0; i < run->program->variable_count; i++)
        clear_variable(&run->variables[i]);
    list_each (node, &run->handles) {
        struct handle *handle = container_of(node, struct handle, node);
        if (handle->active)
            handle->ops->cancel(handle);
    }
    promise_owner_clear(&run->promises);
    run->cancelled_all = true;
}

static void run_free(struct run *run)
{
    free(run->sites);
    free(run->variables);
    free(run);
}

/* Runs after a drain, so none of the run's ticks is queued; and again when its last handle goes. */
static void clean_up(struct task *task)
{
    struct run *run = container_of(task, struct run, cleanup);
    if (!run->cancelled_all)
        cancel_all(run);
    if (!run->live || !list_empty(&run->handles))
        return;
    run->options.on_done(&run->result, run->options.arg);
    run_free(run);
}

static void run_top_level(struct task *task)
{
    struct run *run = container_of(task, struct run, start);
    run->started_at = clock_now();
    run->first_iteration = ph_loop_iteration(run->loop);
    run->waited = time_waited(run);
    call_block(run, run->program->statements, NULL);
}

static bool alive(const struct run *run)
{
    return run->refs > 0 || list_linked(&run->closing.node);
}

static void stop_unless_alive(struct task *task)
{
    struct run *run = container_of(task, struct run, check);
    if (!alive(run))
        stop_normally(run);
}

/* A loop of its own would test liveness after timers. None of a finished run's callbacks can come
 * between there and prepare. Its first iteration always happens, but must not sleep. */
static void watch_liveness(void *arg)
{
    struct run *run = arg;
    if (alive(run) || list_linked(&run->start.node))
        return;
    if (ph_loop_iteration(run->loop) == run->first_iteration + 1)
        task_queue(run->loop, QUEUE_POLL, &run->wake);
    else
        stop_normally(run);
}

static void do_nothing(struct task *task)
{
    (void)task;
}

static struct run *run_new(ph_loop *loop, const struct program *program,
                           const struct run_options *options)
{
    struct run *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (struct run){
        .loop = loop,
        .program = program,
        .options = *options,
        .sites = calloc(program->statements->size, sizeof(struct site)),
        .variables = calloc(program->variable_count, sizeof(struct variable)),
        .current = program->statements,
        .started_at = clock_now(),
        .jitter_left = options->jitter_seed ? JITTER_BUDGET_MS * NS_PER_MS : 0,
        .random = options->jitter_seed,
    };
    if (!run->sites || !run->variables) {
        run_free(run);
        return NULL;
    }
    for (size_t i = 0; i < program->statements->size; i++)
        run->sites[i].run = run;
    promise_owner_init(&run->promises, loop, stop_for_rejection, run);
    list_init(&run->handles);
    task_init(&run->start, "scenario", run_top_level);
    task_init(&run->check, "scenario", stop_unless_alive);
    task_init(&run->wake, "scenario", do_nothing);
    task_init(&run->closing, "scenario close", do_nothing);
    task_init(&run->cleanup, "scenario cleanup", clean_up);
    return run;
}

struct run *run_live(ph_loop *loop, const struct program *program,
                     const struct run_options *options)
{
    struct run *run = run_new(loop, program, options);
    if (!run)
        return NULL;
    run->live = true;
    int err = ph_hook_start(loop, PH_PHASE_PREPARE, "scenario", watch_liveness, run, &run->watch);
    if (!err)
        err = ph_set_timeout(loop, "scenario", options->time_limit_ms, stop_for_time, run,
                             &run->deadline);
    if (run_check(run, err)) {
        task_queue(loop, QUEUE_BEFORE_TIMERS, &run->start);
        task_queue(loop, QUEUE_BEFORE_TIMERS, &run->check);
    }
    return run;
}

void run_alone(const struct program *program, const struct run_options *options,
               struct run_result *result)
{
    ph_loop *loop = NULL;
    int err = ph_loop_new(NODE_POOL_THREADS, &loop);
    struct run *run = err ? NULL : run_new(loop, program, options);
    if (run) {
        task_queue(loop, QUEUE_TICK, &run->start); /* the opening drain follows it */
        run_check(run, ph_loop_run(loop));
        stop_normally(run);
        ph_loop_run(loop); /* clears away what was unref'd */
        *result = run->result;
    } else {
        *result = (struct run_result){.status = RUN_FAILED};
        scenario_fault(&result->error, 0, "cannot make a loop: %s", strerror(err ? -err : ENOMEM));
    }
    ph_loop_free(loop);
    if (run)
        run_free(run);
}
