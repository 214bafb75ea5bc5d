/* The phases, in Node's order. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

enum { NODE_POOL_THREADS = 4, PENDING_ROUNDS = 8 };

static bool queued(const ph_loop *loop, enum task_queue queue)
{
    return !list_empty(&loop->queues[queue]);
}

static void invoke(ph_loop *loop, ph_phase phase, struct task *task)
{
    loop->phase = phase;
    meter_callback_begin(loop->meter, phase, task->name);
    task->run(task);
    meter_callback_end(loop->meter, loop_update_clock(loop));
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

static void drain(ph_loop *loop)
{
    if (!drain_due(loop))
        return;
    ph_phase phase = loop->phase;
    meter_drain_begin(loop->meter);
    do {
        while (invoke_next(loop, QUEUE_TICK, PH_PHASE_NEXT_TICK))
            continue;
        while (invoke_next(loop, QUEUE_MICROTASK, PH_PHASE_MICROTASK))
            continue;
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
    run_batch(loop, &loop->immediates);
    run_batch(loop, &loop->queues[QUEUE_OUTPUT]);
    meter_phase_end(loop->meter);
}

/* The last reading will do to see that nothing is due: no callback has run since. */
static void run_timers(ph_loop *loop)
{
    if (!queued(loop, QUEUE_BEFORE_TIMERS) && timers_deadline(&loop->timers) > loop->now)
        return;
    begin_phase(loop, PH_PHASE_TIMERS);
    run_batch(loop, &loop->queues[QUEUE_BEFORE_TIMERS]);
    timers_run(loop, loop_update_clock(loop));
    meter_phase_end(loop->meter);
}

/* One iteration. Ticks, then microtasks, drain after every callback in every phase. */
static int turn(ph_loop *loop)
{
    loop->iterations++;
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
    loop->busy_from = loop_update_clock(loop);
    meter_run_begin(loop->meter, loop->now);
    drain(loop);
    int err = 0;
    if (alive(loop) && !loop->stopping) {
        run_timers(loop);
        do
            err = turn(loop);
        while (!err && alive(loop) && !loop->stopping);
    }
    loop->busy_from = NEVER;
    meter_run_end(loop->meter, loop_update_clock(loop));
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
    made->busy_from = NEVER;
    list_init(&made->batch);
    list_init(&made->immediates);
    list_init(&made->spent_immediates);
    list_init(&made->idle_hooks);
    list_init(&made->prepare_hooks);
    list_init(&made->watches);
    timers_init(&made->timers);
    pool_init(&made->pool, pool_threads ? pool_threads : NODE_POOL_THREADS);
    int err = poller_init(made);
    if (!err && !(made->meter = meter_new(loop_update_clock(made))))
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
    for (struct attachment *attachment; (attachment = loop->attachments);) {
        loop->attachments = attachment->next;
        attachment->destroy(attachment);
    }
    discard_all(&loop->immediates);
    discard_all(&loop->spent_immediates);
    discard_all(&loop->idle_hooks);
    discard_all(&loop->prepare_hooks);
    timers_destroy(&loop->timers);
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
    return loop->now;
}

uint64_t loop_stuck_for(const ph_loop *loop)
{
    uint64_t now = clock_now(); /* first, so that a delay here cannot age a turn that has ended */
    return ns_between(loop->busy_from, now);
}

uint64_t ph_loop_now(const ph_loop *loop)
{
    return (loop->running ? loop->now : clock_now()) / NS_PER_MS;
}

uint64_t ph_loop_iteration(const ph_loop *loop)
{
    return loop->iterations;
}

const char *ph_phase_name(ph_phase phase)
{
    static const char *const names[] = {"timers", "pending", "idle",      "prepare",  "poll",
                                        "check",  "close",   "next_tick", "microtask"};
    return (size_t)phase < COUNT_OF(names) ? names[phase] : NULL;
}

void loop_attach(ph_loop *loop, struct attachment *attachment, attachment_fn *destroy)
{
    *attachment = (struct attachment){loop->attachments, destroy};
    loop->attachments = attachment;
}

struct attachment *loop_attachment(const ph_loop *loop, attachment_fn *destroy)
{
    struct attachment *attachment = loop->attachments;
    while (attachment && attachment->destroy != destroy)
        attachment = attachment->next;
    return attachment;
}

struct meter *loop_meter(ph_loop *loop)
{
    return loop->meter;
}
