/* The public watches: of a descriptor, and of a signal, which is a watch of a signalfd. */
#include "loop/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

struct ph_watch {
    struct watcher watcher;
    struct list node; /* on the loop's list, for ph_loop_free */
    ph_watch_fn *fn;
    void *arg;
    int fd;
    unsigned events;
    bool owns_fd, referenced, keeps_alive;
};

struct ph_signal {
    ph_watch watch; /* first, so that ph_watch_stop frees the whole */
    ph_signal_fn *fn;
    void *arg;
};

static void run_watch(struct task *task)
{
    ph_watch *watch = container_of(task, ph_watch, watcher.task);
    short ready = watch->watcher.ready;
    watch->watcher.ready = 0;
    unsigned events = (ready & EV_READ ? PH_READABLE : 0) | (ready & EV_WRITE ? PH_WRITABLE : 0);
    if (events & watch->events) /* which an earlier callback of this pass may have changed */
        watch->fn(events & watch->events, watch->arg);
}

static void update_liveness(ph_watch *watch)
{
    count_share(&watch->watcher.loop->refs, &watch->keeps_alive,
                watch->referenced && watch->events != 0);
}

int ph_watch_set(ph_watch *watch, unsigned events)
{
    if (events & ~(unsigned)(PH_READABLE | PH_WRITABLE))
        return -EINVAL;
    if (events == watch->events)
        return 0;
    short bits =
        (short)((events & PH_READABLE ? EV_READ : 0) | (events & PH_WRITABLE ? EV_WRITE : 0));
    int err = events ? watcher_start(&watch->watcher, watch->fd, bits) : 0;
    watch->events = err ? 0 : events;
    if (!watch->events) {
        watcher_stop(&watch->watcher);
        watch->watcher.ready = 0;
    }
    update_liveness(watch);
    return err;
}

/* Frees the watch if it cannot be started. */
static int start(ph_loop *loop, const char *name, ph_watch *watch, unsigned events)
{
    watcher_init(&watch->watcher, loop, name, run_watch);
    list_append(&loop->watches, &watch->node);
    watch->referenced = true;
    int err = ph_watch_set(watch, events);
    if (err)
        ph_watch_stop(watch);
    return err;
}

int ph_watch_start(ph_loop *loop, const char *name, int fd, unsigned events, ph_watch_fn *fn,
                   void *arg, ph_watch **watch)
{
    if (fcntl(fd, F_GETFD) < 0) /* libevent accepts a negative one, and grows a table for any */
        return -errno;
    ph_watch *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (ph_watch){.fn = fn, .arg = arg, .fd = fd};
    int err = start(loop, name, made, events);
    if (!err)
        *watch = made;
    return err;
}

void ph_watch_ref(ph_watch *watch)
{
    watch->referenced = true;
    update_liveness(watch);
}

void ph_watch_unref(ph_watch *watch)
{
    watch->referenced = false;
    update_liveness(watch);
}

void ph_watch_stop(ph_watch *watch)
{
    if (!watch)
        return;
    ph_watch_set(watch, 0);
    if (watch->owns_fd)
        close(watch->fd);
    list_remove(&watch->node);
    free(watch);
}

void watches_destroy(ph_loop *loop)
{
    list_each (node, &loop->watches)
        ph_watch_stop(container_of(node, ph_watch, node));
}

/* One signal for each callback, since the callback may stop the watch. */
static void read_signal(unsigned events, void *arg)
{
    (void)events;
    ph_signal *handle = arg;
    struct signalfd_siginfo got;
    if (read(handle->watch.fd, &got, sizeof got) != sizeof got)
        return;
    bool queued = got.ssi_code == SI_QUEUE;
    ph_signal_info info = {(int)got.ssi_signo, (int32_t)got.ssi_pid, got.ssi_uid, queued,
                           queued ? got.ssi_int : 0};
    handle->fn(&info, handle->arg);
}

int ph_signal_start(ph_loop *loop, const char *name, int number, ph_signal_fn *fn, void *arg,
                    ph_signal **handle)
{
    sigset_t set;
    sigemptyset(&set);
    if (number == SIGKILL || number == SIGSTOP || sigaddset(&set, number) < 0)
        return -EINVAL;
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    ph_signal *made = malloc(sizeof *made);
    if (!made) {
        close(fd);
        return -ENOMEM;
    }
    *made = (ph_signal){{.fn = read_signal, .arg = made, .fd = fd, .owns_fd = true}, fn, arg};
    int err = start(loop, name, &made->watch, PH_READABLE);
    if (err)
        return err;
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    *handle = made;
    return 0;
}

void ph_signal_ref(ph_signal *handle)
{
    ph_watch_ref(&handle->watch);
}

void ph_signal_unref(ph_signal *handle)
{
    ph_watch_unref(&handle->watch);
}

void ph_signal_stop(ph_signal *handle)
{
    if (handle)
        ph_watch_stop(&handle->watch);
}
