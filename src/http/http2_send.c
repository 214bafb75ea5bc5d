/* Responses into HTTP/2 frames. Content goes to the stream without passing through nghttp2. */
#include "http/http2.h"

enum { FRAME_HEADER_LENGTH = 9 };

static nghttp2_nv field_of(struct span name, struct span value)
{
    return (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)value.data, name.length, value.length, 0};
}

static void add_field(struct buffer *array, struct span name, struct span value)
{
    nghttp2_nv field = field_of(name, value);
    buffer_append(array, (struct span){(const char *)&field, sizeof field});
}

static ssize_t offer_content(nghttp2_session *session, int32_t stream_id, uint8_t *unused,
                             size_t room, uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)stream_id, (void)unused, (void)arg;
    ph_request *request = source->ptr;
    enum source_result result = request_fetch(request, false);
    if (result != SOURCE_PIECE)
        return result == SOURCE_WAIT ? NGHTTP2_ERR_DEFERRED : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t length = request->piece.length < room ? request->piece.length : room;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (length == request->content_left)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static bool output_full(const struct connection *connection)
{
    return stream_unsent(&connection->stream) >= connection->server->limits.max_output;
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

void http2_respond(struct connection *connection, ph_request *request, const struct span *fields)
{
    struct buffer *array = &connection->server->http2->field_array;
    char status[NUMBER_DIGITS_MAX];
    char length[NUMBER_DIGITS_MAX];
    array->length = 0;
    add_field(array, SPAN(":status"),
              span_between(status, put_number(status, (uint64_t)request->status)));
    add_field(array, SPAN("date"), server_date(connection->server));
    struct span name;
    struct span value;
    for (int i = 0; i < RESPONSE_FIELD_BLOCKS; i++)
        for (struct span lines = fields[i]; http_next_field(&lines, &name, &value);)
            add_field(array, name, value);
    if (status_has_length(request->status))
        add_field(array, SPAN("content-length"),
                  span_between(length, put_number(length, request->content_length)));
    if (array->failed) {
        buffer_free(array);
        http2_submitted(connection, NGHTTP2_ERR_NOMEM);
        return;
    }
    nghttp2_data_provider content = {.source.ptr = request, .read_callback = offer_content};
    http2_submitted(connection, nghttp2_submit_response(
                                    connection->http2->session, request->stream_id,
                                    (const void *)array->data, array->length / sizeof(nghttp2_nv),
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
    while (!stream->ending && !stream->error && !output_full(connection)) {
        const uint8_t *data;
        ssize_t length = nghttp2_session_mem_send(connection->http2->session, &data);
        if (length < 0)
            stream_fail(stream, -ENOMEM);
        if (length <= 0)
            return;
        stream_write(stream, (struct span){(const char *)data, (size_t)length});
    }
}

/* After a refusal, tell a client that is still sending to stop (RFC 9113 section 8.1). */
static int stop_upload(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
    const nghttp2_frame_hd *header = &frame->hd;
    if ((header->type == NGHTTP2_HEADERS || header->type == NGHTTP2_DATA) &&
        (header->flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, header->stream_id) == 0)
        http2_submitted(arg, nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE,
                                                       header->stream_id, NGHTTP2_NO_ERROR));
    return 0;
}

void http2_set_send_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_content);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, stop_upload);
}
