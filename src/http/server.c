/* A server's life, its limits, and the deadlines of its connections. */
#include "http/connection.h"

#include "base/bounds.h"

#include <stdlib.h>

#define LINGER_PATIENCE (5 * NS_PER_S)
/* A client that has just had a response may have its next request on the way. */
#define DRAIN_IDLE_PATIENCE (200 * NS_PER_MS)
#define FOR_EVER (UINT64_MAX / 2)
#define NO_ALARM FOR_EVER /* earlier than any deadline that is FOR_EVER away */

const struct http_limits http_default_limits = {
    .header_timeout_ms = 20 * 1000,
    .idle_timeout_ms = 75 * 1000,
    .send_timeout_ms = 60 * 1000,
    .max_connections = 16384,
    .max_streams = 100,
    .max_output = (size_t)256 * 1024,
    .max_body = (size_t)1024 * 1024,
};

static struct connection *longest_waiting(ph_http_server *server, enum wait wait)
{
    struct list *head = &server->waits[wait];
    return list_empty(head) ? NULL : container_of(head->next, struct connection, wait_node);
}

static void set_alarm(ph_http_server *server, uint64_t deadline)
{
    uint64_t now = loop_now(server->loop);
    uint64_t ms = deadline > now ? (deadline - now) / NS_PER_MS + 2 : 1; /* never early */
    server->alarm_at = deadline;
    timer_restart(server->alarm, (uint32_t)smaller(ms, UINT32_MAX));
}

void server_add_waiting(struct connection *connection)
{
    ph_http_server *server = connection->server;
    list_append(&server->waits[connection->wait], &connection->wait_node);
    uint64_t deadline = connection->waiting_since + server->patience[connection->wait];
    if (deadline < server->alarm_at)
        set_alarm(server, deadline);
}

static bool only_waits_for_program(const struct connection *connection)
{
    if (connection->stream.flow == FLOW_BLOCKED || list_empty(&connection->active))
        return false;
    list_each (node, &connection->active)
        if (!waits_for_program(request_of(node)))
            return false;
    return true;
}

static void time_out(struct connection *connection)
{
    static const enum http_limit_hit hits[] = {[WAIT_REQUEST] = HIT_HEADER_TIMEOUT,
                                               [WAIT_IDLE] = HIT_IDLE_TIMEOUT,
                                               [WAIT_SEND] = HIT_SEND_TIMEOUT};
    ph_http_server *server = connection->server;
    if (connection->wait == WAIT_SEND &&
        (only_waits_for_program(connection) ||
         stream_moved_within(&connection->stream, server->limits.send_timeout_ms / 2))) {
        connection_wait(connection, WAIT_SEND);
        return;
    }
    if (connection->wait != WAIT_LINGER && !server->draining)
        count_hit(server, hits[connection->wait]);
    connection_dismiss(connection, true);
}

static uint64_t first_deadline(ph_http_server *server, enum wait wait)
{
    const struct connection *waiting = longest_waiting(server, wait);
    return waiting ? waiting->waiting_since + server->patience[wait] : NO_ALARM;
}

static void check_deadlines(void *arg)
{
    enum { CLOSES_PER_TURN = 256 };
    ph_http_server *server = arg;
    for (int wait = 0; wait < WAIT_COUNT; wait++) {
        for (int closed = 0; closed < CLOSES_PER_TURN; closed++) {
            if (first_deadline(server, wait) > loop_now(server->loop))
                break;
            time_out(longest_waiting(server, wait));
        }
    }
    uint64_t earliest = NO_ALARM;
    for (int wait = 0; wait < WAIT_COUNT; wait++)
        earliest = smaller(earliest, first_deadline(server, wait));
    server->alarm_at = NO_ALARM;
    if (earliest != NO_ALARM)
        set_alarm(server, earliest);
}

static void update_patience(ph_http_server *server)
{
    uint64_t *patience = server->patience;
    patience[WAIT_REQUEST] = server->limits.header_timeout_ms * NS_PER_MS;
    patience[WAIT_IDLE] = server->limits.idle_timeout_ms * NS_PER_MS;
    patience[WAIT_SEND] = server->limits.send_timeout_ms * NS_PER_MS;
    patience[WAIT_PROGRAM] = FOR_EVER;
    patience[WAIT_LINGER] = server->draining ? LINGER_PATIENCE / 5 : LINGER_PATIENCE;
    if (server->draining)
        patience[WAIT_IDLE] = smaller(patience[WAIT_IDLE], DRAIN_IDLE_PATIENCE);
    if (server->clients.total[RESOURCE_CONNECTIONS] > 0)
        set_alarm(server, 0);
}

void http_server_set_limits(ph_http_server *server, const struct http_limits *limits)
{
    server->limits = *limits;
    update_patience(server);
}

void http_server_abort(ph_http_server *server)
{
    for (int wait = 0; wait < WAIT_COUNT; wait++)
        for (struct connection *connection; (connection = longest_waiting(server, wait));)
            connection_close(connection);
}

/* A timer that is stopped, and does not keep the loop alive. Returns NULL without memory. */
static ph_timer *new_timer(ph_http_server *server, const char *name, ph_fn *run)
{
    ph_timer *timer;
    if (ph_set_timeout(server->loop, name, 1, run, server, &timer))
        return NULL;
    timer_stop(timer);
    ph_timer_unref(timer);
    return timer;
}

static void free_timer(ph_timer *timer)
{
    if (!timer)
        return;
    ph_timer_clear(timer);
    ph_timer_release(timer);
}

void http_server_discard(ph_http_server *server)
{
    free_timer(server->alarm);
    free_timer(server->review);
    ph_tls_release(server->tls);
    clients_destroy(&server->clients);
    free(server->api_memory);
    free(server);
}

static void finish_closing(struct task *task)
{
    ph_http_server *server = container_of(task, ph_http_server, finish);
    if (server->on_close)
        server->on_close(server->arg);
    http_server_discard(server);
}

void server_release(ph_http_server *server)
{
    if (--server->holds == 0)
        task_queue(server->loop, QUEUE_CLOSE, &server->finish);
}

void ph_http_close(ph_http_server *server, ph_fn *on_close)
{
    if (server->acceptor) {
        server->acceptor->close(server->acceptor, on_close);
        return;
    }
    if (server->draining)
        return;
    server->draining = true;
    server->on_close = on_close;
    update_patience(server);
    /* In this order, since a protocol may move a silent connection to the idle ones. */
    for (int wait = WAIT_PROGRAM; wait >= 0; wait--) {
        list_each (node, &server->waits[wait]) {
            struct connection *connection = container_of(node, struct connection, wait_node);
            protocol_of(connection)->drain(connection);
        }
    }
    server_release(server);
}

ph_http_server *http_server_new(ph_loop *loop, const char *name, unsigned flags,
                                ph_http_handler *handler, void *arg)
{
    struct http_figures *figures = meter_figures(loop_meter(loop), &http_figure_table);
    ph_http_server *server = figures ? malloc(sizeof *server) : NULL;
    if (!server)
        return NULL;
    *server = (ph_http_server){
        .loop = loop,
        .meter = loop_meter(loop),
        .figures = figures,
        .slow = slow_recorder_of(loop_meter(loop)),
        .name = name,
        .handler = handler,
        .arg = arg,
        .public_api = flags & HTTP_PUBLIC_API,
        .alarm_at = NO_ALARM,
        .holds = 1,
    };
    clients_init(&server->clients);
    server->alarm = new_timer(server, "connection deadlines", check_deadlines);
    server->review = new_timer(server, "review requests", server_review);
    if (!server->slow || !server->alarm || !server->review) {
        http_server_discard(server);
        return NULL;
    }
    for (int wait = 0; wait < WAIT_COUNT; wait++)
        list_init(&server->waits[wait]);
    task_init(&server->finish, name, finish_closing);
    http_server_set_limits(server, &http_default_limits);
    return server;
}

void http_server_set_tls(ph_http_server *server, ph_tls *tls)
{
    tls_context_hold(tls);
    ph_tls_release(server->tls);
    server->tls = tls;
}

void http_server_set_log(ph_http_server *server, http_log_fn *log, void *arg)
{
    server->log = log;
    server->log_arg = arg;
}

const struct http_figures *http_server_figures(const ph_http_server *server)
{
    return server->figures;
}

struct span server_date(ph_http_server *server)
{
    time_t now = time(NULL);
    if (now != server->date_time)
        put_http_date(server->date, now);
    server->date_time = now;
    return (struct span){server->date, HTTP_DATE_LENGTH};
}
