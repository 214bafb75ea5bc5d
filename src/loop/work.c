/* The public calls for pool work. */
#include "loop/work.h"

#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

static void finish_work(struct task *task)
{
    ph_work *work = container_of(task, ph_work, job.done);
    work->kind->report(work, work->cancelled ? -ECANCELED : 0);
    work->kind->discard(&work->job);
}

bool work_discard(struct task *task)
{
    if (task->run != finish_work)
        return false;
    ph_work *work = container_of(task, ph_work, job.done);
    work->kind->discard(&work->job);
    return true;
}

int work_submit(ph_loop *loop, const char *name, ph_work *work, const struct work_kind *kind,
                ph_work **handle)
{
    work->kind = kind;
    work->cancelled = false;
    int err = job_submit(loop, &work->job, name, kind->run, finish_work);
    if (err) {
        kind->discard(&work->job);
        return err;
    }
    work->job.discard = kind->discard;
    if (handle)
        *handle = work;
    return 0;
}

int ph_work_cancel(ph_work *work)
{
    if (work->cancelled)
        return -EALREADY;
    if (!job_cancel(work->job.loop, &work->job))
        return -EBUSY;
    work->cancelled = true;
    work->job.done.run = finish_work;
    task_queue(work->job.loop, QUEUE_POLL, &work->job.done);
    return 0;
}

struct user_work {
    ph_work work;
    ph_fn *run;
    ph_fn *done; /* at most one of these two */
    ph_done_fn *done_or_cancelled;
    void *arg;
};

static void run_user_work(struct job *job)
{
    struct user_work *user = container_of(job, struct user_work, work.job);
    user->run(user->arg);
}

static void report_user_work(ph_work *work, int error)
{
    struct user_work *user = container_of(work, struct user_work, work);
    if (user->done)
        user->done(user->arg);
    else if (user->done_or_cancelled)
        user->done_or_cancelled(error, user->arg);
}

static void free_user_work(struct job *job)
{
    free(container_of(job, struct user_work, work.job));
}

static int submit_copy(ph_loop *loop, const char *name, struct user_work user, ph_work **handle)
{
    static const struct work_kind kind = {run_user_work, report_user_work, free_user_work};
    struct user_work *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = user;
    return work_submit(loop, name, &made->work, &kind, handle);
}

int ph_queue_work(ph_loop *loop, const char *name, ph_fn *work, ph_fn *done, void *arg)
{
    return submit_copy(loop, name, (struct user_work){.run = work, .done = done, .arg = arg}, NULL);
}

int ph_work_submit(ph_loop *loop, const char *name, ph_fn *work, ph_done_fn *done, void *arg,
                   ph_work **handle)
{
    struct user_work user = {.run = work, .done_or_cancelled = done, .arg = arg};
    return submit_copy(loop, name, user, handle);
}
