/* The verbs of servers and sockets. */
#include "net/tcp.h"
#include "scenario/machine.h"

#include <errno.h>
#include <stdio.h>

/* A server or a socket. Its pointer is NULL once the library's object has gone. */
struct endpoint {
    struct handle handle;
    ph_tcp_server *server;
    ph_tcp *socket;
    struct buffer listeners; /* pointers to its `on` statements */
    bool closed;             /* a server that no longer listens */
};

static size_t listener_count(const struct endpoint *endpoint)
{
    return endpoint->listeners.length / sizeof(struct statement *);
}

/* Blocks that are added meanwhile wait for the next event. */
static void emit(struct endpoint *endpoint, bool data)
{
    struct run *run = endpoint->handle.run;
    for (size_t i = 0, count = listener_count(endpoint); i < count && !run->stopped; i++) {
        const struct statement *on =
            ((const struct statement **)(void *)endpoint->listeners.data)[i];
        if (on->on_data == data)
            call_block(run, on, NULL);
    }
}

static void finish_endpoint(struct endpoint *endpoint)
{
    endpoint->server = NULL;
    endpoint->socket = NULL;
    endpoint->handle.run->used[USE_OPEN_SOCKETS]--;
    emit(endpoint, false);
    handle_set_active(&endpoint->handle, false);
}

static void on_server_closed(void *arg)
{
    finish_endpoint(arg);
}

static void cancel_endpoint(struct handle *handle)
{
    struct endpoint *endpoint = container_of(handle, struct endpoint, handle);
    if (endpoint->server)
        ph_tcp_server_close(endpoint->server, on_server_closed);
    else if (endpoint->socket)
        ph_tcp_destroy(endpoint->socket);
    else
        handle_set_active(handle, false);
}

static void free_listeners(struct handle *handle)
{
    struct endpoint *endpoint = container_of(handle, struct endpoint, handle);
    handle->run->used[USE_HANDLES] -= listener_count(endpoint);
    buffer_free(&endpoint->listeners);
}

static struct endpoint *endpoint_new(struct run *run, const struct statement *statement)
{
    static const struct handle_ops ops = {cancel_endpoint, free_listeners};
    if (!run_use(run, USE_OPEN_SOCKETS, 1) || !run_use(run, USE_SOCKETS, 1))
        return NULL;
    return handle_new(run, statement, sizeof(struct endpoint), &ops);
}

static void on_connected(ph_tcp *tcp, void *arg)
{
    (void)tcp;
    struct handle *handle = arg;
    call_block(handle->run, handle->statement, NULL);
}

static void on_data(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)tcp, (void)bytes, (void)length;
    emit(arg, true);
}

static void on_closed(ph_tcp *tcp, int error, void *arg)
{
    (void)tcp;
    struct endpoint *socket = arg;
    /* The scenario's own socket errors are silent. These would leave it waiting for ever. */
    if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
        run_stop(socket->handle.run, RUN_FAILED, socket->handle.statement->line, "%s",
                 strerror(-error));
    finish_endpoint(socket);
}

static const ph_tcp_events socket_events = {
    .connected = on_connected,
    .data = on_data,
    .closed = on_closed,
};

static void on_accepted(ph_tcp *tcp, void *arg)
{
    struct run *run = ((struct handle *)arg)->run;
    const struct statement *statement = ((struct handle *)arg)->statement;
    struct endpoint *socket = enter_callback(run, statement) ? endpoint_new(run, statement) : NULL;
    if (!socket) {
        ph_tcp_destroy(tcp);
        return;
    }
    socket->socket = tcp;
    ph_tcp_set_events(tcp, &socket_events, socket);
    if (statement->operand_count > 0)
        set_variable(run, statement->first_operand, (struct variable){.handle = &socket->handle});
    execute_block(run, statement, NULL);
}

void verb_create_server(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const ph_tcp_events events = {.connected = on_accepted};
    struct endpoint *server = endpoint_new(run, statement);
    if (!server || !run_check(run, ph_tcp_listen(run->loop, "scenario createServer", "127.0.0.1:0",
                                                 &events, server, &server->server)))
        return;
    tcp_server_accept_singly(server->server);
    set_variable(run, statement->target, (struct variable){.handle = &server->handle});
}

void verb_connect(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct endpoint *server = handle_operand(run, statement);
    if (server && server->closed)
        run_stop(run, RUN_BAD_SCENARIO, statement->line, "the server is closed");
    struct endpoint *socket = server ? endpoint_new(run, statement) : NULL;
    if (!socket)
        return;
    char address[sizeof "127.0.0.1:65535"];
    snprintf(address, sizeof address, "127.0.0.1:%u", ph_tcp_server_port(server->server));
    run_check(run, ph_tcp_connect(run->loop, "scenario connect", address, &socket_events, socket,
                                  &socket->socket));
    set_variable(run, statement->target, (struct variable){.handle = &socket->handle});
}

void verb_on(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct endpoint *endpoint = handle_operand(run, statement);
    struct span pointer = {(const char *)&statement, sizeof(struct statement *)};
    if (endpoint && run_use(run, USE_HANDLES, 1) && !buffer_append(&endpoint->listeners, pointer))
        run_check(run, -ENOMEM);
}

void verb_write(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct endpoint *socket = handle_operand(run, statement);
    if (socket && socket->socket && run_use(run, USE_SENT, statement->text.length))
        ph_tcp_write(socket->socket, statement->text.data, statement->text.length);
}

void verb_destroy(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct endpoint *socket = handle_operand(run, statement);
    if (socket && socket->socket)
        ph_tcp_destroy(socket->socket);
}

static void repeat_close_event(void *arg)
{
    struct endpoint *server = arg;
    server->handle.run->used[USE_HANDLES]--;
    emit(server, false);
    ref_drop(&server->handle.ref);
}

void verb_close(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    struct endpoint *server = handle_operand(run, statement);
    if (!server)
        return;
    if (!server->closed) {
        server->closed = true;
        ph_tcp_server_close(server->server, on_server_closed);
        task_queue(run->loop, QUEUE_CLOSE, &run->closing);
        return;
    }
    /* Node queues the event at every `close` that finds no socket left. */
    if ((server->server && tcp_server_sockets(server->server) > 0) || !run_use(run, USE_HANDLES, 1))
        return;
    if (run_check(run, ph_next_tick(run->loop, "scenario close", repeat_close_event, server)))
        ref_hold(&server->handle.ref);
}
