/* Sampling a thread that sleeps, without disturbing it.
 *
 * /proc/self/task/TID/syscall has the call that it sleeps in, and ends with its stack pointer and
 * program counter, from which another thread can unwind. A process that has changed its user may
 * not read that file. `wchan` then still names the kernel's function. */
#include "observe/stacks/sampling.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/whole_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum { LINE_MAX_LENGTH = 512, NOT_IN_A_CALL = -1 };

#define CALL(name)                                                                                 \
    {                                                                                              \
        SYS_##name, #name                                                                          \
    }

/* Those that are apt to sleep. Others are shown by number. */
static const struct {
    long number;
    const char *name;
} calls[] = {
    CALL(read),
    CALL(readv),
    CALL(pread64),
    CALL(preadv),
    CALL(preadv2),
    CALL(write),
    CALL(writev),
    CALL(pwrite64),
    CALL(pwritev),
    CALL(pwritev2),
    CALL(sendfile),
    CALL(splice),
    CALL(copy_file_range),
    CALL(openat),
    CALL(openat2),
    CALL(close),
    CALL(statx),
    CALL(statfs),
    CALL(fstatfs),
    CALL(getdents64),
    CALL(readlinkat),
    CALL(faccessat),
    CALL(unlinkat),
    CALL(mkdirat),
    CALL(renameat2),
    CALL(fsync),
    CALL(fdatasync),
    CALL(ftruncate),
    CALL(fallocate),
    CALL(flock),
    CALL(fcntl),
    CALL(ioctl),
    CALL(connect),
    CALL(accept4),
    CALL(recvfrom),
    CALL(recvmsg),
    CALL(sendto),
    CALL(sendmsg),
    CALL(ppoll),
    CALL(pselect6),
    CALL(epoll_pwait),
    CALL(epoll_ctl),
    CALL(io_uring_enter),
    CALL(futex),
    CALL(nanosleep),
    CALL(clock_nanosleep),
    CALL(restart_syscall),
    CALL(rt_sigtimedwait),
    CALL(wait4),
    CALL(waitid),
    CALL(clone),
    CALL(clone3),
    CALL(munmap),
    CALL(mprotect),
    CALL(madvise),
    CALL(brk),
    CALL(getrandom),
#ifdef SYS_newfstatat
    CALL(newfstatat),
    CALL(fstat),
    CALL(mmap),
    CALL(accept),
#endif
#ifdef SYS_poll
    CALL(poll),
    CALL(epoll_wait),
    CALL(access),
    CALL(readlink),
    CALL(rename),
    CALL(unlink),
    CALL(mkdir),
    CALL(pause),
#endif
};

static void name_call(long number, char name[FRAME_NAME_MAX])
{
    snprintf(name, FRAME_NAME_MAX, number == NOT_IN_A_CALL ? "page fault" : "syscall %ld", number);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i].number == number)
            snprintf(name, FRAME_NAME_MAX, "%s", calls[i].name);
}

static int read_about(pid_t thread, const char *name, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    return read_whole_file(path, LINE_MAX_LENGTH, text);
}

static bool name_kernel_function(pid_t thread, struct stack_sample *sample)
{
    struct buffer text = {0};
    bool sleeps = read_about(thread, "wchan", &text) == 0 && text.length > 1; /* else "0" */
    if (sleeps)
        snprintf(sample->syscall, sizeof sample->syscall, "kernel:%.*s",
                 (int)strcspn(text.data, "."), text.data);
    buffer_free(&text);
    return sleeps;
}

/* The line is "running", or the call's number, then other numbers in hexadecimal. */
static bool unwind(struct symbols *symbols, const char *line, struct stack_sample *sample)
{
    char *rest;
    long number = strtol(line, &rest, 10);
    if (rest == line)
        return false;
    uintptr_t stack_pointer = 0;
    uintptr_t program_counter = 0;
    while (rest[0] == ' ' && rest[1] == '0') {
        stack_pointer = program_counter;
        program_counter = strtoul(rest, &rest, 16);
    }
    name_call(number, sample->syscall);
    symbols_refresh(symbols);
    sample->depth = symbols_unwind(symbols, stack_pointer, program_counter, sample->addresses);
    return true;
}

bool sample_sleeping(struct symbols *symbols, pid_t thread, struct stack_sample *sample)
{
    *sample = (struct stack_sample){.at = clock_now()};
    struct buffer before = {0};
    struct buffer after = {0};
    int err = read_about(thread, "syscall", &before);
    bool slept = err == -EACCES || err == -EPERM
                     ? name_kernel_function(thread, sample)
                     : !err && unwind(symbols, before.data, sample) &&
                           read_about(thread, "syscall", &after) == 0 &&
                           span_equals(buffer_span(&before), buffer_span(&after));
    buffer_free(&before);
    buffer_free(&after);
    return slept;
}
