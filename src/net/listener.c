#include "net/listener.h"

#include "net/net.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ACCEPT_BUDGET = 64,
    ACCEPT_RETRY_MS = 50,
    /* The kernel would take 4 MiB for each client that does not read, until all TCP on the machine
     * was short of memory. Connections inherit this, and stream_send.c lifts it for readers. */
    UNSENT_MAX = 16 * 1024,
    BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
};

static void enable(int fd, int level, int option)
{
    int on = 1;
    setsockopt(fd, level, option, &on, sizeof on); /* each is a gain, and none a need */
}

int listen_prepare(int fd)
{
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    enable(fd, SOL_SOCKET, SO_TIMESTAMPNS);
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_MAX}, sizeof(int));
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

static bool is_socket_file(const struct address *address)
{
    struct stat st;
    return lstat(address->local.sun_path, &st) == 0 && S_ISSOCK(st.st_mode);
}

static void remove_dead_socket(const struct address *address)
{
    if (!is_socket_file(address))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, &address->any, address->length) < 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
    close(probe);
}

static int bind_to(int fd, const struct address *address)
{
    if (address->any.sa_family == AF_UNIX)
        remove_dead_socket(address);
    if (address->any.sa_family == AF_INET6) /* so that 0.0.0.0 and [::] can share a port */
        enable(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    enable(fd, SOL_SOCKET, SO_REUSEADDR);
    int err = listen_prepare(fd);
    return !err && bind(fd, &address->any, address->length) < 0 ? -errno : err;
}

static int cannot_listen(const struct address *address, int err, struct error *error)
{
    char text[ADDRESS_TEXT_MAX];
    address_format(address, text);
    return error_set(error, err, "cannot listen on %s: %s", text, strerror(-err));
}

int listen_on(const struct address *address, struct error *error)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int err = fd < 0 ? -errno : bind_to(fd, address);
    if (!err && listen(fd, BACKLOG) < 0)
        err = -errno;
    if (err && fd >= 0)
        close(fd);
    return err ? cannot_listen(address, err, error) : fd;
}

int listen_check(const struct address *address, struct error *error)
{
    bool local = address->any.sa_family == AF_UNIX;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int err = fd < 0 ? -errno : bind_to(fd, address);
    if (!err && local)
        unlink(address->local.sun_path);
    if (fd >= 0)
        close(fd);
    if (err == -EADDRINUSE && (!local || is_socket_file(address)))
        return 0;
    return err ? cannot_listen(address, err, error) : 0;
}

int listen_on_text(const char *text, struct error *error)
{
    struct address address;
    int err = address_parse(text, &address, error);
    return err ? err : listen_on(&address, error);
}

/* The socket stays readable while accept fails, so watching it would spin. */
static void pause_accepting(struct listener *listener)
{
    watcher_stop(&listener->watcher);
    ph_timer_refresh(listener->retry);
}

static void resume_accepting(void *arg)
{
    struct listener *listener = arg;
    net_discount_waiting(listener->watcher.loop);
    if (watcher_start(&listener->watcher, listener->fd, EV_READ) < 0)
        pause_accepting(listener);
}

/* Errors that belong to one connection, which the kernel has dropped. */
static bool try_next(int error)
{
    return error == EINTR || error == ECONNABORTED || error == EPROTO || error == ENETDOWN ||
           error == EHOSTDOWN || error == EHOSTUNREACH || error == ENETUNREACH || error == ENONET;
}

static bool made_room(struct listener *listener, int error)
{
    /* accept takes a descriptor before it looks, so it fails even with nobody waiting. */
    struct pollfd waiting = {.fd = listener->fd, .events = POLLIN};
    if (poll(&waiting, 1, 0) == 0)
        return false;
    bool exhausted = error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
    if (exhausted && listener->ops->make_room && listener->ops->make_room(listener))
        return true;
    pause_accepting(listener);
    return false;
}

static void accept_some(struct task *task)
{
    struct listener *listener = container_of(task, struct listener, watcher.task);
    for (unsigned i = 0; i < listener->budget && listener->retry; i++) {
        struct address address = {.length = sizeof address.local};
        int fd = accept4(listener->fd, &address.any, &address.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            struct peer peer = peer_of(&address);
            listener->ops->accepted(listener, fd, &peer);
        } else if (errno == EAGAIN || (!try_next(errno) && !made_room(listener, errno))) {
            return;
        }
    }
}

int listener_start(struct listener *listener, ph_loop *loop, const char *name, int fd,
                   const struct listener_ops *ops)
{
    *listener = (struct listener){.ops = ops, .fd = fd, .budget = ACCEPT_BUDGET};
    watcher_init(&listener->watcher, loop, name, accept_some);
    int err = ph_set_timeout(loop, "accept retry", ACCEPT_RETRY_MS, resume_accepting, listener,
                             &listener->retry);
    if (err)
        return err;
    timer_stop(listener->retry);
    ph_loop_ref(loop);
    listen_queue_add(&listener->listed, loop, fd);
    err = watcher_start(&listener->watcher, fd, EV_READ);
    if (err)
        listener_stop(listener);
    return err;
}

void listener_stop(struct listener *listener)
{
    if (!listener->retry)
        return;
    listen_queue_remove(&listener->listed);
    watcher_stop(&listener->watcher);
    ph_timer_clear(listener->retry);
    ph_timer_release(listener->retry);
    listener->retry = NULL;
    ph_loop_unref(listener->watcher.loop);
}
