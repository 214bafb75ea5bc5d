#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

struct ph_immediate {
    struct task task;
    ph_loop *loop;
    ph_fn *fn;
    void *arg;
    bool spent, held, keeps_alive, keeps_awake;
};

static void set_referenced(ph_immediate *immediate, bool referenced)
{
    referenced = referenced && !immediate->spent;
    count_share(&immediate->loop->refs, &immediate->keeps_alive, referenced);
    count_share(&immediate->loop->immediate_refs, &immediate->keeps_awake, referenced);
}

void ph_immediate_clear(ph_immediate *immediate)
{
    immediate->spent = true;
    set_referenced(immediate, false);
    task_cancel(&immediate->task);
    if (immediate->held)
        list_append(&immediate->loop->spent_immediates, &immediate->task.node);
    else
        free(immediate);
}

static void run_immediate(struct task *task)
{
    ph_immediate *immediate = container_of(task, ph_immediate, task);
    ph_fn *fn = immediate->fn;
    void *arg = immediate->arg;
    ph_immediate_clear(immediate);
    fn(arg);
}

bool immediate_discard(struct task *task)
{
    if (task->run != run_immediate)
        return false;
    free(task);
    return true;
}

int ph_set_immediate(ph_loop *loop, const char *name, ph_fn *fn, void *arg,
                     ph_immediate **immediate)
{
    ph_immediate *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (ph_immediate){.loop = loop, .fn = fn, .arg = arg, .held = immediate != NULL};
    task_init(&made->task, name, run_immediate);
    list_append(&loop->immediates, &made->task.node);
    set_referenced(made, true);
    if (immediate)
        *immediate = made;
    return 0;
}

void ph_immediate_ref(ph_immediate *immediate)
{
    set_referenced(immediate, true);
}

void ph_immediate_unref(ph_immediate *immediate)
{
    set_referenced(immediate, false);
}

void ph_immediate_release(ph_immediate *immediate)
{
    if (!immediate)
        return;
    immediate->held = false;
    if (immediate->spent)
        ph_immediate_clear(immediate);
}
