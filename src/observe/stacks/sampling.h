/* One look at a thread's stack, taken in one of two ways. */
#pragma once

#include "observe/stacks/symbols.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <time.h>

struct stack_sample {
    uint64_t at;
    char syscall[FRAME_NAME_MAX]; /* as in struct stack */
    size_t depth;
    uintptr_t addresses[STACK_DEPTH_MAX];
};

/* Looks at a thread from outside. Returns false unless it slept all the while. */
bool sample_sleeping(struct symbols *symbols, pid_t thread, struct stack_sample *sample);

/* Has a thread that computes take a sample itself. All zeros is an unused one. */
struct probe {
    pid_t thread; /* that `timer` is for, or 0 */
    timer_t timer;
    atomic_bool filled;
    struct stack_sample sample;
};

/* Installs the signal handler, for these probes. Returns 0, or -EBUSY if the signal has one. */
int probes_start(struct probe *all, size_t count);
/* When this returns, the probes may be freed. */
void probes_stop(void);
/* To be called on each thread that is to be probed. */
void probes_admit(void *unused);

/* Asks for a sample, to be taken once the thread has computed a little more. */
void probe_arm(struct probe *probe, pid_t thread, clockid_t cpu_clock);
void probe_disarm(struct probe *probe);
/* Returns false if no sample has been taken since the last call. */
bool probe_take(struct probe *probe, struct stack_sample *sample);
