/* One-off calls that cannot be cancelled: ticks, microtasks, pending calls and posts. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    struct task task;
    ph_loop *loop;
    ph_fn *fn;
    void *arg;
};

/* From malloc, because the loop's blocks are for its own thread. */
struct post {
    struct call call;
    uint64_t posted_at;
};

static struct call *call_of(struct task *task)
{
    return container_of(task, struct call, task);
}

static void run_call(struct task *task)
{
    struct call *call = call_of(task);
    ph_fn *fn = call->fn;
    void *arg = call->arg;
    block_release(&call->loop->blocks, call, sizeof *call);
    fn(arg);
}

static void run_post(struct task *task)
{
    struct post post = *container_of(task, struct post, call.task);
    free(task);
    meter_event_arrived(post.call.loop->meter, post.posted_at);
    post.call.fn(post.call.arg);
}

bool call_discard(struct task *task)
{
    if (task->run == run_call)
        block_release(&call_of(task)->loop->blocks, task, sizeof(struct call));
    else if (task->run == run_post)
        free(task);
    else
        return false;
    return true;
}

static int queue_call(ph_loop *loop, enum task_queue queue, const char *name, ph_fn *fn, void *arg)
{
    struct call *call = block_allocate(&loop->blocks, sizeof *call);
    if (!call)
        return -ENOMEM;
    *call = (struct call){.loop = loop, .fn = fn, .arg = arg};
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
    *post = (struct post){{.loop = loop, .fn = fn, .arg = arg}, clock_now()};
    task_init(&post->call.task, name, run_post);
    task_post(loop, &post->call.task);
    return 0;
}
