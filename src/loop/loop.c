/* The phases, in Node's order. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

enum { NODE_POOL_THREADS = 4, PENDING_ROUNDS = 8 };
enum { GROUP_MAX = 64, STREAK_PER_GROUP = 4 };

#define QUICK_GROUP (4 * NS_PER_US)

static bool queued(const ph_loop *loop, enum task_queue queue)
{
    return !list_empty(&loop->queues[queue]);
}

static void invoke(ph_loop *loop, ph_phase phase, struct task *task)
{
    loop->phase = phase;
    meter_callback_begin(loop->meter, phase, task->name);
    task->run(task);
    meter_callback_end(loop->meter);
}

static bool invoke_next(ph_loop *loop, enum task_queue queue, ph_phase phase)
{
    struct list *node = list_shift(&loop->queues[queue]);
    if (node)
        invoke(loop, phase, task_of(node));
    return node != NULL;
}

static bool drain_due(const ph_loop *loop)
{
    return queued(loop, QUEUE_TICK) || queued(loop, QUEUE_MICROTASK) || queued(loop, QUEUE_DRAINED);
}

/* A drain that is due comes first, unless this is that drain. */
static bool may_go_on(const ph_loop *loop, const struct list *queue, ph_phase phase)
{
    return !list_empty(queue) && (phase >= PH_PHASE_NEXT_TICK || !drain_due(loop));
}

/* How many callbacks may share a clock reading, after `streak` quick ones of their name. */
static size_t group_limit(size_t streak)
{
    return streak / STREAK_PER_GROUP < GROUP_MAX ? streak / STREAK_PER_GROUP : GROUP_MAX;
}

/* Runs the queue until it is empty or a drain is due. A clock reading costs more than a small
 * callback, so neighbours of one name are timed as a group while they are quick. */
static inline void invoke_all(ph_loop *loop, struct list *queue, ph_phase phase)
{
    const char *name = NULL;
    size_t streak = 0;
    while (may_go_on(loop, queue, phase)) {
        if (task_of(queue->next)->name != name)
            streak = 0;
        name = task_of(queue->next)->name;
        loop->phase = phase;
        meter_callback_begin(loop->meter, phase, name);
        size_t limit = group_limit(streak);
        size_t count = 0;
        do {
            struct task *task = task_of(list_shift(queue));
            task->run(task);
        } while (++count < limit && may_go_on(loop, queue, phase) &&
                 task_of(queue->next)->name == name);
        streak = meter_group_end(loop->meter, count) < QUICK_GROUP ? streak + count : 0;
    }
}

static void drain(ph_loop *loop)
{
    if (!drain_due(loop))
        return;
    ph_phase phase = loop->phase;
    meter_drain_begin(loop->meter);
    do {
        invoke_all(loop, &loop->queues[QUEUE_TICK], PH_PHASE_NEXT_TICK);
        invoke_all(loop, &loop->queues[QUEUE_MICROTASK], PH_PHASE_MICROTASK);
    } while (queued(loop, QUEUE_TICK) || invoke_next(loop, QUEUE_DRAINED, PH_PHASE_MICROTASK));
    meter_drain_end(loop->meter);
    loop->phase = phase;
}

void loop_run_task(ph_loop *loop, struct task *task)
{
    invoke(loop, loop->phase, task);
    drain(loop);
}

static void begin_phase(ph_loop *loop, ph_phase phase)
{
    loop->phase = phase;
    meter_phase_begin(loop->meter, phase);
}

/* Detaching the queue first makes whatever is queued meanwhile wait for the next pass. */
static void run_batch(ph_loop *loop, struct list *queue)
{
    list_move_all(&loop->batch, queue);
    for (struct list *node; (node = list_shift(&loop->batch));)
        loop_run_task(loop, task_of(node));
}

static void run_phase(ph_loop *loop, ph_phase phase, struct list *queue)
{
    if (list_empty(queue))
        return;
    begin_phase(loop, phase);
    run_batch(loop, queue);
    meter_phase_end(loop->meter);
}

static bool has_queued_work(const ph_loop *loop)
{
    return queued(loop, QUEUE_PENDING) || queued(loop, QUEUE_POLL) || queued(loop, QUEUE_OUTPUT) ||
           queued(loop, QUEUE_CLOSE) || queued(loop, QUEUE_BEFORE_TIMERS);
}

static bool alive(const ph_loop *loop)
{
    return loop->refs > 0 || has_queued_work(loop);
}

static bool may_sleep(const ph_loop *loop)
{
    return loop->refs > 0 && !loop->stopping && !has_queued_work(loop) &&
           loop->immediate_refs == 0 && list_empty(&loop->idle_hooks);
}

static int run_poll(ph_loop *loop)
{
    begin_phase(loop, PH_PHASE_POLL);
    int err = poller_wait(loop, may_sleep(loop) ? timers_deadline(&loop->timers) : 0);
    run_batch(loop, &loop->queues[QUEUE_POLL]);
    meter_phase_end(loop->meter);
    return err;
}

static void run_check(ph_loop *loop)
{
    if (list_empty(&loop->immediates) && !queued(loop, QUEUE_OUTPUT))
        return;
    begin_phase(loop, PH_PHASE_CHECK);
    list_move_all(&loop->batch, &loop->immediates);
    while (!list_empty(&loop->batch)) {
        invoke_all(loop, &loop->batch, PH_PHASE_CHECK);
        drain(loop);
    }
    run_batch(loop, &loop->queues[QUEUE_OUTPUT]);
    meter_phase_end(loop->meter);
}

/* The last reading will do to see that nothing is due: no callback has run since. */
static void run_timers(ph_loop *loop)
{
    if (!queued(loop, QUEUE_BEFORE_TIMERS) && timers_deadline(&loop->timers) > loop->meter->now)
        return;
    begin_phase(loop, PH_PHASE_TIMERS);
    run_batch(loop, &loop->queues[QUEUE_BEFORE_TIMERS]);
    timers_run(loop, clock_now());
    meter_phase_end(loop->meter);
}

/* One iteration. Ticks, then microtasks, drain after every callback in every phase. */
static int turn(ph_loop *loop)
{
    meter_iteration_begin(loop->meter);
    run_phase(loop, PH_PHASE_PENDING, &loop->queues[QUEUE_PENDING]);
    run_phase(loop, PH_PHASE_IDLE, &loop->idle_hooks);
    run_phase(loop, PH_PHASE_PREPARE, &loop->prepare_hooks);
    int err = run_poll(loop);
    for (int round = 0; round < PENDING_ROUNDS && queued(loop, QUEUE_PENDING); round++)
        run_phase(loop, PH_PHASE_PENDING, &loop->queues[QUEUE_PENDING]);
    run_check(loop);
    run_phase(loop, PH_PHASE_CLOSE, &loop->queues[QUEUE_CLOSE]);
    run_timers(loop);
    return err;
}

int ph_loop_run(ph_loop *loop)
{
    if (loop->running)
        return -EBUSY;
    loop->running = true;
    meter_run_begin(loop->meter);
    drain(loop);
    int err = 0;
    if (alive(loop) && !loop->stopping) {
        run_timers(loop);
        do
            err = turn(loop);
        while (!err && alive(loop) && !loop->stopping);
    }
    meter_run_end(loop->meter);
    loop->running = loop->stopping = false;
    loop->phase = PH_PHASE_TIMERS;
    return err;
}

int ph_loop_new(unsigned pool_threads, ph_loop **loop)
{
    ph_loop *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        list_init(&made->queues[queue]);
    list_init(&made->batch);
    list_init(&made->immediates);
    list_init(&made->spent_immediates);
    list_init(&made->idle_hooks);
    list_init(&made->prepare_hooks);
    list_init(&made->watches);
    list_init(&made->timers.disarmed);
    pool_init(&made->pool, pool_threads ? pool_threads : NODE_POOL_THREADS);
    int err = poller_init(made);
    if (!err && !(made->meter = meter_new()))
        err = -ENOMEM;
    if (err) {
        ph_loop_free(made);
        return err;
    }
    *loop = made;
    return 0;
}

static void discard_all(struct list *queue)
{
    for (struct list *node; (node = list_shift(queue));) {
        struct task *task = task_of(node);
        (void)(call_discard(task) || hook_discard(task) || immediate_discard(task) ||
               job_discard(task) || work_discard(task));
    }
}

void ph_loop_free(ph_loop *loop)
{
    if (!loop)
        return;
    pool_destroy(&loop->pool);
    watches_destroy(loop);
    discard_all(&loop->pool.queue);
    discard_all(&loop->poller.posted);
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        discard_all(&loop->queues[queue]);
    for (int slot = SLOT_COUNT - 1; slot >= 0; slot--)
        if (loop->slots[slot])
            loop->slots[slot]->destroy(loop->slots[slot]);
    discard_all(&loop->immediates);
    discard_all(&loop->spent_immediates);
    discard_all(&loop->idle_hooks);
    discard_all(&loop->prepare_hooks);
    timers_destroy(&loop->timers);
    block_cache_free(&loop->blocks);
    poller_destroy(&loop->poller);
    if (loop->meter)
        meter_free(loop->meter);
    free(loop);
}

void task_queue(ph_loop *loop, enum task_queue queue, struct task *task)
{
    if (list_linked(&task->node))
        return;
    if (queue == QUEUE_CLOSE)
        list_prepend(&loop->queues[queue], &task->node);
    else
        list_append(&loop->queues[queue], &task->node);
}

void task_run_last(ph_loop *loop, struct task *task)
{
    if (!list_linked(&task->node))
        list_append(&loop->batch, &task->node);
}

void task_run_next(ph_loop *loop, struct task *task)
{
    if (!list_linked(&task->node))
        list_prepend(&loop->batch, &task->node);
}

struct list *poll_remaining(ph_loop *loop)
{
    return &loop->batch;
}

void ph_loop_stop(ph_loop *loop)
{
    loop->stopping = true;
}

void ph_loop_ref(ph_loop *loop)
{
    loop->refs++;
}

void ph_loop_unref(ph_loop *loop)
{
    loop->refs--;
}

ph_phase ph_loop_phase(const ph_loop *loop)
{
    return loop->phase;
}

uint64_t loop_now(const ph_loop *loop)
{
    return loop->meter->now;
}

uint64_t ph_loop_now(const ph_loop *loop)
{
    return (loop->running ? loop_now(loop) : clock_now()) / NS_PER_MS;
}

uint64_t ph_loop_iteration(const ph_loop *loop)
{
    return counter_get(&loop->meter->iterations);
}

const char *ph_phase_name(ph_phase phase)
{
    static const char *const names[] = {"timers", "pending", "idle",      "prepare",  "poll",
                                        "check",  "close",   "next_tick", "microtask"};
    return (size_t)phase < COUNT_OF(names) ? names[phase] : NULL;
}

struct attachment **loop_slot(ph_loop *loop, enum loop_slot slot)
{
    return &loop->slots[slot];
}

struct meter *loop_meter(ph_loop *loop)
{
    return loop->meter;
}
