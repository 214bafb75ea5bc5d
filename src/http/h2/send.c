/* Responses into HTTP/2 frames. Content goes to the stream without passing through nghttp2. */
#include "http/h2/session.h"

enum {
    FRAME_HEADER_LENGTH = 9,
    FRAME_CONTENT_MAX = 16 * 1024 - FRAME_HEADER_LENGTH, /* so that a frame fills one TLS record */
    SHARES_MAX = 16,
};

static nghttp2_nv field_of(struct span name, struct span value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, 0};
}

/* Spares nghttp2 a copy of a name that is static and in lower case. */
static nghttp2_nv field_with_static_name(struct span name, struct span value)
{
    nghttp2_nv field = field_of(name, value);
    field.flags = NGHTTP2_NV_FLAG_NO_COPY_NAME;
    return field;
}

/* Takes the first of the lines. The table spares a search, and nghttp2 its copies. */
static nghttp2_nv take_field(struct span *lines)
{
    static const struct {
        struct span start, name, value; /* with a value, `start` is the whole line */
    } common[] = {
        {SPAN_INIT("Content-Type: "), SPAN_INIT("content-type"), {0}},
        {SPAN_INIT("Accept-Ranges: bytes\r\n"), SPAN_INIT("accept-ranges"), SPAN_INIT("bytes")},
        {SPAN_INIT("Last-Modified: "), SPAN_INIT("last-modified"), {0}},
        {SPAN_INIT("ETag: "), SPAN_INIT("etag"), {0}},
        {SPAN_INIT("Vary: Accept-Encoding\r\n"), SPAN_INIT("vary"), SPAN_INIT("Accept-Encoding")},
        {SPAN_INIT("Content-Encoding: "), SPAN_INIT("content-encoding"), {0}},
        {SPAN_INIT("X-Content-Type-Options: nosniff\r\n"), SPAN_INIT("x-content-type-options"),
         SPAN_INIT("nosniff")},
    };
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(common); i++) {
        if (!span_starts_with(*lines, common[i].start))
            continue;
        *lines = span_skip(*lines, common[i].start.length);
        nghttp2_nv field = field_with_static_name(common[i].name, common[i].value);
        if (common[i].value.data) {
            field.flags |= NGHTTP2_NV_FLAG_NO_COPY_VALUE;
            return field;
        }
        struct span value = span_cut(lines, '\n');
        value.length--;
        return field_with_static_name(common[i].name, span_trim(value));
    }
    struct span name;
    struct span value;
    http_next_field(lines, &name, &value);
    return field_of(name, value);
}

/* The connection's allowance is divided among its streams, and none reads past its window. */
static size_t piece_wanted(const struct connection *connection, int32_t stream_id)
{
    const struct http2 *http2 = connection->http2;
    size_t share = connection_allowance(connection) / smaller(http2->answering_count, SHARES_MAX);
    if (share > FRAME_CONTENT_MAX)
        share = http2->answering_count > SHARES_MAX ? FRAME_CONTENT_MAX
                                                    : share - share % FRAME_CONTENT_MAX;
    int32_t window = nghttp2_session_get_stream_remote_window_size(http2->session, stream_id);
    return larger(smaller(share, (uint64_t)window), 1);
}

static ssize_t offer_content(nghttp2_session *session, int32_t stream_id, uint8_t *unused,
                             size_t room, uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)unused;
    const struct connection *connection = arg;
    ph_request *request = source->ptr;
    if (request->piece.length == 0)
        request->piece_wanted = piece_wanted(connection, stream_id);
    enum source_result result = request_fetch(request, false);
    if (result == SOURCE_END) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        return 0;
    }
    if (result != SOURCE_PIECE)
        return result == SOURCE_WAIT ? NGHTTP2_ERR_DEFERRED : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t length = smaller(smaller(request->piece.length, room), FRAME_CONTENT_MAX);
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (length == request->content_left)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static bool output_full(const struct connection *connection)
{
    return stream_unsent(&connection->stream) >= connection_allowance(connection);
}

static int write_content(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                         size_t length, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)frame;
    struct connection *connection = arg;
    stream_write(&connection->stream, (struct span){(const char *)header, FRAME_HEADER_LENGTH});
    request_write(source->ptr, length);
    connection->http2->progressed = true;
    return output_full(connection) ? NGHTTP2_ERR_PAUSE : 0;
}

/* RFC 9218's default is to finish each response before the next begins, so a download would hold up
 * everything else of a client that knows nothing of priorities. */
static void take_turns(nghttp2_session *session, int32_t stream_id)
{
    const nghttp2_extpri incremental = {NGHTTP2_EXTPRI_DEFAULT_URGENCY, 1};
    nghttp2_session_change_extpri_stream_priority(session, stream_id, &incremental, 0);
}

void http2_respond(struct connection *connection, ph_request *request, const struct span *fields)
{
    enum { ADDED_FIELDS = 3, SHORTEST_LINE = 4 };
    struct buffer *array = &connection->http2->shared->field_array;
    size_t most = ADDED_FIELDS;
    for (int i = 0; i < RESPONSE_FIELD_BLOCKS; i++)
        most += fields[i].length / SHORTEST_LINE;
    nghttp2_nv *first = (void *)buffer_reserve(array, most * sizeof *first);
    if (!first) {
        buffer_free(array);
        http2_submitted(connection, NGHTTP2_ERR_NOMEM);
        return;
    }
    char status[HTTP_STATUS_LENGTH];
    char length[NUMBER_DIGITS_MAX];
    nghttp2_nv *out = first;
    *out++ = field_with_static_name(SPAN(":status"),
                                    span_between(status, put_status(status, request->status)));
    *out++ = field_with_static_name(SPAN("date"), server_date(connection->server));
    for (int i = 0; i < RESPONSE_FIELD_BLOCKS; i++)
        for (struct span lines = fields[i]; lines.length > 0;)
            *out++ = take_field(&lines);
    if (status_has_length(request->status) && !length_unknown(request))
        *out++ = field_with_static_name(
            SPAN("content-length"),
            span_between(length, put_number(length, request->content_length)));
    if (request->content_left > FRAME_CONTENT_MAX && !request->has_priority)
        take_turns(connection->http2->session, request->stream_id);
    nghttp2_data_provider content = {.source.ptr = request, .read_callback = offer_content};
    http2_submitted(connection,
                    nghttp2_submit_response(connection->http2->session, request->stream_id, first,
                                            (size_t)(out - first),
                                            request->content_left > 0 ? &content : NULL));
}

void http2_resume(struct connection *connection, ph_request *request)
{
    http2_submitted(connection,
                    nghttp2_session_resume_data(connection->http2->session, request->stream_id));
}

void http2_send_continue(struct connection *connection, const ph_request *request)
{
    nghttp2_nv status = field_of(SPAN(":status"), SPAN("100"));
    http2_submitted(connection,
                    nghttp2_submit_headers(connection->http2->session, NGHTTP2_FLAG_NONE,
                                           request->stream_id, NULL, &status, 1, NULL));
}

void http2_fill(struct stream *stream)
{
    struct connection *connection = connection_of(stream);
    while (stream_writable(stream) && !output_full(connection)) {
        const uint8_t *data;
        ssize_t length = nghttp2_session_mem_send(connection->http2->session, &data);
        if (length < 0)
            stream_fail(stream, -ENOMEM);
        if (length <= 0)
            return;
        stream_write(stream, (struct span){(const char *)data, (size_t)length});
    }
}

static int follow_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    const struct connection *connection = arg;
    const nghttp2_frame_hd *header = &frame->hd;
    /* Submitted together with the shutdown notice, the ping would overtake it. */
    if (header->type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX)
        http2_submitted(arg, nghttp2_submit_ping(session, NGHTTP2_FLAG_NONE, NULL));
    if (header->type == NGHTTP2_RST_STREAM)
        http2_note_reset(connection->http2, header->stream_id);
    /* After a refusal, tell a client that is still sending to stop (RFC 9113 section 8.1). */
    if (connection->http2->has_refused &&
        (header->type == NGHTTP2_HEADERS || header->type == NGHTTP2_DATA) &&
        (header->flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, header->stream_id) == 0)
        http2_submitted(arg, nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE,
                                                       header->stream_id, NGHTTP2_NO_ERROR));
    return 0;
}

void http2_set_send_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_content);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, follow_frame);
}
