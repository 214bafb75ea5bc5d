/* An HTTP/2 connection's life: settings, deadlines, back-pressure and GOAWAY. */
#include "http/h2/session.h"

#include <stdlib.h>

/* Frames that a client may make us queue, beyond its responses, before we stop reading. */
enum { CONTROL_FRAMES_MAX = 256 };

static void free_shared(struct attachment *attachment)
{
    struct http2_shared *shared = container_of(attachment, struct http2_shared, attachment);
    nghttp2_session_callbacks_del(shared->callbacks);
    nghttp2_option_del(shared->options);
    buffer_free(&shared->field_array);
    free(shared);
}

/* Returns NULL without memory. */
static struct http2_shared *shared_of(ph_loop *loop)
{
    struct attachment *attached = loop_attachment(loop, free_shared);
    if (attached)
        return container_of(attached, struct http2_shared, attachment);
    struct http2_shared *shared = calloc(1, sizeof *shared);
    if (!shared)
        return NULL;
    if (nghttp2_session_callbacks_new(&shared->callbacks) || nghttp2_option_new(&shared->options)) {
        free_shared(&shared->attachment);
        return NULL;
    }
    loop_attach(loop, &shared->attachment, free_shared);
    http2_set_receive_callbacks(shared->callbacks);
    http2_set_send_callbacks(shared->callbacks);
    nghttp2_option_set_builtin_recv_extension_type(shared->options, NGHTTP2_PRIORITY_UPDATE);
    nghttp2_option_set_no_closed_streams(shared->options, 1);
    nghttp2_option_set_stream_reset_rate_limit(shared->options, 1000, 33);
    nghttp2_option_set_max_continuations(shared->options, 8);
    return shared;
}

static int new_session(struct connection *connection, struct http2 *http2)
{
    struct http2_shared *shared = http2->shared = shared_of(connection->server->loop);
    if (!shared)
        return -ENOMEM;
    nghttp2_mem memory = http2_memory_init(&http2->memory);
    return nghttp2_session_server_new3(&http2->session, shared->callbacks, connection,
                                       shared->options, &memory);
}

static void free_http2(struct http2 *http2)
{
    if (http2)
        http2_memory_clear(&http2->memory);
    free(http2);
}

static void choose_wait(struct connection *connection)
{
    struct http2 *http2 = connection->http2;
    enum wait wait = http2->open_count > 0 || http2->heading ? WAIT_REQUEST : WAIT_IDLE;
    if (http2->answering_count > 0 || connection->stream.flow != FLOW_CLEAR ||
        !list_empty(&connection->unsent))
        wait = WAIT_SEND;
    /* Pings and the like are not progress, so they keep no connection open. */
    if (http2->progressed)
        connection_wait(connection, wait);
    else
        connection_keep_waiting(connection, wait);
    http2->progressed = false;
}

static void received(struct stream *stream, struct span bytes, uint64_t arrived_at)
{
    struct connection *connection = connection_of(stream);
    ph_http_server *server = connection->server;
    struct http2 *http2 = connection->http2;
    counter_add(&server->figures->bytes_received, bytes.length);
    if (stream->output != OUTPUT_WRITING)
        return;
    connection->arrived_at = larger(connection->arrived_at, arrived_at);
    ssize_t result =
        nghttp2_session_mem_recv(http2->session, (const uint8_t *)bytes.data, bytes.length);
    if (result < 0) { /* the session is beyond use, so there is no GOAWAY to send */
        connection_close(connection);
        return;
    }
    if (!http2->heading)
        buffer_free(&connection->input);
    http2_answer_complete(connection);
    size_t queued = nghttp2_session_get_outbound_queue_size(http2->session);
    if (queued > http2->open_count + CONTROL_FRAMES_MAX && stream->input != INPUT_PAUSED) {
        count_hit(server, HIT_OUTPUT);
        stream_pause(stream);
    }
    stream_cork(stream);
    choose_wait(connection);
}

/* Whether any stream can go on without another word from the client. */
static bool waits_for_server(const struct connection *connection)
{
    list_each (node, &connection->active) {
        const ph_request *request = request_of(node);
        if (request->dispatched && (!request->responded || request->source_waits))
            return true;
    }
    return false;
}

static bool is_held_back(const struct connection *connection)
{
    return stream_unsent(&connection->stream) == 0 && !waits_for_server(connection);
}

static void sent(struct stream *stream, size_t count, uint64_t now)
{
    struct connection *connection = connection_of(stream);
    struct http2 *http2 = connection->http2;
    bool drained = connection_sent(connection, count, now);
    if (stream->output == OUTPUT_SHUT) {
        connection_linger(connection);
        return;
    }
    http2->progressed |= count > 0 && !drained;
    choose_wait(connection);
    if (!drained)
        return;
    if (stream->input == INPUT_PAUSED)
        connection->arrived_at = now;
    stream_resume(stream);
    if (nghttp2_session_want_write(http2->session))
        stream_cork(stream);
    else if (!nghttp2_session_want_read(http2->session) ||
             (stream->input == INPUT_ENDED && !waits_for_server(connection)))
        stream_end(stream);
    else if (http2->answering_count > 0) /* a response with more to send lacks a window */
        connection->held_since = now;
}

static void ended(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    if (stream->output == OUTPUT_SHUT || !connection_answers(connection) ||
        connection_watched_for_abort(connection))
        connection_close(connection);
    else
        stream_cork(stream); /* for `sent` to decide */
}

/* A ping follows this notice and the last GOAWAY follows its answer, so that no request on its way
 * is refused. */
static void drain(struct connection *connection)
{
    nghttp2_session *session = connection->http2->session;
    http2_submitted(connection, nghttp2_submit_shutdown_notice(session));
}

static void farewell(struct connection *connection, bool timed_out)
{
    (void)timed_out;
    nghttp2_session_terminate_session(connection->http2->session, NGHTTP2_NO_ERROR);
    http2_fill(&connection->stream);
}

static void release(struct connection *connection)
{
    struct http2 *http2 = connection->http2;
    http2_drop_heading(http2);
    nghttp2_session_del(http2->session);
    requests_end(&http2->complete, loop_now(connection->server->loop));
    free_http2(http2);
}

static const struct protocol http2_protocol = {
    .stream = {.received = received,
               .ended = ended,
               .failed = connection_failed,
               .closed = connection_closed,
               .fill = http2_fill,
               .sent = sent},
    .respond = http2_respond,
    .resume = http2_resume,
    .drain = drain,
    .farewell = farewell,
    .is_held_back = is_held_back,
    .release = release,
};

int http2_start(struct connection *connection)
{
    ph_http_server *server = connection->server;
    struct http2 *http2 = calloc(1, sizeof *http2);
    if (!http2 || new_session(connection, http2)) {
        free_http2(http2);
        return -ENOMEM;
    }
    list_init(&http2->complete);
    connection->http2 = http2;
    connection->stream.multiplexed = true;
    connection->stream.ops = &http2_protocol.stream;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, server->limits.max_streams},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_MAX + HTTP_TARGET_MAX},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
    };
    http2_submitted(connection, nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, settings,
                                                        COUNT_OF(settings)));
    if (server->draining)
        drain(connection);
    return 0;
}
