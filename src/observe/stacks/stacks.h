/* The stacks of loops that stall, sampled while the stall lasts. */
#pragma once

#include <phased/loop.h>

enum { STACK_DEPTH_MAX = 32, FRAME_NAME_MAX = 64 };

struct stack {
    unsigned samples, samples_in_all; /* those that had this stack, and all in the period */
    /* What the thread slept in: a system call's name, "page fault", or, where the process may not
     * read that, the kernel's function, as in "kernel:hrtimer_nanosleep". Empty if it computed. */
    char syscall[FRAME_NAME_MAX];
    size_t depth;
    /* Innermost first. Code without a name is given as "libc.so.6+0x8f1c4". */
    char frames[STACK_DEPTH_MAX][FRAME_NAME_MAX];
};

struct stacks;

/* Starts a thread, and installs a handler for SIGURG. The loops must outlive it. Returns 0, -EBUSY
 * if SIGURG has a handler already, or another -errno. */
int stacks_start(ph_loop *const *loops, size_t count, struct stacks **stacks);
/* NULL is allowed. */
void stacks_stop(struct stacks *stacks);

/* Any thread. The stack that was sampled most often between two instants of the monotonic clock,
 * also while the stall goes on. Returns false if there is no sample. */
bool stacks_find(struct stacks *stacks, size_t worker, uint64_t from, uint64_t until,
                 struct stack *stack);
