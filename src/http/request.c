/* A request's life, whatever the protocol: parsed, handled, answered, measured, freed. */
#include "base/bounds.h"
#include "http/connection.h"
#include "http/syntax/forwarded.h"

#include <errno.h>
#include <stdlib.h>

enum { STATUS_CLIENT_LEFT = 499 };

ph_request *request_new(struct connection *connection, struct span head)
{
    ph_http_server *server = connection->server;
    ph_request *request = malloc(sizeof *request + head.length);
    if (!request) {
        stream_fail(&connection->stream, -ENOMEM);
        return NULL;
    }
    server->holds++;
    memset(request, 0, sizeof *request);
    request->head_length = head.length;
    put_span(request->head_text, head);
    list_init(&request->node);
    request->server = server;
    request->connection = connection;
    request->client = connection->peer;
    request->peer = &request->client;
    request->secure = connection->stream.layer != NULL;
    return request;
}

static void request_free(ph_request *request)
{
    struct buffer *buffers[] = {&request->joined_fields, &request->strings, &request->body,
                                &request->added_fields};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i]->capacity > 0)
            free(buffers[i]->data);
    server_release(request->server);
    free(request);
}

ssize_t request_parse(ph_request *request, struct http_framing *framing)
{
    struct span text = {request->head_text, request->head_length};
    ssize_t length = http_parse_head(text, &request->head, framing);
    if (length == 0)
        return 0;
    request->has_head = true;
    if (framing->repeated_fields &&
        !http_join_repeated(&request->head, framing->repeated_fields, &request->joined_fields))
        return -503;
    const struct http_limits *limits = &request->server->limits;
    /* A malformed head may lack its last lines, which are the ones that the proxy added. */
    if (length > 0 && limits->trusted_proxies.count > 0)
        forwarded_client(&request->head, &limits->trusted_proxies, &request->client,
                         &request->secure);
    return length > 0 && framing->content_length > limits->max_body ? -413 : length;
}

int request_add_content(ph_request *request, struct span content)
{
    request->content_received += content.length;
    if (request->content_received > request->server->limits.max_body)
        return 413;
    return request->server->public_api && !buffer_append(&request->body, content) ? 503 : 0;
}

static void start(ph_request *request, uint64_t arrived_at)
{
    struct meter *meter = request->server->meter;
    request->dispatched = request->with_handler = true;
    request->arrived_at = arrived_at;
    request->handshake_time = request->connection->handshake_us * NS_PER_US;
    request->connection->handshake_us = 0;
    request->started_at = larger(loop_now(request->server->loop), arrived_at);
    meter_request(meter, request->head.method_text, request->head.path, arrived_at);
}

static bool make_strings(ph_request *request)
{
    const struct span parts[] = {request->head.method_text, request->head.path,
                                 request->head.query};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_append(&request->strings, parts[i]);
        buffer_append(&request->strings, SPAN("\0"));
    }
    return !request->strings.failed;
}

void request_dispatch(ph_request *request, uint64_t arrived_at)
{
    ph_http_server *server = request->server;
    start(request, arrived_at);
    if (server->public_api && !make_strings(request)) {
        http_respond_status(request, 503, SPAN(""));
        return;
    }
    server->handler(request, server->arg);
    request->answers_later = !request->responded;
    if (request->answers_later)
        server_review_soon(server);
}

void request_refuse(ph_request *request, int status, uint64_t arrived_at)
{
    request->closes = true;
    start(request, arrived_at);
    http_respond_status(request, status, SPAN(""));
}

static void count_descriptor(const ph_request *request, const struct http_source *source,
                             int change)
{
    struct holding *holding = &request->connection->holding;
    if (source && source->holds_descriptor)
        clients_hold(&request->server->clients, holding, RESOURCE_FILES,
                     holding->files + (uint32_t)change);
}

void request_stop(ph_request *request)
{
    struct http_source *source = request->source;
    request->source = NULL;
    request->source_waits = false;
    request->on_abort = NULL;
    count_descriptor(request, source, -1);
    if (source)
        source->release(source);
    ref_drop(request->piece.owner);
    request->piece.owner = NULL;
    request->piece.length = 0;
}

/* After a wait for the handler or the source, the client gets its full time to take the rest. */
static void restart_send_wait(struct connection *connection)
{
    if (connection->stream.flow != FLOW_BLOCKED)
        connection_wait(connection, WAIT_SEND);
}

static void begin_response(ph_request *request, const struct http_response *response)
{
    struct connection *connection = request->connection;
    request->responded = true;
    request->source = response->source;
    count_descriptor(request, request->source, 1);
    request->status = response->status;
    request->content_length = response->source ? response->source_length : response->content.length;
    timing_response_begins(request, loop_now(request->server->loop));
    if (request->head.method != HTTP_HEAD && status_has_length(response->status))
        request->content_left = request->content_length;
    if (request->content_left == 0) {
        request_stop(request);
    } else if (!response->source) {
        request->piece = response->content;
        ref_hold(request->piece.owner);
    }
    if (!request->source)
        request->on_abort = NULL;
    if (request->answers_later)
        restart_send_wait(connection);
    protocol_of(connection)->respond(connection, request, response->fields);
}

void http_respond(ph_request *request, const struct http_response *response)
{
    request->with_handler = false;
    if (!http_abandoned(request)) {
        begin_response(request, response);
        return;
    }
    if (response->source)
        response->source->release(response->source);
    if (!request->connection)
        request_free(request);
}

static void report_abort(ph_request *request)
{
    void (*on_abort)(ph_request *) = request->on_abort;
    request->on_abort = NULL;
    if (on_abort)
        on_abort(request);
}

void request_abort(ph_request *request)
{
    report_abort(request);
    request_stop(request);
}

static struct http_response status_response(int status, struct span fields)
{
    struct span reason = http_reason(status);
    return (struct http_response){
        .status = status,
        .fields = {SPAN(PLAIN_TEXT_LINE), fields},
        .content = {.data = reason.data, .length = reason.length},
    };
}

void http_respond_status(ph_request *request, int status, struct span fields)
{
    struct http_response response = status_response(status, fields);
    http_respond(request, &response);
}

void request_time_out(ph_request *request)
{
    struct http_response response = status_response(503, SPAN(""));
    count_hit(request->server, HIT_SEND_TIMEOUT);
    report_abort(request);
    begin_response(request, &response);
}

void http_resume(ph_request *request)
{
    if (!request->source_waits || request->connection->stream.life == LIFE_CLOSED)
        return;
    timing_count_client_wait(request->connection, loop_now(request->server->loop));
    request->source_waits = false;
    request->source_wait += loop_now(request->server->loop) - request->source_waits_since;
    restart_send_wait(request->connection);
    protocol_of(request->connection)->resume(request->connection, request);
}

enum source_result request_fetch(ph_request *request, bool may_sendfile)
{
    if (request->piece.length > 0)
        return SOURCE_PIECE;
    meter_resume_request(request->server->meter, request->head.method_text, request->head.path);
    struct piece piece = {0};
    enum source_result result = request->source->next(request->source, may_sendfile, &piece);
    if (result == SOURCE_WAIT) { /* up to here it may have waited for its HTTP/2 window */
        timing_count_client_wait(request->connection, loop_arrival_estimate(request->server->loop));
        request->source_waits_since = loop_now(request->server->loop);
    }
    request->source_waits = result == SOURCE_WAIT;
    if (result == SOURCE_END && !length_unknown(request))
        return SOURCE_FAILED;
    if (result == SOURCE_END) {
        request->content_left = 0;
        request_stop(request);
    }
    if (result != SOURCE_PIECE)
        return result;
    request->piece = piece;
    /* A longer piece was in memory before it was asked for. */
    request->piece.is_private =
        piece.data && !request->source->lends_memory && piece.length <= request->piece_wanted;
    return piece.length <= request->content_left ? SOURCE_PIECE : SOURCE_FAILED;
}

void request_write(ph_request *request, size_t length)
{
    struct piece part = request->piece;
    part.length = length;
    stream_write_piece(&request->connection->stream, &part);
    piece_advance(&request->piece, length);
    request->content_left -= length;
    request->content_sent += length;
    if (request->content_left == 0) {
        request_stop(request);
    } else if (request->piece.length == 0) {
        ref_drop(request->piece.owner);
        request->piece.owner = NULL;
    }
}

void request_end(ph_request *request, uint64_t now)
{
    ph_http_server *server = request->server;
    list_remove(&request->node);
    if (request->dispatched) {
        if (!request->responded)
            request->status = STATUS_CLIENT_LEFT;
        timing_request_ends(request, now);
        if (server->log)
            server->log(request, server->log_arg);
    }
    request_abort(request);
    request->connection = NULL;
    if (!request->with_handler)
        request_free(request);
}

void requests_end(struct list *requests, uint64_t now)
{
    list_each (node, requests)
        request_end(request_of(node), now);
}
