/* Accepting connections, and spreading them over the workers.
 *
 * Every loop that watches a socket wakes for each connection, so only two workers accept: one
 * would leave nobody while it is stuck. They hand over what would make the counts uneven. */
#include "daemon/worker.h"
#include "loop/meter/meter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CANDIDATES_MAX = 8, /* each costs a cache miss */
    SLACK_SHARE = 16,   /* a hand-over costs a wake-up, so this small a lead is left alone */
};
#define STUCK_AFTER (25 * NS_PER_MS)
/* Set in `incoming` by a worker that takes no more. It also makes that worker look the busiest. */
#define CLOSING (UINT64_C(1) << 62)

struct acceptor {
    struct listener listener;
    struct worker *worker;
    unsigned flags;
};

struct handover {
    struct task task;
    struct worker *to;
    struct peer peer;
    int fd;
    unsigned flags;
};

static uint64_t load_of(const struct worker *worker)
{
    return counter_get(&worker->figures->connections) + counter_get(&worker->incoming);
}

static struct worker *choose_worker(struct worker *self)
{
    const struct workers *team = self->team;
    uint64_t own = load_of(self);
    uint64_t to_beat = own < self->connection_limit ? own - own / SLACK_SHARE : own;
    struct worker *chosen = self;
    for (unsigned i = 0; i < team->count && i < CANDIDATES_MAX && to_beat > 0; i++) {
        self->next_candidate = (self->next_candidate + 1) % team->count;
        struct worker *other = &team->all[self->next_candidate];
        uint64_t load = load_of(other);
        if (load < to_beat && meter_stuck_for(other->meter) < STUCK_AFTER) {
            chosen = other;
            to_beat = load;
        }
    }
    return chosen;
}

static void adopt(struct worker *worker, int fd, const struct peer *peer, unsigned flags)
{
    http_server_adopt(worker->server, fd, peer, flags);
}

static void take_over(struct task *task)
{
    struct handover *handover = container_of(task, struct handover, task);
    adopt(handover->to, handover->fd, &handover->peer, handover->flags);
    if (atomic_fetch_sub(&handover->to->incoming, 1) == CLOSING + 1)
        worker_close(handover->to);
    free(handover);
}

static bool make_room(struct listener *listener)
{
    struct worker *worker = container_of(listener, struct acceptor, listener)->worker;
    return (worker->files && files_release_descriptors(worker->files)) ||
           http_server_make_room(worker->server);
}

static bool announce_handover(struct worker *to)
{
    uint64_t incoming = atomic_load(&to->incoming);
    while (incoming < CLOSING)
        if (atomic_compare_exchange_weak(&to->incoming, &incoming, incoming + 1))
            return true;
    return false;
}

/* Returns the connection's descriptor, which is not a reserved one, or closes it and returns -1. */
static int spare_reserved(struct listener *listener, int fd)
{
    const struct worker *worker = container_of(listener, struct acceptor, listener)->worker;
    int first_reserved = capacity_first_reserved(&worker->team->capacity);
    while (fd >= first_reserved) {
        int moved = make_room(listener) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        close(fd);
        fd = moved;
    }
    return fd;
}

static void place(struct listener *listener, int fd, const struct peer *peer)
{
    struct acceptor *acceptor = container_of(listener, struct acceptor, listener);
    struct worker *self = acceptor->worker;
    fd = spare_reserved(listener, fd);
    if (fd < 0)
        return;
    struct worker *to = self->team->count > 1 ? choose_worker(self) : self;
    struct handover *handover = to == self ? NULL : malloc(sizeof *handover);
    if (!handover || !announce_handover(to)) {
        free(handover);
        adopt(self, fd, peer, acceptor->flags);
        return;
    }
    *handover = (struct handover){.to = to, .peer = *peer, .fd = fd, .flags = acceptor->flags};
    task_init(&handover->task, "take connection", take_over);
    task_post(to->loop, &handover->task);
}

int accept_start(struct worker *worker)
{
    static const struct listener_ops ops = {place, make_room};
    const struct sockets *sockets = worker->team->sockets;
    if (worker->number >= ACCEPTING_WORKERS)
        return 0;
    if (!(worker->acceptors = calloc(sockets->count, sizeof *worker->acceptors)))
        return -ENOMEM;
    for (size_t i = 0; i < sockets->count; i++) {
        const struct endpoint *endpoint = &sockets->all[i].endpoint;
        if (endpoint->kind == ENDPOINT_ADMIN)
            continue;
        struct acceptor *acceptor = &worker->acceptors[worker->acceptor_count++];
        acceptor->worker = worker;
        acceptor->flags = (endpoint->kind == ENDPOINT_HTTPS ? HTTP_TLS : 0) |
                          (endpoint->proxy_protocol ? HTTP_PROXY_PROTOCOL : 0);
        int err =
            listener_start(&acceptor->listener, worker->loop, "accept", sockets->all[i].fd, &ops);
        if (err)
            return err;
    }
    return 0;
}

void accept_stop(struct worker *worker)
{
    for (size_t i = 0; i < worker->acceptor_count; i++)
        listener_stop(&worker->acceptors[i].listener);
    free(worker->acceptors);
    worker->acceptors = NULL;
    worker->acceptor_count = 0;
    if (atomic_fetch_or(&worker->incoming, CLOSING) == 0)
        worker_close(worker);
}
