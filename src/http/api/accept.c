/* A listener's sockets, and the spreading of their connections over its servers.
 *
 * Every loop that watches a socket wakes for each connection, so only the first two servers accept:
 * one would leave nobody while it is stuck. They hand over what would make the counts uneven.
 * SO_REUSEPORT would need no hand-over, but it gives a stuck loop its share all the same, and
 * resets the clients that wait on a socket when that closes. */
#include "http/api/accept.h"

#include "base/bounds.h"
#include "http/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SOCKETS_MAX = 64,
    ACCEPTING_MEMBERS = 2,
    CANDIDATES_MAX = 8, /* each costs a cache miss */
    SLACK_SHARE = 16,   /* a hand-over costs a wake-up, so this small a lead is left alone */
};
#define STUCK_AFTER (25 * NS_PER_MS)

struct ph_listener {
    /* These do not change once a server has joined. */
    struct {
        int fd;
        unsigned flags; /* http_adopt_flags */
    } sockets[SOCKETS_MAX];
    size_t socket_count;
    uint16_t port;

    pthread_mutex_t lock; /* guards the rest */
    struct member **members;
    size_t member_count;
    size_t watching; /* members that watch the sockets, which must stay open for them */
    size_t holders;  /* the maker until ph_listener_close, and each member until it is freed */
    bool joined, closed;
};

struct intake {
    struct listener listener;
    struct member *member;
    unsigned flags;
};

struct handover {
    struct task task;
    struct member *to;
    struct peer peer;
    int fd;
    unsigned flags;
};

int ph_listener_new(ph_listener **listener)
{
    ph_listener *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (ph_listener){.lock = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
    *listener = made;
    return 0;
}

static int check_addition(const ph_listener *listener, unsigned flags)
{
    if (flags & ~(unsigned)(PH_LISTEN_TLS | PH_LISTEN_PROXY_PROTOCOL))
        return -EINVAL;
    if (listener->joined)
        return -EBUSY;
    return listener->socket_count == SOCKETS_MAX ? -ENOSPC : 0;
}

int ph_listener_adopt(ph_listener *listener, int fd, unsigned flags)
{
    struct address address;
    int listening = 0;
    int err = check_addition(listener, flags);
    if (!err && getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(int)}))
        err = -errno;
    if (!err)
        err = listening ? address_of_socket(fd, &address) : -EINVAL;
    if (!err)
        err = listen_prepare(fd);
    if (err)
        return err;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (!listener->port)
        listener->port = address_port(&address);
    listener->sockets[listener->socket_count].fd = fd;
    listener->sockets[listener->socket_count++].flags =
        (flags & PH_LISTEN_TLS ? HTTP_TLS : 0) |
        (flags & PH_LISTEN_PROXY_PROTOCOL ? HTTP_PROXY_PROTOCOL : 0);
    return 0;
}

int ph_listener_bind(ph_listener *listener, const char *address, unsigned flags)
{
    struct error error;
    int err = check_addition(listener, flags);
    int fd = err ? err : listen_on_text(address, &error);
    if (fd < 0)
        return fd;
    err = ph_listener_adopt(listener, fd, flags);
    if (err)
        close(fd);
    return err;
}

uint16_t ph_listener_port(const ph_listener *listener)
{
    return listener->port;
}

bool listener_has_tls(const ph_listener *listener)
{
    for (size_t i = 0; i < listener->socket_count; i++)
        if (listener->sockets[i].flags & HTTP_TLS)
            return true;
    return false;
}

/* Unlocks, having closed the sockets and freed the listener if their time has come. */
static void settle(ph_listener *listener)
{
    for (size_t i = 0; listener->closed && !listener->watching && i < listener->socket_count; i++) {
        if (listener->sockets[i].fd >= 0)
            close(listener->sockets[i].fd);
        listener->sockets[i].fd = -1;
    }
    bool unused = listener->holders == 0;
    pthread_mutex_unlock(&listener->lock);
    if (!unused)
        return;
    pthread_mutex_destroy(&listener->lock);
    free(listener->members);
    free(listener);
}

/* With the lock held. Has those whose turn it is to accept look at whether they should. */
static void post_reviews(ph_listener *listener)
{
    for (size_t i = 0; i < listener->member_count && i < ACCEPTING_MEMBERS; i++) {
        struct member *member = listener->members[i];
        if (!member->review_posted) {
            member->review_posted = true;
            member->incoming++;
            task_post(member->server->loop, &member->review);
        }
    }
}

void ph_listener_close(ph_listener *listener)
{
    if (!listener)
        return;
    pthread_mutex_lock(&listener->lock);
    listener->closed = true;
    listener->holders--;
    post_reviews(listener);
    settle(listener);
}

static void finish_leaving(struct member *member)
{
    ph_http_server *server = member->server;
    server->acceptor = NULL;
    ph_http_close(server, member->on_close);
    ph_loop_unref(server->loop);
    pthread_mutex_lock(&member->listener->lock);
    member->listener->holders--;
    settle(member->listener);
    free(member);
}

static void note_arrival(struct member *member)
{
    if (--member->incoming == 0 && member->leaving)
        finish_leaving(member);
}

static uint64_t load_of(const struct member *member)
{
    return counter_get(&member->server->figures->connections) + member->incoming;
}

/* With the lock held. */
static struct member *choose_member(struct member *self)
{
    const ph_listener *listener = self->listener;
    uint64_t own = load_of(self);
    uint64_t to_beat = own < self->server->limits.max_connections ? own - own / SLACK_SHARE : own;
    struct member *chosen = self;
    for (size_t i = 0; i < listener->member_count && i < CANDIDATES_MAX && to_beat > 0; i++) {
        self->next_candidate = (self->next_candidate + 1) % listener->member_count;
        struct member *other = listener->members[self->next_candidate];
        uint64_t load = load_of(other);
        if (load < to_beat && loop_stuck_for(other->server->loop) < STUCK_AFTER) {
            chosen = other;
            to_beat = load;
        }
    }
    return chosen;
}

static void take_over(struct task *task)
{
    struct handover *handover = container_of(task, struct handover, task);
    if (handover->to->refuses)
        close(handover->fd);
    else
        http_server_adopt(handover->to->server, handover->fd, &handover->peer, handover->flags);
    note_arrival(handover->to);
    free(handover);
}

/* Returns false if the connection had best stay here. */
static bool hand_over(const struct intake *intake, int fd, const struct peer *peer)
{
    ph_listener *listener = intake->member->listener;
    pthread_mutex_lock(&listener->lock);
    struct member *to = choose_member(intake->member);
    struct handover *handover = to == intake->member ? NULL : malloc(sizeof *handover);
    if (handover)
        to->incoming++;
    pthread_mutex_unlock(&listener->lock);
    if (!handover)
        return false;
    *handover = (struct handover){.to = to, .peer = *peer, .fd = fd, .flags = intake->flags};
    task_init(&handover->task, "take connection", take_over);
    task_post(to->server->loop, &handover->task);
    return true;
}

static bool program_frees_some(const struct member *member)
{
    return member->release_descriptors && member->release_descriptors(member->server->arg);
}

static bool make_room(struct listener *socket)
{
    struct member *member = container_of(socket, struct intake, listener)->member;
    return program_frees_some(member) || http_server_make_room(member->server);
}

static void place(struct listener *socket, int fd, const struct peer *peer)
{
    const struct intake *intake = container_of(socket, struct intake, listener);
    ph_http_server *server = intake->member->server;
    /* The kernel gives out the lowest free number, so a copy has the one that was just freed. */
    while (fd >= intake->member->first_reserved_fd) {
        bool freed = program_frees_some(intake->member) ||
                     http_server_free_descriptor(server, peer, intake->flags);
        int moved = freed ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
        if (freed && moved < 0) /* another thread was quicker */
            count_hit(server, HIT_DESCRIPTORS);
        close(fd);
        fd = moved;
    }
    if (fd < 0)
        counter_add(&server->figures->accepted, 1);
    else if (!hand_over(intake, fd, peer))
        http_server_adopt(server, fd, peer, intake->flags);
}

/* This and the next are called with the lock held. */
static void stop_accepting(struct member *member)
{
    if (!member->intakes)
        return;
    for (size_t i = 0; i < member->listener->socket_count; i++)
        listener_stop(&member->intakes[i].listener);
    free(member->intakes);
    member->intakes = NULL;
    member->listener->watching--;
}

static int start_accepting(struct member *member)
{
    static const struct listener_ops ops = {place, make_room};
    ph_listener *listener = member->listener;
    if (member->intakes || listener->socket_count == 0)
        return 0;
    if (!(member->intakes = calloc(listener->socket_count, sizeof *member->intakes)))
        return -ENOMEM;
    listener->watching++;
    int err = 0;
    for (size_t i = 0; !err && i < listener->socket_count; i++) {
        struct intake *intake = &member->intakes[i];
        intake->member = member;
        intake->flags = listener->sockets[i].flags;
        err = listener_start(&intake->listener, member->server->loop, "accept",
                             listener->sockets[i].fd, &ops);
    }
    if (err)
        stop_accepting(member);
    return err;
}

/* The listener has closed, or a member before this one has left. */
static void review(struct task *task)
{
    struct member *member = container_of(task, struct member, review);
    ph_listener *listener = member->listener;
    int err = 0;
    pthread_mutex_lock(&listener->lock);
    member->review_posted = false;
    if (listener->closed)
        stop_accepting(member);
    else if (!member->leaving)
        err = start_accepting(member);
    settle(listener);
    if (err)
        log_line(LOG_ERR, "cannot take over accepting connections: %s", strerror(-err));
    note_arrival(member);
}

static void leave(struct http_acceptor *acceptor, ph_fn *on_close)
{
    struct member *member = container_of(acceptor, struct member, acceptor);
    ph_listener *listener = member->listener;
    if (member->leaving)
        return;
    member->leaving = true;
    member->on_close = on_close;
    pthread_mutex_lock(&listener->lock);
    stop_accepting(member);
    size_t kept = 0;
    for (size_t i = 0; i < listener->member_count; i++)
        if (listener->members[i] != member)
            listener->members[kept++] = listener->members[i];
    listener->member_count = kept;
    if (member->owns_listener) {
        listener->closed = true;
        listener->holders--;
    }
    if (!listener->closed)
        post_reviews(listener);
    settle(listener);
    if (member->incoming == 0)
        finish_leaving(member);
}

int member_join(ph_http_server *server, ph_listener *listener, struct member **member)
{
    struct member *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct member){.acceptor.close = leave,
                            .server = server,
                            .listener = listener,
                            .first_reserved_fd = INT_MAX};
    task_init(&made->review, "accept", review);
    pthread_mutex_lock(&listener->lock);
    size_t count = listener->member_count;
    struct member **members = reallocarray(listener->members, count + 1, sizeof(struct member *));
    int err = members ? 0 : -ENOMEM;
    if (members)
        listener->members = members;
    if (!err && count < ACCEPTING_MEMBERS)
        err = start_accepting(made);
    if (!err) {
        members[listener->member_count++] = made;
        listener->holders++;
        listener->joined = true;
    }
    pthread_mutex_unlock(&listener->lock);
    if (err) {
        free(made);
        return err;
    }
    server->acceptor = &made->acceptor;
    ph_loop_ref(server->loop);
    *member = made;
    return 0;
}

struct member *member_of(const ph_http_server *server)
{
    return server->acceptor ? container_of(server->acceptor, struct member, acceptor) : NULL;
}
