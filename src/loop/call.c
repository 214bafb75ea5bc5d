/* One-off calls that cannot be cancelled: ticks, microtasks, pending calls and posts. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    struct task task;
    ph_fn *fn;
    void *arg;
};

struct post {
    struct call call;
    struct meter *meter;
    uint64_t posted_at;
};

static void run_call(struct task *task)
{
    struct call call = *container_of(task, struct call, task);
    free(task);
    call.fn(call.arg);
}

static void run_post(struct task *task)
{
    struct post *post = container_of(task, struct post, call.task);
    meter_event_arrived(post->meter, post->posted_at);
    run_call(task);
}

bool call_discard(struct task *task)
{
    if (task->run != run_call && task->run != run_post)
        return false;
    free(task);
    return true;
}

static int queue_call(ph_loop *loop, enum task_queue queue, const char *name, ph_fn *fn, void *arg)
{
    struct call *call = malloc(sizeof *call);
    if (!call)
        return -ENOMEM;
    *call = (struct call){.fn = fn, .arg = arg};
    task_init(&call->task, name, run_call);
    list_append(&loop->queues[queue], &call->task.node);
    return 0;
}

int ph_next_tick(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_TICK, name, fn, arg);
}

int ph_queue_microtask(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_MICROTASK, name, fn, arg);
}

int ph_queue_pending(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    return queue_call(loop, QUEUE_PENDING, name, fn, arg);
}

int ph_loop_post(ph_loop *loop, const char *name, ph_fn *fn, void *arg)
{
    struct post *post = malloc(sizeof *post);
    if (!post)
        return -ENOMEM;
    *post = (struct post){{.fn = fn, .arg = arg}, loop->meter, clock_now()};
    task_init(&post->call.task, name, run_post);
    task_post(loop, &post->call.task);
    return 0;
}
