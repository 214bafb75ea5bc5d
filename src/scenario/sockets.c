/* The verbs of servers and sockets. */
#include "net/tcp.h"
#include "scenario/model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A server or a socket. Its pointer is NULL once the library's object has gone. */
struct endpoint {
    struct handle handle;
    ph_tcp_server *server;
    ph_tcp *socket;
    struct endpoint *accepted_by; /* held */
    struct buffer listeners;      /* pointers to its `on` statements */
    bool closed;                  /* a server that no longer listens */
};

static size_t listener_count(const struct endpoint *endpoint)
{
    return endpoint->listeners.length / sizeof(struct statement *);
}

static const struct statement *listener_at(const struct endpoint *endpoint, size_t index)
{
    return ((const struct statement **)(void *)endpoint->listeners.data)[index];
}

static const struct statement *first_listener(const struct endpoint *endpoint, bool data)
{
    for (size_t i = 0; i < listener_count(endpoint); i++)
        if (listener_at(endpoint, i)->on_data == data)
            return listener_at(endpoint, i);
    return NULL;
}

/* Only poll knows that a socket is ready, so such a callback is queued just as it runs. */
static bool enter_from_poll(struct run *run, const struct statement *statement)
{
    struct entry entry = {0};
    record_phase(run, "poll");
    entry_queue(run, &entry, IN_POLL, statement, 0, 0);
    return enter_callback(run, &entry);
}

/* The event goes by its first block, or else by the statement that caused it. */
static void queue_close_event(struct endpoint *endpoint, struct entry *entry, enum place place,
                              const struct statement *cause)
{
    const struct statement *on = first_listener(endpoint, false);
    if (!entry->id)
        entry_queue(endpoint->handle.run, entry, place, on ? on : cause, 0, 0);
}

/* The rest of a callback. Blocks that are added meanwhile wait for the next event. */
static void emit(struct endpoint *endpoint, bool data)
{
    struct run *run = endpoint->handle.run;
    for (size_t i = 0, count = listener_count(endpoint); i < count && !run->stopped; i++) {
        const struct statement *on = listener_at(endpoint, i);
        if (on->on_data == data) {
            run->at.callback = run->at.current = on;
            execute_block(run, on, NULL);
        }
    }
    leave_callback(run);
}

static void finish_endpoint(struct endpoint *endpoint)
{
    struct handle *handle = &endpoint->handle;
    if (endpoint->socket)
        record_phase(handle->run, "close");
    queue_close_event(endpoint, &handle->entry, endpoint->socket ? IN_CLOSE : IN_TICKS,
                      handle->statement);
    endpoint->server = NULL;
    endpoint->socket = NULL;
    handle->run->used[USE_OPEN_SOCKETS]--;
    if (enter_callback(handle->run, &handle->entry))
        emit(endpoint, false);
    handle_set_active(handle, false);
}

static void note_if_server_done(struct endpoint *server, const struct statement *cause)
{
    if (server && server->server && server->closed && tcp_server_sockets(server->server) == 0)
        queue_close_event(server, &server->handle.entry, IN_TICKS, cause);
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

static void free_endpoint(struct handle *handle)
{
    struct endpoint *endpoint = container_of(handle, struct endpoint, handle);
    handle->run->used[USE_HANDLES] -= listener_count(endpoint);
    buffer_free(&endpoint->listeners);
    if (endpoint->accepted_by)
        ref_drop(&endpoint->accepted_by->handle.ref);
}

static struct endpoint *endpoint_new(struct run *run, const struct statement *statement)
{
    static const struct handle_ops ops = {cancel_endpoint, free_endpoint};
    if (!run_use(run, USE_OPEN_SOCKETS, 1) || !run_use(run, USE_SOCKETS, 1))
        return NULL;
    return handle_new(run, statement, sizeof(struct endpoint), &ops);
}

static void on_connected(ph_tcp *tcp, void *arg)
{
    (void)tcp;
    struct handle *handle = arg;
    if (!enter_from_poll(handle->run, handle->statement))
        return;
    execute_block(handle->run, handle->statement, NULL);
    leave_callback(handle->run);
}

static void on_data(ph_tcp *tcp, const char *bytes, size_t length, void *arg)
{
    (void)tcp, (void)bytes, (void)length;
    struct endpoint *socket = arg;
    const struct statement *on = first_listener(socket, true);
    if (on && enter_from_poll(socket->handle.run, on))
        emit(socket, true);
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
    struct endpoint *server = arg;
    struct run *run = server->handle.run;
    const struct statement *statement = server->handle.statement;
    struct endpoint *socket = enter_from_poll(run, statement) ? endpoint_new(run, statement) : NULL;
    if (!socket) {
        ph_tcp_destroy(tcp);
        return;
    }
    socket->socket = tcp;
    socket->accepted_by = server;
    ref_hold(&server->handle.ref);
    ph_tcp_set_events(tcp, &socket_events, socket);
    if (statement->operand_count > 0)
        set_variable(run, statement->first_operand, (struct variable){.handle = &socket->handle});
    execute_block(run, statement, NULL);
    leave_callback(run);
}

void verb_create_server(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    static const ph_tcp_events events = {.connected = on_accepted};
    struct endpoint *server = endpoint_new(run, statement);
    if (!server || !run_check(run, ph_tcp_listen(run->loop, "scenario createServer", "127.0.0.1:0",
                                                 &events, server, &server->server)))
        return;
    if (!run->model->accepts_all)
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
    if (!socket || !socket->socket)
        return;
    ph_tcp_destroy(socket->socket);
    queue_close_event(socket, &socket->handle.entry, IN_CLOSE, statement);
    note_if_server_done(socket->accepted_by, statement);
}

struct repeated_close {
    struct task task;
    struct entry entry;
    struct endpoint *server;
};

static void repeat_close_event(struct task *task)
{
    struct repeated_close *event = container_of(task, struct repeated_close, task);
    struct handle *handle = &event->server->handle;
    handle->run->used[USE_HANDLES]--;
    if (enter_callback(handle->run, &event->entry))
        emit(event->server, false);
    ref_drop(&handle->ref);
    free(event);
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
        note_if_server_done(server, statement);
        return;
    }
    /* Node queues the event at every `close` that finds no socket left. */
    if ((server->server && tcp_server_sockets(server->server) > 0) || !run_use(run, USE_HANDLES, 1))
        return;
    struct repeated_close *event = calloc(1, sizeof *event);
    if (!event) {
        run_check(run, -ENOMEM);
        return;
    }
    event->server = server;
    ref_hold(&server->handle.ref);
    task_init(&event->task, "scenario close", repeat_close_event);
    task_queue(run->loop, QUEUE_TICK, &event->task);
    queue_close_event(server, &event->entry, IN_TICKS, statement);
}
