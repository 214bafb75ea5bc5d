/* Idle and prepare hooks. */
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct ph_hook {
    struct task task;
    ph_loop *loop;
    struct list *phase_hooks;
    ph_fn *fn; /* once closing, the close callback */
    void *arg;
    bool closing, keeps_alive;
};

static void run_hook(struct task *task)
{
    ph_hook *hook = container_of(task, ph_hook, task);
    bool closing = hook->closing;
    if (!closing)
        list_append(hook->phase_hooks, &task->node);
    if (hook->fn)
        hook->fn(hook->arg);
    if (closing)
        free(hook);
}

bool hook_discard(struct task *task)
{
    if (task->run != run_hook)
        return false;
    free(task);
    return true;
}

int ph_hook_start(ph_loop *loop, ph_phase phase, const char *name, ph_fn *fn, void *arg,
                  ph_hook **hook)
{
    if (phase != PH_PHASE_IDLE && phase != PH_PHASE_PREPARE)
        return -EINVAL;
    ph_hook *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    struct list *hooks = phase == PH_PHASE_IDLE ? &loop->idle_hooks : &loop->prepare_hooks;
    *made = (ph_hook){.loop = loop, .phase_hooks = hooks, .fn = fn, .arg = arg};
    task_init(&made->task, name, run_hook);
    list_append(hooks, &made->task.node);
    ph_hook_ref(made);
    *hook = made;
    return 0;
}

void ph_hook_ref(ph_hook *hook)
{
    count_share(&hook->loop->refs, &hook->keeps_alive, !hook->closing);
}

void ph_hook_unref(ph_hook *hook)
{
    count_share(&hook->loop->refs, &hook->keeps_alive, false);
}

void ph_hook_close(ph_hook *hook, ph_fn *on_close)
{
    if (hook->closing)
        return;
    hook->closing = true;
    hook->fn = on_close;
    ph_hook_unref(hook);
    task_cancel(&hook->task);
    task_queue(hook->loop, QUEUE_CLOSE, &hook->task);
}
