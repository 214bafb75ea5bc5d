/* The public sockets, on streams and listeners. */
#include "net/tcp.h"

#include "net/listener.h"
#include "net/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

struct ph_tcp_server {
    struct listener listener;
    struct task close_event, release;
    ph_loop *loop;
    const char *name;
    const ph_tcp_events *events;
    ph_fn *on_close;
    void *arg;
    size_t sockets;
    uint64_t accepted_in; /* the iteration of the latest accept */
    int fd;               /* -1 once closed */
    uint16_t port;
};

struct ph_tcp {
    struct stream stream;
    struct task start, destroy, drained;
    ph_tcp_server *server; /* that accepted it, until it is destroyed */
    const ph_tcp_events *events;
    void *arg;
    int error;
    bool holds_writes, owes_drained;
};

struct client {
    ph_tcp tcp; /* first, so that it is freed as a ph_tcp */
    struct address address;
};

static ph_tcp *tcp_of(struct stream *stream)
{
    return container_of(stream, ph_tcp, stream);
}

static void announce_if_closed(ph_tcp_server *server)
{
    if (server->fd < 0 && server->sockets == 0)
        task_queue(server->loop, QUEUE_TICK, &server->close_event);
}

void ph_tcp_destroy(ph_tcp *tcp)
{
    if (!tcp->error)
        tcp->error = tcp->stream.error;
    task_cancel(&tcp->destroy);
    task_cancel(&tcp->drained);
    stream_close(&tcp->stream);
    if (tcp->server) {
        tcp->server->sockets--;
        announce_if_closed(tcp->server);
        tcp->server = NULL;
    }
}

static void destroy_now(struct task *task)
{
    ph_tcp_destroy(container_of(task, ph_tcp, destroy));
}

/* Node destroys such a socket when its shutdown completes, which is in the pending phase. */
static void destroy_if_both_ended(ph_tcp *tcp)
{
    struct stream *stream = &tcp->stream;
    if (stream->input == INPUT_ENDED && stream->output != OUTPUT_WRITING &&
        stream->life != LIFE_CLOSED && stream_unsent(stream) == 0)
        task_queue(stream_loop(stream), QUEUE_PENDING, &tcp->destroy);
}

void ph_tcp_end(ph_tcp *tcp)
{
    stream_end(&tcp->stream);
    destroy_if_both_ended(tcp);
}

static int write_through(ph_tcp *tcp)
{
    struct stream *stream = &tcp->stream;
    if (!tcp->holds_writes)
        stream_flush(stream);
    if (stream->error && stream->life != LIFE_CLOSED)
        task_queue(stream_loop(stream), QUEUE_TICK, &tcp->destroy);
    tcp->owes_drained = tcp->owes_drained || stream_unsent(stream) > 0;
    return stream->error;
}

int ph_tcp_write(ph_tcp *tcp, const void *bytes, size_t length)
{
    struct stream *stream = &tcp->stream;
    if (!stream_writable(stream))
        return -EPIPE;
    if (length == 0)
        return 0;
    stream_write(stream, (struct span){bytes, length});
    return write_through(tcp);
}

size_t ph_tcp_unsent(const ph_tcp *tcp)
{
    return stream_open(&tcp->stream) ? stream_unsent(&tcp->stream) : 0;
}

void ph_tcp_pause(ph_tcp *tcp)
{
    stream_pause(&tcp->stream);
}

void ph_tcp_resume(ph_tcp *tcp)
{
    stream_resume(&tcp->stream);
}

void ph_tcp_set_events(ph_tcp *tcp, const ph_tcp_events *events, void *arg)
{
    tcp->events = events;
    tcp->arg = arg;
}

/* As in Node, writes made before the connection leave after its callback. */
static void on_connected(struct stream *stream)
{
    ph_tcp *tcp = tcp_of(stream);
    bool held = stream_unsent(stream) > 0;
    tcp->holds_writes = held;
    if (tcp->events->connected)
        tcp->events->connected(tcp, tcp->arg);
    tcp->holds_writes = false;
    if (held)
        write_through(tcp);
}

static void on_received(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    (void)arrived_at;
    ph_tcp *tcp = tcp_of(stream);
    if (tcp->events->data)
        tcp->events->data(tcp, bytes.data, bytes.length, tcp->arg);
}

static void on_ended(struct stream *stream)
{
    ph_tcp *tcp = tcp_of(stream);
    if (tcp->events->ended)
        tcp->events->ended(tcp, tcp->arg);
    else
        stream_end(stream);
    destroy_if_both_ended(tcp);
}

static void report_drained(struct task *task)
{
    ph_tcp *tcp = container_of(task, ph_tcp, drained);
    if (stream_unsent(&tcp->stream) > 0 || tcp->stream.error)
        return;
    tcp->owes_drained = false;
    if (tcp->events->drained)
        tcp->events->drained(tcp, tcp->arg);
}

/* This runs amid a batch of writes, so the user's callback gets a task, and a drain, of its own. */
static void on_sent(struct stream *stream, size_t count, uint64_t now)
{
    (void)count, (void)now;
    ph_tcp *tcp = tcp_of(stream);
    if (tcp->owes_drained && tcp->events->drained && stream_unsent(stream) == 0)
        task_queue(stream_loop(stream), QUEUE_PENDING, &tcp->drained);
    destroy_if_both_ended(tcp);
}

static void on_failed(struct stream *stream, int error)
{
    tcp_of(stream)->error = error;
    ph_tcp_destroy(tcp_of(stream));
}

static void on_closed(struct stream *stream)
{
    ph_tcp *tcp = tcp_of(stream);
    if (tcp->events->closed)
        tcp->events->closed(tcp, tcp->error, tcp->arg);
    free(tcp);
}

/* Returns NULL without memory. */
static void *tcp_new(size_t size, ph_loop *loop, const char *name, const ph_tcp_events *events,
                     void *arg)
{
    static const struct stream_ops ops = {
        .received = on_received,
        .ended = on_ended,
        .failed = on_failed,
        .closed = on_closed,
        .connected = on_connected,
        .sent = on_sent,
    };
    ph_tcp *tcp = calloc(1, size);
    if (!tcp || stream_init(&tcp->stream, loop, name, &ops) < 0) {
        free(tcp);
        return NULL;
    }
    task_init(&tcp->destroy, name, destroy_now);
    task_init(&tcp->drained, name, report_drained);
    ph_tcp_set_events(tcp, events, arg);
    return tcp;
}

/* Returns a descriptor or -errno. */
static int start_connecting(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* a unix socket has none */
    if (connect(fd, &address->any, address->length) == 0 || errno == EINPROGRESS)
        return fd;
    int err = -errno;
    close(fd);
    return err;
}

/* A tick runs before any close phase, so the socket cannot have been freed. */
static void connect_client(struct task *task)
{
    struct client *client = container_of(task, struct client, tcp.start);
    struct stream *stream = &client->tcp.stream;
    if (!stream_open(stream))
        return;
    int fd = start_connecting(&client->address);
    if (fd < 0)
        on_failed(stream, fd);
    else
        stream_start(stream, fd, STREAM_CONNECTING);
}

int ph_tcp_connect(ph_loop *loop, const char *name, const char *address,
                   const ph_tcp_events *events, void *arg, ph_tcp **tcp)
{
    struct address parsed;
    struct error error;
    int err = address_parse(address, &parsed, &error);
    if (err)
        return err;
    struct client *client = tcp_new(sizeof *client, loop, name, events, arg);
    if (!client)
        return -ENOMEM;
    client->address = parsed;
    task_init(&client->tcp.start, name, connect_client);
    task_queue(loop, QUEUE_TICK, &client->tcp.start);
    if (tcp)
        *tcp = &client->tcp;
    return 0;
}

static void announce_accepted(struct task *task)
{
    on_connected(&container_of(task, ph_tcp, start)->stream);
}

static void on_accepted(struct listener *listener, int fd, const struct peer *peer)
{
    (void)peer;
    ph_tcp_server *server = container_of(listener, ph_tcp_server, listener);
    ph_tcp *tcp = tcp_new(sizeof *tcp, server->loop, server->name, server->events, server->arg);
    if (!tcp) {
        close(fd);
        return;
    }
    tcp->server = server;
    server->sockets++;
    stream_start(&tcp->stream, fd, 0);
    /* Each further connection of this turn needs a callback, and so a drain, of its own. */
    task_init(&tcp->start, server->name, announce_accepted);
    if (server->accepted_in == ph_loop_iteration(server->loop))
        task_run_last(server->loop, &tcp->start);
    else
        announce_accepted(&tcp->start);
    server->accepted_in = ph_loop_iteration(server->loop);
}

static void free_server_if_done(ph_tcp_server *server)
{
    if (server->sockets == 0 && !list_linked(&server->close_event.node) &&
        !list_linked(&server->release.node))
        free(server);
}

static void report_server_closed(struct task *task)
{
    ph_tcp_server *server = container_of(task, ph_tcp_server, close_event);
    if (server->on_close)
        server->on_close(server->arg);
    free_server_if_done(server);
}

static void release_server(struct task *task)
{
    free_server_if_done(container_of(task, ph_tcp_server, release));
}

void ph_tcp_server_close(ph_tcp_server *server, ph_fn *on_close)
{
    if (server->fd < 0)
        return;
    listener_stop(&server->listener);
    close(server->fd);
    server->fd = -1;
    server->on_close = on_close;
    task_queue(server->loop, QUEUE_CLOSE, &server->release);
    announce_if_closed(server);
}

static int start_listening(ph_tcp_server *server, const char *text)
{
    static const struct listener_ops ops = {.accepted = on_accepted};
    struct address address;
    struct error error;
    server->fd = listen_on_text(text, &error);
    if (server->fd < 0)
        return server->fd;
    int err = address_of_socket(server->fd, &address);
    if (!err)
        err = listener_start(&server->listener, server->loop, server->name, server->fd, &ops);
    if (err)
        close(server->fd);
    server->port = address_port(&address);
    return err;
}

int ph_tcp_listen(ph_loop *loop, const char *name, const char *address, const ph_tcp_events *events,
                  void *arg, ph_tcp_server **server)
{
    ph_tcp_server *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (ph_tcp_server){.loop = loop, .name = name, .events = events, .arg = arg};
    task_init(&made->close_event, name, report_server_closed);
    task_init(&made->release, name, release_server);
    int err = start_listening(made, address);
    if (err)
        free(made);
    else
        *server = made;
    return err;
}

uint16_t ph_tcp_server_port(const ph_tcp_server *server)
{
    return server->port;
}

void tcp_server_accept_singly(ph_tcp_server *server)
{
    server->listener.budget = 1;
}

size_t tcp_server_sockets(const ph_tcp_server *server)
{
    return server->sockets;
}
