/* A run's life: its start, its limits, its handles, and an end that leaves nothing behind. */
#include "scenario/model.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { NODE_POOL_THREADS = 4 };

static const struct {
    size_t alone, live;
    const char *what;
} limits[USE_COUNT] = {
    [USE_LINES] = {SIZE_MAX, 5000, "lines of output"},
    [USE_OUTPUT] = {SIZE_MAX, 1 << 20, "bytes of output"},
    [USE_HANDLES] = {2000000, 10000, "handles, promises and queued callbacks"},
    [USE_CHAIN] = {SIZE_MAX, 100000, "ticks and microtasks in one drain"},
    [USE_OPEN_SOCKETS] = {SIZE_MAX, 128, "open sockets and servers"},
    [USE_SOCKETS] = {SIZE_MAX, 4096, "sockets and servers in all"},
    [USE_SENT] = {SIZE_MAX, 8 << 20, "bytes written to sockets"},
    [USE_DEPTH] = {1000, 1000, "for the depth of calls and their blocks"},
};

static const struct loop_model *const models[MODEL_COUNT] = {&node_model, &node10_model,
                                                             &browser_model};

void run_stop(struct run *run, enum run_status status, uint32_t line, const char *format, ...)
{
    if (run->stopped)
        return;
    run->stopped = true;
    run->result.status = status;
    run->result.duration = clock_now() - run->started_at;
    run->result.error.line = line;
    if (status != RUN_UNHANDLED_REJECTION)
        run->result.end_line = line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->result.error.text, sizeof run->result.error.text, format, arguments);
    va_end(arguments);
    record_end(run);
    task_queue(run->loop, QUEUE_DRAINED, &run->cleanup);
}

/* The line that is running, or else the oldest that keeps the run alive. */
static uint32_t line_holding(const struct run *run)
{
    if (run->at.in_callback || !run->refs)
        return run->at.current->line;
    list_each (node, &run->handles) {
        const struct handle *handle = container_of(node, struct handle, node);
        if (handle->active && !handle->unreferenced)
            return handle->statement->line;
    }
    return run->at.current->line;
}

static void stop_for_time(void *arg)
{
    struct run *run = arg;
    if (run->stopped)
        return;
    run->result.setting = run->options.time_limit_name;
    run_stop(run, RUN_LIMIT, line_holding(run), "stopped at the time limit of %u ms",
             run->options.time_limit_ms);
}

static void on_unhandled_rejection(const char *name, int error, void *arg)
{
    (void)error;
    struct run *run = arg;
    const struct origin *origin = origin_named(name);
    if (run->stopped)
        return;
    run->result.end_line =
        origin->rejected_by ? origin->rejected_by : origin_statement(origin)->line;
    note_step(run, STEP_REJECTION, 0, "unhandled rejection");
    if (!run->model->survives_rejections)
        run_stop(run, RUN_UNHANDLED_REJECTION, 0, "unhandled rejection");
}

bool run_check(struct run *run, int err)
{
    if (err)
        run_stop(run, RUN_FAILED, run->at.current->line, "%s", strerror(-err));
    return !err;
}

static enum run_status cancelled_with(const struct run *run)
{
    return run->options.cancelled ? atomic_load(run->options.cancelled) : RUN_OK;
}

static bool out_of_time(const struct run *run)
{
    uint64_t limit = run->options.time_limit_ms * NS_PER_MS;
    return limit && clock_now() - run->started_at >= limit;
}

bool run_must_end(const struct run *run)
{
    return run->stopped || out_of_time(run) || cancelled_with(run) != RUN_OK;
}

bool run_continues(struct run *run)
{
    if (out_of_time(run))
        stop_for_time(run);
    enum run_status status = run->stopped ? RUN_OK : cancelled_with(run);
    if (status != RUN_OK)
        run_stop(run, status, line_holding(run), "%s",
                 status == RUN_STOPPED ? "stopped on request" : "the daemon is stopping");
    return !run->stopped;
}

bool run_use(struct run *run, enum resource resource, size_t amount)
{
    run->used[resource] += amount;
    size_t used = run->used[resource] + (resource == USE_HANDLES ? run->promises.count : 0);
    size_t most = run->live ? limits[resource].live : limits[resource].alone;
    if (used > most)
        run_stop(run, RUN_LIMIT, run->at.current->line, "stopped at the limit of %zu %s", most,
                 limits[resource].what);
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
    if (run->model->end)
        run->model->end(run);
    promise_owner_clear(&run->promises);
    run->cancelled_all = true;
}

static void run_free(struct run *run)
{
    free(run->model_state);
    free(run->origins);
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
    record_start(run);
    if (run->options.time_limit_ms)
        run_check(run, ph_set_timeout(run->loop, "scenario", run->options.time_limit_ms,
                                      stop_for_time, run, &run->deadline));
    execute_block(run, run->program->statements, NULL);
    leave_callback(run);
}

static bool alive(const struct run *run)
{
    return run->refs > 0 || list_linked(&run->closing.node);
}

bool run_test_liveness(struct run *run)
{
    if (!alive(run))
        run_stop(run, RUN_OK, 0, "%s", "");
    return !run->stopped;
}

static void stop_unless_alive(struct task *task)
{
    run_test_liveness(container_of(task, struct run, check));
}

/* The loop may have other work, so the run tests its own liveness. Node does that after timers, and
 * none of a finished run's callbacks can come between there and prepare. Its first iteration always
 * happens, but must not sleep. */
static void watch_liveness(void *arg)
{
    struct run *run = arg;
    if (alive(run) || list_linked(&run->start.node))
        return;
    if (ph_loop_iteration(run->loop) == run->first_iteration + 1)
        task_queue(run->loop, QUEUE_POLL, &run->wake);
    else
        run_test_liveness(run);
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
    const struct loop_model *model = models[options->model];
    *run = (struct run){
        .loop = loop,
        .program = program,
        .model = model,
        .model_state = model->state_size ? calloc(1, model->state_size) : NULL,
        .options = *options,
        .origins = calloc(program->statements->size, sizeof(struct origin)),
        .variables = calloc(program->variable_count, sizeof(struct variable)),
        .at = {.callback = program->statements, .current = program->statements, .phase = "main"},
        .started_at = clock_now(),
    };
    if (!run->origins || !run->variables || (model->state_size && !run->model_state)) {
        run_free(run);
        return NULL;
    }
    for (size_t i = 0; i < program->statements->size; i++)
        run->origins[i].run = run;
    promise_owner_init(&run->promises, loop, on_unhandled_rejection, run);
    run->promises.microtasks = &run->hops;
    list_init(&run->hops);
    list_init(&run->handles);
    list_init(&run->jobs);
    list_init(&run->record.entries);
    task_init(&run->start, "scenario", run_top_level);
    task_init(&run->check, "scenario", stop_unless_alive);
    task_init(&run->wake, "scenario", do_nothing);
    task_init(&run->closing, "scenario close", do_nothing);
    task_init(&run->cleanup, "scenario cleanup", clean_up);
    if (model->begin)
        model->begin(run);
    return run;
}

struct run *run_live(ph_loop *loop, const struct program *program,
                     const struct run_options *options)
{
    struct run *run = run_new(loop, program, options);
    if (!run)
        return NULL;
    run->live = true;
    if (run_check(run, ph_hook_start(loop, PH_PHASE_PREPARE, "scenario", watch_liveness, run,
                                     &run->watch))) {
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
    struct run *run = err ? NULL : run_live(loop, program, options);
    if (run) {
        run->live = false;
        run_check(run, ph_loop_run(loop));
        ph_loop_run(loop); /* clears away, if that failed */
        *result = run->result;
    } else {
        *result = (struct run_result){.status = RUN_FAILED};
        scenario_fault(&result->error, 0, "cannot make a loop: %s", strerror(err ? -err : ENOMEM));
    }
    ph_loop_free(loop);
    if (run)
        run_free(run);
}
