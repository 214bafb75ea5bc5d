/* A connection from accept to close, and its opening: a PROXY header, then a TLS handshake. */
#include "http/connection.h"

#include "base/bounds.h"
#include "net/proxy_header.h"
#include "net/tls/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { TLS_HANDSHAKE_RECORD = 0x16 };

void connection_wait(struct connection *connection, enum wait wait)
{
    if (connection->stream.life == LIFE_CLOSED)
        return;
    list_remove(&connection->wait_node);
    connection->wait = (uint8_t)wait;
    connection->waiting_since = loop_now(connection->server->loop);
    server_add_waiting(connection);
}

void connection_keep_waiting(struct connection *connection, enum wait wait)
{
    if (connection->wait != wait)
        connection_wait(connection, wait);
}

void connection_close(struct connection *connection)
{
    if (connection->stream.life == LIFE_CLOSED)
        return;
    list_remove(&connection->wait_node);
    clients_leave(&connection->server->clients, &connection->holding);
    counter_subtract(&connection->server->figures->connections, 1);
    stream_close(&connection->stream);
}

bool connection_watched_for_abort(const struct connection *connection)
{
    list_each (node, &connection->active)
        if (request_of(node)->on_abort)
            return true;
    return false;
}

void connection_reset_on_close(struct connection *connection)
{
    setsockopt(connection->stream.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
}

void connection_dismiss(struct connection *connection, bool timed_out)
{
    struct stream *stream = &connection->stream;
    if (stream->output == OUTPUT_WRITING && !connection_answers(connection)) {
        if (protocol_of(connection)->farewell)
            protocol_of(connection)->farewell(connection, timed_out);
        stream_end(stream);
        stream_flush(stream);
        shutdown(stream->fd, SHUT_WR);
    } else if (connection_answers(connection)) {
        /* Or else the kernel would go on holding what the client does not take. */
        connection_reset_on_close(connection);
    }
    connection_close(connection);
}

void connection_linger(struct connection *connection)
{
    buffer_free(&connection->input);
    stream_resume(&connection->stream);
    if (connection->stream.input == INPUT_ENDED)
        connection_close(connection);
    else
        connection_keep_waiting(connection, WAIT_LINGER);
}

bool connection_sent(struct connection *connection, size_t count, uint64_t now)
{
    counter_add(&connection->server->figures->bytes_sent, count);
    if (connection->held_since) /* the room was there when the loop heard of it, if not before */
        timing_count_client_wait(connection, loop_arrival_estimate(connection->server->loop));
    connection->held_since = connection->stream.flow == FLOW_BLOCKED ? now : 0;
    bool drained = stream_unsent(&connection->stream) == 0;
    if (drained)
        requests_end(&connection->unsent, now);
    bool is_unfinished = !drained || !list_empty(&connection->active);
    if (is_unfinished)
        server_review_soon(connection->server);
    if (is_unfinished || connection->holding.memory || connection->stream.frugal)
        fairness_count_memory(connection);
    return drained;
}

void connection_failed(struct stream *stream, int error)
{
    (void)error;
    connection_close(connection_of(stream));
}

/* What was still queued at the close never left, and was the end of the last responses. */
static void discount_dropped(struct connection *connection)
{
    uint64_t dropped = stream_unsent(&connection->stream);
    for (struct list *node = connection->unsent.prev; node != &connection->unsent;
         node = node->prev) {
        ph_request *request = request_of(node);
        uint64_t share = smaller(dropped, request->content_sent);
        request->content_sent -= share;
        dropped -= share;
    }
}

void connection_closed(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    ph_http_server *server = connection->server;
    timing_count_client_wait(connection, loop_now(server->loop));
    if (protocol_of(connection)->release)
        protocol_of(connection)->release(connection);
    list_append_all(&connection->unsent, &connection->active); /* their bytes were queued last */
    discount_dropped(connection);
    requests_end(&connection->unsent, loop_now(server->loop));
    buffer_free(&connection->input);
    free(connection);
    server_release(server);
}

void connection_idle_if_silent(struct connection *connection)
{
    if (connection->wait == WAIT_REQUEST && connection->input.length == 0 &&
        !connection->http1.current)
        connection_wait(connection, WAIT_IDLE);
}

/* Tells someone who typed http:// for an HTTPS port. */
static void refuse_plain_text(struct connection *connection)
{
    static const struct http_response response = {
        .status = 400,
        .fields = {SPAN_INIT(PLAIN_TEXT_LINE)},
        .content = {.data = "This port speaks HTTPS\n", .length = 23},
    };
    counter_add(&connection->server->figures->handshakes_failed, 1);
    connection->stream.life = LIFE_OPEN;
    connection->stream.ops = &http1_protocol.stream;
    connection->http1.lingers = true;
    ph_request *request = request_new(connection, SPAN(""));
    if (!request)
        return;
    request->closes = true;
    http_respond(request, &response);
}

static void begin_protocol(struct connection *connection, struct span bytes, uint64_t arrived_at)
{
    struct stream *stream = &connection->stream;
    if (!(connection->opening & HTTP_TLS)) {
        stream->ops = &http1_protocol.stream;
        stream->ops->received(stream, bytes, arrived_at);
    } else if (bytes.data[0] != TLS_HANDSHAKE_RECORD) {
        refuse_plain_text(connection);
    } else {
        connection->arrived_at = arrived_at;
        ph_tls *context = connection->server->tls;
        if (!context || tls_start(stream, context, bytes, arrived_at) < 0)
            connection_close(connection);
    }
}

static void receive_opening(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    struct connection *connection = connection_of(stream);
    if (!(connection->opening & HTTP_PROXY_PROTOCOL)) {
        begin_protocol(connection, bytes, arrived_at);
        return;
    }
    ssize_t length = buffer_append(&connection->input, bytes)
                         ? proxy_header_parse(buffer_span(&connection->input), &connection->peer)
                         : -ENOMEM;
    if (length < 0) {
        counter_add(&connection->server->figures->proxy_headers_refused, 1);
        connection_close(connection);
    }
    if (length <= 0)
        return;
    struct clients *clients = &connection->server->clients;
    clients_leave(clients, &connection->holding);
    if (!clients_join(clients, &connection->holding, &connection->peer)) {
        connection_close(connection);
        return;
    }
    size_t rest = connection->input.length - (size_t)length;
    buffer_free(&connection->input);
    connection->opening &= ~HTTP_PROXY_PROTOCOL;
    if (rest > 0)
        begin_protocol(connection, span_skip(bytes, bytes.length - rest), arrived_at);
}

static void finish_handshake(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    struct http_figures *figures = connection->server->figures;
    counter_add(tls_resumed(stream) ? &figures->handshakes_resumed : &figures->handshakes_full, 1);
    connection->opening = 0;
    uint64_t now = larger(loop_now(connection->server->loop), connection->arrived_at);
    connection->handshake_us =
        (uint32_t)smaller((now - connection->arrived_at) / NS_PER_US, UINT32_MAX);
    connection->arrived_at = now;
    if (!span_equals(tls_protocol(stream), SPAN("h2")))
        stream->ops = &http1_protocol.stream;
    else if (http2_start(connection) < 0)
        connection_close(connection);
}

static void end_opening(struct stream *stream)
{
    connection_close(connection_of(stream));
}

static void count_failed_handshake(struct connection *connection)
{
    if (connection->stream.layer && connection->opening)
        counter_add(&connection->server->figures->handshakes_failed, 1);
}

static const struct protocol opening_protocol = {
    .stream = {.received = receive_opening,
               .ended = end_opening,
               .failed = connection_failed,
               .closed = connection_closed,
               .connected = finish_handshake},
    .drain = connection_idle_if_silent,
    .release = count_failed_handshake,
};

static struct connection *connection_new(ph_http_server *server, const struct peer *peer,
                                         unsigned flags)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){.server = server, .peer = *peer, .opening = (uint8_t)flags};
    /* Counted to their balancer, newcomers would be the first to give way to each other. */
    const struct peer *client = flags & HTTP_PROXY_PROTOCOL ? NULL : peer;
    if (!clients_join(&server->clients, &connection->holding, client) ||
        stream_init(&connection->stream, server->loop, server->name, &opening_protocol.stream)) {
        clients_leave(&server->clients, &connection->holding);
        free(connection);
        return NULL;
    }
    list_init(&connection->wait_node);
    list_init(&connection->active);
    list_init(&connection->unsent);
    return connection;
}

void http_server_adopt(ph_http_server *server, int fd, const struct peer *peer, unsigned flags)
{
    counter_add(&server->figures->accepted, 1);
    struct connection *connection =
        fairness_admit(server, peer, flags) ? connection_new(server, peer, flags) : NULL;
    if (!connection) {
        close(fd);
        return;
    }
    server->holds++;
    counter_add(&server->figures->connections, 1);
    connection_wait(connection, WAIT_REQUEST);
    stream_start(&connection->stream, fd,
                 STREAM_SERVED | (flags & HTTP_TLS ? STREAM_HANDSHAKING : 0));
}
