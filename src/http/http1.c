#include "http/http1.h"

#include "http/connection.h"

#include <errno.h>
#include <stdio.h>

enum {
    HEAD_OVERHEAD = 192, /* the status line, and the fields that are added here */
    CHEAP_TO_PARSE = 512,
    CHEAP_TO_COPY = 2048,
    FIRST_FLIGHT = 8192, /* leaves at once, so a reset that follows cannot overtake it */
};

static bool is_chunked(const ph_request *request)
{
    return length_unknown(request) && request->head.version != HTTP_1_0 &&
           status_has_length(request->status);
}

/* HTTP/1.0 has no chunks, so there only the close can end a body of unknown length. */
static bool is_ended_by_close(const ph_request *request)
{
    return length_unknown(request) && request->head.version == HTTP_1_0 && request->source;
}

static char *put_head(char *out, struct connection *connection, const ph_request *request,
                      const struct span *fields)
{
    out = put_status(put_span(out, SPAN("HTTP/1.1 ")), request->status);
    out = put_span(put_span(out, SPAN(" ")), http_reason(request->status));
    out = put_span(put_span(out, SPAN("\r\nDate: ")), server_date(connection->server));
    out = put_span(out, SPAN("\r\n"));
    for (int i = 0; i < RESPONSE_FIELD_BLOCKS; i++)
        out = put_span(out, fields[i]);
    if (is_chunked(request)) {
        out = put_span(out, SPAN("Transfer-Encoding: chunked\r\n"));
    } else if (status_has_length(request->status) && !length_unknown(request)) {
        out = put_number(put_span(out, SPAN("Content-Length: ")), request->content_length);
        out = put_span(out, SPAN("\r\n"));
    }
    if (request->closes)
        out = put_span(out, SPAN("Connection: close\r\n"));
    else if (request->head.version == HTTP_1_0)
        out = put_span(out, SPAN("Connection: keep-alive\r\n"));
    return put_span(out, SPAN("\r\n"));
}

static void finish_response(struct connection *connection, ph_request *request)
{
    connection->http1.current = NULL;
    connection->http1.state = HTTP1_HEAD;
    connection->http1.parsed = 0;
    list_remove(&request->node);
    list_append(&connection->unsent, &request->node);
    if (request->closes) {
        connection->http1.lingers |= request->content_sent > FIRST_FLIGHT ||
                                     stream_unsent(&connection->stream) > FIRST_FLIGHT;
        stream_end(&connection->stream);
    }
}

static void respond(struct connection *connection, ph_request *request, const struct span *fields)
{
    struct stream *stream = &connection->stream;
    if (connection->server->draining || is_ended_by_close(request))
        request->closes = connection->http1.lingers = true;
    size_t length = HEAD_OVERHEAD;
    for (int i = 0; i < RESPONSE_FIELD_BLOCKS; i++)
        length += fields[i].length;
    char *out = stream_reserve(stream, length);
    if (out)
        stream_commit(stream, (size_t)(put_head(out, connection, request, fields) - out));
    connection->http1.state = HTTP1_STREAMING;
    if (request->source)
        return;
    if (request->content_left > 0)
        request_write(request, request->piece.length);
    finish_response(connection, request);
}

static void write_piece(struct stream *stream, ph_request *request)
{
    if (!is_chunked(request)) {
        request_write(request, request->piece.length);
        return;
    }
    char size[sizeof "ffffffffffffffff\r\n"];
    snprintf(size, sizeof size, "%zx\r\n", request->piece.length);
    stream_write(stream, span_of(size));
    request_write(request, request->piece.length);
    stream_write(stream, SPAN("\r\n"));
}

/* The client knows by a close before the last byte, or by a reset if a close would look whole. */
static void cut_response(struct connection *connection, ph_request *request)
{
    if (is_ended_by_close(request)) {
        connection_reset_on_close(connection);
        stream_fail(&connection->stream, -ECANCELED);
    }
    request_stop(request);
    request->closes = connection->http1.lingers = true;
}

/* Streams the current response, no faster than the socket takes it. */
static void fill(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    ph_request *request = connection->http1.current;
    if (connection->http1.state != HTTP1_STREAMING)
        return;
    /* The head does not count, so that a first piece goes with it whatever the allowance. */
    size_t full = stream_unsent(stream) + connection_allowance(connection);
    while (connection->http1.state == HTTP1_STREAMING && stream_open(stream) &&
           stream_unsent(stream) < full) {
        request->piece_wanted = full - stream_unsent(stream);
        switch (request_fetch(request, !stream->layer)) {
        case SOURCE_PIECE:
            write_piece(stream, request);
            break;
        case SOURCE_WAIT:
            connection->http1.state = HTTP1_SOURCE_WAITS;
            break;
        case SOURCE_END:
            if (is_chunked(request))
                stream_write(stream, SPAN("0\r\n\r\n"));
            break;
        case SOURCE_FAILED:
            cut_response(connection, request);
            break;
        }
        if (!request->source)
            finish_response(connection, request);
    }
}

static void resume(struct connection *connection, ph_request *request)
{
    (void)request;
    connection->http1.state = HTTP1_STREAMING;
    stream_cork(&connection->stream);
}

static void refuse(struct connection *connection, int status)
{
    connection->http1.lingers = true;
    connection->http1.state = HTTP1_HANDLING;
    connection_wait(connection, WAIT_SEND);
    request_refuse(connection->http1.current, status, connection->arrived_at);
}

static void dispatch(struct connection *connection)
{
    connection->http1.state = HTTP1_HANDLING;
    connection_keep_waiting(connection, WAIT_SEND);
    request_dispatch(connection->http1.current, connection->arrived_at);
}

static void expect_content(struct connection *connection, const struct http_framing *framing)
{
    connection->http1.state = framing->chunked ? HTTP1_CHUNKS : HTTP1_BODY;
    if (framing->chunked)
        connection->http1.chunked = (struct chunked){0};
    else
        connection->http1.content_left = framing->content_length;
    if (framing->expects_continue)
        stream_write(&connection->stream, SPAN("HTTP/1.1 100 Continue\r\n\r\n"));
}

/* Pipelined requests tend to be alike, and copying all that follows each would be quadratic. */
static size_t likely_head_length(const struct connection *connection, struct span input)
{
    enum { MARGIN = 16 };
    if (list_empty(&connection->unsent))
        return input.length <= CHEAP_TO_COPY ? input.length : CHEAP_TO_PARSE;
    const struct http_head *last = &request_of(connection->unsent.prev)->head;
    size_t length = last->method_text.length + last->target.length + last->lines.length +
                    sizeof "  HTTP/1.1\r\n\r\n";
    return smaller(length + MARGIN, input.length);
}

/* A request parses its own copy of its head, whose length is not known beforehand. So it copies a
 * likely amount, and more if that was too little. Returns NULL if the head is incomplete. */
static ph_request *parse_head(struct connection *connection, struct span input,
                              struct http_framing *framing, ssize_t *length)
{
    for (size_t copied = likely_head_length(connection, input);;
         copied = smaller(4 * copied, input.length)) {
        ph_request *request = request_new(connection, (struct span){input.data, copied});
        if (!request || (*length = request_parse(request, framing)) != 0)
            return request;
        request_end(request, 0);
        if (copied == input.length)
            return NULL;
    }
}

/* Returns false if the head is incomplete. */
static bool take_head(struct connection *connection, struct span *input)
{
    while (span_starts_with(*input, SPAN("\r\n")))
        *input = span_skip(*input, 2);
    if (input->length == 0 || span_equals(*input, SPAN("\r")))
        return false;
    struct http_framing framing;
    ssize_t length;
    ph_request *request = parse_head(connection, *input, &framing, &length);
    connection->http1.parsed = request ? 0 : (uint32_t)input->length;
    if (!request)
        return false;
    connection->http1.current = request;
    list_append(&connection->active, &request->node);
    if (length < 0) {
        refuse(connection, (int)-length);
        return true;
    }
    *input = span_skip(*input, (size_t)length);
    request->closes = framing.closes;
    if (framing.chunked || framing.content_length > 0)
        expect_content(connection, &framing);
    else
        dispatch(connection);
    return true;
}

static void take_content(struct connection *connection, struct span *input)
{
    struct span content = *input;
    enum chunked_result result;
    if (connection->http1.state == HTTP1_CHUNKS) {
        result = chunked_decode(&connection->http1.chunked, input, &content);
    } else {
        uint64_t *left = &connection->http1.content_left;
        content.length = content.length < *left ? content.length : (size_t)*left;
        *input = span_skip(*input, content.length);
        *left -= content.length;
        result = *left > 0 ? CHUNKED_MORE : CHUNKED_DONE;
    }
    int status =
        result == CHUNKED_MALFORMED ? 400 : request_add_content(connection->http1.current, content);
    if (status)
        refuse(connection, status);
    else if (result == CHUNKED_DONE)
        dispatch(connection);
}

static bool answering(const struct connection *connection)
{
    return connection->http1.state >= HTTP1_HANDLING;
}

static bool output_full(struct connection *connection)
{
    const struct stream *stream = &connection->stream;
    if (stream->flow == FLOW_CLEAR &&
        (list_empty(&connection->unsent) ||
         stream_unsent(stream) < connection->server->limits.max_output))
        return false;
    count_hit(connection->server, HIT_OUTPUT);
    return true;
}

/* Returns the input that has to be kept for later. */
static struct span take_requests(struct connection *connection, struct span input)
{
    struct stream *stream = &connection->stream;
    connection->http1.input_waits = false;
    while (input.length > 0) {
        if (!stream_writable(stream)) {
            connection->http1.lingers = true;
            return (struct span){0};
        }
        if (answering(connection) || output_full(connection)) {
            connection->http1.input_waits = connection->http1.lingers = true;
            stream_pause(stream);
            break;
        }
        if (connection->http1.current)
            take_content(connection, &input);
        else if (!take_head(connection, &input))
            break;
    }
    return input;
}

static void take_kept_input(struct connection *connection)
{
    struct buffer *input = &connection->input;
    size_t left = take_requests(connection, buffer_span(input)).length;
    if (left > 0)
        buffer_consume(input, input->length - left);
    else
        buffer_free(input);
}

/* Chooses what to wait for, unless a response is under way: then `sent` will. */
static void settle(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    if (answering(connection) || !list_empty(&connection->unsent) ||
        stream->output != OUTPUT_WRITING)
        return;
    if (connection->http1.input_waits) {
        stream_wake(stream);
    } else if (stream->input == INPUT_ENDED) {
        connection->http1.lingers = false;
        stream_end(stream);
    } else if (connection->http1.current || connection->input.length > 0) {
        connection_keep_waiting(connection, WAIT_REQUEST);
    } else if (connection->wait == WAIT_SEND) {
        connection_wait(connection, WAIT_IDLE);
    }
}

/* Parsing from the start at every byte would take quadratic time, so wait for the head to end or
 * to grow by a share of its length. */
static bool worth_parsing(const struct connection *connection, size_t added)
{
    size_t length = connection->input.length;
    size_t parsed = connection->http1.state == HTTP1_HEAD ? connection->http1.parsed : 0;
    if (parsed < CHEAP_TO_PARSE || length > parsed + parsed / 16)
        return true;
    const char *recent = connection->input.data + length - added - 2;
    return memmem(recent, added + 2, "\n\r\n", 3) || memmem(recent, added + 2, "\n\n", 2);
}

/* What follows a head, such as the next request, may have come later and dated the read. */
static bool holds_more_than_a_head(struct span bytes)
{
    return memmem(bytes.data, bytes.length - 1, "\r\n\r\n", 4);
}

static void received(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    struct connection *connection = connection_of(stream);
    counter_add(&connection->server->figures->bytes_received, bytes.length);
    uint64_t earliest = stream_earliest_arrival(stream, arrived_at);
    if (earliest < arrived_at && holds_more_than_a_head(bytes))
        arrived_at = earliest;
    connection->arrived_at = larger(connection->arrived_at, arrived_at);
    bool had_input = connection->input.length > 0;
    struct span kept = had_input ? bytes : take_requests(connection, bytes);
    if (kept.length > 0 && !buffer_append(&connection->input, kept))
        stream_fail(stream, -ENOMEM);
    else if (had_input && !connection->http1.input_waits && worth_parsing(connection, bytes.length))
        take_kept_input(connection);
    settle(connection);
}

static void woken(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    stream_resume(stream);
    take_kept_input(connection);
    settle(connection);
}

static void ended(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    if (connection->input.length > 0 && !connection->http1.input_waits)
        take_kept_input(connection); /* its last bytes may not have been worth parsing */
    bool between_requests = !connection_answers(connection) && stream_unsent(stream) == 0;
    if (stream->output == OUTPUT_SHUT || between_requests ||
        connection_watched_for_abort(connection))
        connection_close(connection);
}

static void sent(struct stream *stream, size_t count, uint64_t now)
{
    struct connection *connection = connection_of(stream);
    bool drained = connection_sent(connection, count, now);
    if (stream->output == OUTPUT_SHUT) {
        if (connection->http1.lingers)
            connection_linger(connection);
        else
            connection_close(connection);
        return;
    }
    if (count > 0 && connection->wait == WAIT_SEND && (!drained || answering(connection)))
        connection_wait(connection, WAIT_SEND);
    if (!drained)
        return;
    if (connection->http1.state == HTTP1_STREAMING)
        stream_cork(stream);
    if (connection->http1.input_waits) { /* it waited for its own client, not for the loop */
        connection->arrived_at = now;
        if (!answering(connection))
            connection_wait(connection, WAIT_SEND);
    }
    settle(connection);
}

static void farewell(struct connection *connection, bool timed_out)
{
    bool began_request = connection->http1.current || connection->input.length > 0;
    if (!timed_out || !began_request || answering(connection))
        return;
    if (!connection->http1.current)
        connection->http1.current = request_new(connection, SPAN(""));
    if (connection->http1.current)
        request_refuse(connection->http1.current, 408, loop_now(connection->server->loop));
}

const struct protocol http1_protocol = {
    .stream = {.received = received,
               .ended = ended,
               .failed = connection_failed,
               .closed = connection_closed,
               .woken = woken,
               .fill = fill,
               .sent = sent},
    .respond = respond,
    .resume = resume,
    .drain = connection_idle_if_silent,
    .farewell = farewell,
};
