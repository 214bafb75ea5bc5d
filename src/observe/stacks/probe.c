/* Sampling a thread that computes.
 *
 * A signal that is simply sent would end any sleep that the thread is in, with EINTR. So it comes
 * from a timer on the thread's own CPU clock, which runs only while the thread does. The kernel
 * delivers it on the way back to the thread's code, where there is no call to interrupt. */
#include "observe/stacks/sampling.h"

#include "base/clock.h"
#include "base/list.h"

#include <errno.h>
#include <execinfo.h>
#include <sched.h>
#include <signal.h>

/* Few programs use it, and by default it is ignored, so a late one is harmless. */
enum { PROBE_SIGNAL = SIGURG };
enum { HANDLER_FRAMES_MAX = 4 };

#define CPU_BEFORE_SAMPLE (100 * NS_PER_US)

static struct {
    _Atomic(struct probe *) all;
    _Atomic size_t count;
    atomic_int running; /* handlers */
    struct sigaction before;
} probes;

static void fill(struct stack_sample *sample, void *const *frames, size_t count,
                 const void *handler_returns_to)
{
    size_t first = 0;
    while (first < count && frames[first++] != handler_returns_to)
        continue;
    *sample = (struct stack_sample){.at = clock_now()};
    /* A return address may be past the end of the calling function. The byte before it is not. */
    for (size_t i = first; i < count && sample->depth < STACK_DEPTH_MAX; i++)
        sample->addresses[sample->depth++] = (uintptr_t)frames[i] - (i > first);
}

static void take_sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    int saved_errno = errno;
    probes.running++;
    struct probe *all = probes.all;
    size_t index = (size_t)info->si_value.sival_int;
    if (all && info->si_code == SI_TIMER && index < probes.count && !all[index].filled) {
        void *frames[HANDLER_FRAMES_MAX + STACK_DEPTH_MAX];
        int count = backtrace(frames, COUNT_OF(frames));
        fill(&all[index].sample, frames, (size_t)count, __builtin_return_address(0));
        all[index].filled = true;
    }
    probes.running--;
    errno = saved_errno;
}

int probes_start(struct probe *all, size_t count)
{
    struct sigaction before;
    sigaction(PROBE_SIGNAL, NULL, &before);
    if ((before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN) ||
        !atomic_compare_exchange_strong(&probes.all, &(struct probe *){NULL}, all))
        return -EBUSY;
    probes.before = before;
    probes.count = count;
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library, which a handler must not do */
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(PROBE_SIGNAL, &action, NULL);
    return 0;
}

void probes_stop(void)
{
    for (size_t i = 0; i < probes.count; i++)
        if (probes.all[i].thread)
            timer_delete(probes.all[i].timer);
    sigaction(PROBE_SIGNAL, &probes.before, NULL);
    probes.count = 0;
    probes.all = NULL;
    while (probes.running > 0)
        sched_yield();
}

void probes_admit(void *unused)
{
    (void)unused;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, PROBE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void probe_arm(struct probe *probe, pid_t thread, clockid_t cpu_clock)
{
    if (probe->thread != thread) {
        if (probe->thread)
            timer_delete(probe->timer);
        struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                                 .sigev_signo = PROBE_SIGNAL,
                                 .sigev_value.sival_int = (int)(probe - probes.all)};
        event._sigev_un._tid = thread; /* sigev_notify_thread_id, which glibc 2.36 lacks */
        probe->thread = timer_create(cpu_clock, &event, &probe->timer) == 0 ? thread : 0;
    }
    struct itimerspec soon = {.it_value = ns_timespec(CPU_BEFORE_SAMPLE)};
    if (probe->thread)
        timer_settime(probe->timer, 0, &soon, NULL);
}

void probe_disarm(struct probe *probe)
{
    if (probe->thread)
        timer_settime(probe->timer, 0, &(struct itimerspec){0}, NULL);
}

bool probe_take(struct probe *probe, struct stack_sample *sample)
{
    if (!probe->filled)
        return false;
    *sample = probe->sample;
    probe->filled = false;
    return sample->depth > 0;
}
