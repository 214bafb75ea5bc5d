#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* A thread names itself: naming another needs /proc, which may be closed to the process. */
struct launch {
    void *(*run)(void *arg);
    void *arg;
    char name[16];
};

static _Thread_local bool blocks_signals;

bool thread_blocks_signals(void)
{
    return blocks_signals;
}

static void *run_named(void *arg)
{
    struct launch launch = *(struct launch *)arg;
    free(arg);
    blocks_signals = true;
    pthread_setname_np(pthread_self(), launch.name);
    return launch.run(launch.arg);
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *arg), void *arg)
{
    struct launch *launch = malloc(sizeof *launch);
    if (!launch)
        return -ENOMEM;
    *launch = (struct launch){.run = run, .arg = arg};
    snprintf(launch->name, sizeof launch->name, "%s", name);
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int err = pthread_create(thread, NULL, run_named, launch);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (err)
        free(launch);
    return -err;
}
