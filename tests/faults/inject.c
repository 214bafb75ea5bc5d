/* Preloaded into phased, this makes chosen calls fail, come up short or hang, and moves the wall
 * clock of that process. A test steers it through the file named by FAULT_CONTROL, which both map.
 * See tests/integration/injector.py. With FAULT_TRACE set, it logs where a fault first strikes. */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <liburing.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { SHORTEN = -1, HANG = -2 }; /* in place of an errno */

struct control {
    _Atomic int64_t error;       /* 0 while nothing is to be injected */
    _Atomic int64_t first, last; /* of the matching calls, counted from 1 */
    _Atomic int64_t seen;
    _Atomic int64_t clock_shift;  /* seconds */
    _Atomic int64_t uptime_shift; /* which also makes timers that late */
    _Atomic int64_t refuses_ring;
    char calls[512]; /* names, with a space before and after each */
};

static struct control *control;

/* The definition that ours hides. Calls arrive before any constructor has run. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic next;                                                                 \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(&(name)))next;                                                                 \
    })

__attribute__((constructor)) static void map_control(void)
{
    const char *path = getenv("FAULT_CONTROL");
    if (!path || strcmp(program_invocation_short_name, "phased") != 0)
        return;
    int fd = open(path, O_RDWR);
    void *mapped = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    control = mapped;
}

static int fault_for(const char *name)
{
    int error = control ? (int)control->error : 0;
    if (!error || !strstr(control->calls, name))
        return 0;
    int64_t number = ++control->seen;
    if (number < control->first || number > control->last)
        return 0;
    if (number == control->first && getenv("FAULT_TRACE")) {
        void *frames[24];
        backtrace_symbols_fd(frames, backtrace(frames, 24), STDERR_FILENO);
    }
    while (control->error == HANG)
        usleep(2000);
    return error == HANG ? 0 : error;
}

static bool fails(const char *name)
{
    int error = fault_for(name);
    if (error > 0)
        errno = error;
    return error > 0;
}

/* The C library's own allocations are left alone: the calls that make them are failed as a whole.
 * OpenSSL makes thousands, so its are named apart. */
static bool allocation_fails(void *caller)
{
    struct dl_find_object found;
    if (!control || !control->error || _dl_find_object(caller, &found) < 0)
        return false;
    const char *library = found.dlfo_link_map->l_name;
    if (strstr(library, "/libc.") || strstr(library, "/ld-") || strstr(library, "san.so"))
        return false;
    return fails(strstr(library, "/libcrypto.") || strstr(library, "/libssl.") ? " openssl "
                                                                               : " malloc ");
}

/* LeakSanitizer ignores what the dynamic loader keeps, but cannot see that it called our malloc. */
const char *__lsan_default_suppressions(void)
{
    return "leak:elf/dl-\nleak:ld-linux\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

#define ALLOCATOR(type, name, parameters, arguments)                                               \
    type name parameters                                                                           \
    {                                                                                              \
        return allocation_fails(__builtin_return_address(0)) ? NULL : NEXT(name) arguments;        \
    }

ALLOCATOR(void *, malloc, (size_t size), (size))
ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(void *, realloc, (void *old, size_t size), (old, size))
ALLOCATOR(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
ALLOCATOR(char *, strdup, (const char *text), (text))

#define CALL(kind, failure, type, name, parameters, arguments)                                     \
    type name parameters                                                                           \
    {                                                                                              \
        return fails(" " kind " ") ? failure : NEXT(name) arguments;                               \
    }

char *__realpath_chk(const char *path, char *out, size_t size);
int __openat64_2(int at, const char *path, int flags);

CALL("accept", -1, int, accept4, (int fd, __SOCKADDR_ARG from, socklen_t *length, int flags),
     (fd, from, length, flags))
CALL("descriptor", -1, int, socket, (int domain, int type, int protocol), (domain, type, protocol))
CALL("descriptor", -1, int, dup, (int fd), (fd))
CALL("descriptor", -1, int, pipe2, (int fds[2], int flags), (fds, flags))
CALL("descriptor", -1, int, epoll_create1, (int flags), (flags))
CALL("descriptor", -1, int, eventfd, (unsigned count, int flags), (count, flags))
CALL("descriptor", -1, int, signalfd, (int fd, const sigset_t *set, int flags), (fd, set, flags))
CALL("descriptor", -1, int, timerfd_create, (clockid_t clock, int flags), (clock, flags))
CALL("descriptor", -1, int, memfd_create, (const char *name, unsigned flags), (name, flags))
CALL("open", -1, int, __openat64_2, (int at, const char *path, int flags), (at, path, flags))
CALL("stat", -1, int, fstat64, (int fd, struct stat64 *out), (fd, out))
CALL("stat", -1, int, stat64, (const char *path, struct stat64 *out), (path, out))
CALL("stat", -1, int, fstatfs64, (int fd, struct statfs64 *out), (fd, out))
CALL("stat", -1, int, statx,
     (int at, const char *path, int flags, unsigned mask, struct statx *out),
     (at, path, flags, mask, out))
CALL("stat", -1, ssize_t, readlinkat, (int at, const char *path, char *out, size_t size),
     (at, path, out, size))
CALL("folder", NULL, DIR *, fdopendir, (int fd), (fd))
CALL("folder", NULL, struct dirent64 *, readdir64, (DIR * folder), (folder))
CALL("folder", NULL, char *, realpath, (const char *path, char *out), (path, out))
CALL("folder", NULL, char *, __realpath_chk, (const char *path, char *out, size_t size),
     (path, out, size))
CALL("grow", -1, int, ftruncate64, (int fd, off64_t size), (fd, size))
CALL("wait", -1, int, epoll_wait, (int fd, struct epoll_event *out, int count, int timeout),
     (fd, out, count, timeout))
CALL("wait", -1, int, sem_wait, (sem_t * semaphore), (semaphore))
CALL("receive", -1, ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
     (fd, message, flags))
CALL("ring", -errno, int, io_uring_submit, (struct io_uring * ring), (ring))
CALL("thread", errno, int, pthread_create,
     (pthread_t * out, const pthread_attr_t *options, void *(*run)(void *), void *arg),
     (out, options, run, arg))
CALL("malloc", MAP_FAILED, void *, mmap64,
     (void *at, size_t size, int rights, int flags, int fd, off64_t offset),
     (at, size, rights, flags, fd, offset))

/* False if the call is to fail. Otherwise it may have lowered the length. */
static bool may_move(const char *name, size_t *length)
{
    int error = fault_for(name);
    if (error == SHORTEN && *length > 1)
        *length /= 2;
    if (error > 0)
        errno = error;
    return error <= 0;
}

#define TRANSFER(kind, name, parameters, arguments)                                                \
    ssize_t name parameters                                                                        \
    {                                                                                              \
        return may_move(" " kind " ", &length) ? NEXT(name) arguments : -1;                        \
    }

TRANSFER("send", send, (int fd, const void *in, size_t length, int flags), (fd, in, length, flags))
TRANSFER("sendfile", sendfile64, (int to, int from, off64_t *at, size_t length),
         (to, from, at, length))

TRANSFER("sendfile", splice,
         (int from, off64_t *from_at, int to, off64_t *to_at, size_t length, unsigned flags),
         (from, from_at, to, to_at, length, flags))

static bool is_regular(int fd)
{
    struct stat64 status;
    return control && control->error && NEXT(fstat64)(fd, &status) == 0 && S_ISREG(status.st_mode);
}

ssize_t read(int fd, void *out, size_t length)
{
    return !is_regular(fd) || may_move(" read ", &length) ? NEXT(read)(fd, out, length) : -1;
}

ssize_t write(int fd, const void *in, size_t length)
{
    return !is_regular(fd) || may_move(" write ", &length) ? NEXT(write)(fd, in, length) : -1;
}

/* Files in /proc have no size, and the loop itself reads one. */
ssize_t pread64(int fd, void *out, size_t length, off64_t at)
{
    struct stat64 status;
    bool on_disk = control && control->error && NEXT(fstat64)(fd, &status) == 0 && status.st_size;
    return !on_disk || may_move(" pread ", &length) ? NEXT(pread64)(fd, out, length, at) : -1;
}

/* While pool reads are being tried, nothing is in the kernel's cache. */
ssize_t preadv64v2(int fd, const struct iovec *vectors, int count, off64_t at, int flags)
{
    if (control && control->error && strstr(control->calls, " pread ")) {
        errno = EAGAIN;
        return -1;
    }
    struct iovec first = vectors[0];
    if (!may_move(" cached-read ", &first.iov_len))
        return -1;
    return NEXT(preadv64v2)(fd, count == 1 ? &first : vectors, count, at, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    struct iovec first = message->msg_iov[0];
    if (!may_move(" send ", &first.iov_len))
        return -1;
    if (first.iov_len < message->msg_iov[0].iov_len)
        return NEXT(send)(fd, first.iov_base, first.iov_len, flags);
    return NEXT(sendmsg)(fd, message, flags);
}

int epoll_ctl(int fd, int operation, int watched, struct epoll_event *event)
{
    if (operation == EPOLL_CTL_ADD && fails(" watch "))
        return -1;
    return NEXT(epoll_ctl)(fd, operation, watched, event);
}

int openat64(int at, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return fails(" open ") ? -1 : NEXT(openat64)(at, path, flags, mode);
}

int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return openat64(AT_FDCWD, path, flags, mode);
}

long syscall(long number, ...)
{
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_openat2 && fails(" open "))
        return -1;
    return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int io_uring_queue_init(unsigned entries, struct io_uring *ring, unsigned flags)
{
    if (control && control->refuses_ring)
        return -EPERM;
    return fails(" ring ") ? -errno : NEXT(io_uring_queue_init)(entries, ring, flags);
}

int clock_gettime(clockid_t clock, struct timespec *out)
{
    int result = NEXT(clock_gettime)(clock, out);
    if (control && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        out->tv_sec += control->clock_shift;
    if (control && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE))
        out->tv_sec += control->uptime_shift;
    return result;
}

time_t time(time_t *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */
