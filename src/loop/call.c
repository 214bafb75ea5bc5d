/* One-off calls that cannot be cancelled: ticks, microtasks, pending calls and posts. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    struct task task;
    ph_fn *fn;
    void *arg;
    struct meter *meter;
    uint64_t posted_at; /* 0 unless it came from ph_loop_post */
};

static void run_call(struct task *task)
{
    struct call call = *container_of(task, struct call, task);
    free(task);
    if (call.posted_at)
        meter_event_arrived(call.meter, call.posted_at);
    call.fn(call.arg);
}

bool call_discard(struct task *task)
{
    if (task->run != run_call)
        return false;
    free(task);
    return true;
}

static struct call *call_new(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    struct call *call = malloc(sizeof *call);
    if (call) {
        *call = (struct call){.fn = fn, .arg = arg, .meter = loop->meter};
        task_init(&call->task, name, run_call);
    }
    return call;
}

static int queue_call(ph_loop *loop, enum task_queue queue, struct call *call)
{
    if (!call)
        return -ENOMEM;
    task_queue(loop, queue, &call->task);
    return 0;
}

int ph_next_tick(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_TICK, call_new(loop, name, fn, arg));
}

int ph_queue_microtask(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_MICROTASK, call_new(loop, name, fn, arg));
}

int ph_queue_pending(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_PENDING, call_new(loop, name, fn, arg));
}

int ph_loop_post(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    struct call *call = call_new(loop, name, fn, arg);
    if (!call)
        return -ENOMEM;
    call->posted_at = clock_now();
    task_post(loop, &call->task);
    return 0;
}
