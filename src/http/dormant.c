/* Among many connections, an idle plain one gives up all but its socket and its client's address,
 * and is made anew when input comes. Neither step usually makes a system call. */
#include "http/connection.h"

#include <stdlib.h>

enum { CROWD = 512 }; /* with fewer connections, the memory is not worth a timer */

struct dormant {
    struct stream_stub stub;
    struct waiting waiting; /* in WAIT_DORMANT, or among the server's stirred */
    ph_http_server *server;
    struct peer peer;
    bool lingers;
    short events;
};

enum wait dormant_idle_wait(const struct connection *connection)
{
    bool pays = connection->server->open_connections >= CROWD && !connection->stream.tls;
    return pays ? WAIT_DROWSY : WAIT_IDLE;
}

static void stir(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct dormant *dormant = arg;
    ph_http_server *server = dormant->server;
    dormant->events = (short)(dormant->events | events);
    list_remove(&dormant->waiting.node);
    list_append(&server->stirred, &dormant->waiting.node);
    task_queue(server->loop, QUEUE_POLL, &server->revive);
}

void dormant_begin(struct connection *connection)
{
    struct dormant *dormant = malloc(sizeof *dormant);
    if (!dormant || !stream_shrink(&connection->stream, &dormant->stub, stir, dormant)) {
        free(dormant);
        connection_wait(connection, WAIT_IDLE);
        return;
    }
    dormant->waiting.since = connection->waiting.since;
    dormant->server = connection->server;
    dormant->peer = connection->peer;
    dormant->lingers = connection->http1.lingers;
    dormant->events = 0;
    server_add_waiting(dormant->server, &dormant->waiting, WAIT_DORMANT);
    list_remove(&connection->waiting.node);
    buffer_free(&connection->input);
    free(connection);
}

void dormant_close(struct waiting *waiting)
{
    struct dormant *dormant = container_of(waiting, struct dormant, waiting);
    ph_http_server *server = dormant->server;
    list_remove(&waiting->node);
    stream_stub_close(&dormant->stub, server->loop);
    free(dormant);
    server_count_closed(server);
    server_release(server);
}

static void revive(struct dormant *dormant)
{
    struct connection *connection =
        connection_new(dormant->server, &dormant->peer, &http1_protocol);
    if (!connection) {
        dormant_close(&dormant->waiting);
        return;
    }
    connection->http1.lingers = dormant->lingers;
    connection_wait(connection, WAIT_IDLE);
    stream_restore(&connection->stream, &dormant->stub, dormant->events);
    free(dormant);
}

void dormant_revive_stirred(struct task *task)
{
    ph_http_server *server = container_of(task, ph_http_server, revive);
    for (struct list *node; (node = list_shift(&server->stirred));)
        revive(container_of(node, struct dormant, waiting.node));
}
